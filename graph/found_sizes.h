#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

/// A call gives most symbols their values. A *found* one is defined by a node: a `size`, or a
/// branch or loop whose extents vary. Later nodes of the same graph may use it, and so may their
/// bodies. To define a size that has a value already leaves it as it is.
namespace sinter::ir {

/// What a node defines for those after it. A `checkpoint` or `custom_vjp` may be inlined, so it
/// defines all that its body does.
std::vector<Dim> sizes_defined_by(Op op, const Attributes& attributes);
std::vector<Dim> sizes_defined_in(const Graph& graph);
/// The found symbols that a node, with its bodies, uses and does not define.
std::vector<Dim> sizes_needed_by(const Node& node);
/// Those that must have values before `graph` runs.
std::vector<Dim> sizes_needed_by(const Graph& graph);

/// The symbols that a call gives, in order of first use.
std::vector<Dim> given_symbols_of(const Graph& graph);

/// How large the found sizes of a graph, and of its bodies, can be.
class SizeLimits {
 public:
  explicit SizeLimits(const Graph& graph) { add(graph, /*looks_for_shrinking=*/true); }

  /// At least `dim` in any run that does not fail, and free of found symbols. There is none if
  /// `dim` grows with one that is unbounded.
  std::optional<Dim> greatest(const Dim& dim) const { return range_of(dim).high; }
  /// The symbols whose bounds, if they had any, would bound all the others.
  const std::vector<Dim>& unbounded() const { return unbounded_; }

 private:
  struct Range {
    std::optional<Dim> low;
    std::optional<Dim> high;
  };

  void add(const Graph& graph, bool looks_for_shrinking);
  void add_loop(const WhileAttributes& loop, bool looks_for_shrinking);
  void limit(const Dim& symbol, std::optional<Dim> most);
  Range range_of(const Dim& dim) const;
  Range range_of(const Atom& atom) const;

  std::unordered_map<Hash, std::optional<Dim>> greatest_;
  std::vector<Dim> unbounded_;
};

}  // namespace sinter::ir
