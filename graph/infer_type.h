#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace sinter::ir {

inline constexpr int max_rank = 16;
/// Keeps products of window parameters far from overflow.
inline constexpr std::int64_t max_window_parameter = std::int64_t{1} << 31;

/// The type of an op's result. Throws, naming the op, what it expected and what it got, if the
/// operands or attributes do not fit it.
TensorType infer_type(Op op, std::span<const TensorType* const> operands,
                      const Attributes& attributes);

/// A condition on symbolic dimensions that recording could neither prove nor refute: `slack` must
/// not be negative when the graph runs.
struct Requirement {
  Dim slack;
  NodeId node = no_node;
  std::string expectation;  ///< Such as "expected a slice within [n]".
};

/// The open conditions of all nodes. One inside a composite is charged to the composite.
std::vector<Requirement> requirements_of(const Graph& graph);

/// Whether a requirement in a body of `op` is among those of the graph around it. A branch's hold
/// only if it is taken, and a loop's found sizes may differ at each step.
bool is_checked_outside(Op op, const Requirement& requirement);

/// Throws for the first requirement that `bindings` break, naming its node in `graph`. Those on
/// found sizes are left for when these have values.
void check_requirements(std::span<const Requirement> requirements, const Graph& graph,
                        const Bindings& bindings);

}  // namespace sinter::ir
