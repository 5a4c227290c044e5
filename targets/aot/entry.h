#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/found_sizes.h"
#include "passes/split_preparation.h"

namespace sinter::targets::aot {

/// Where a stored input lies.
struct Place {
  enum class Block : std::uint8_t { weights, state };
  Block block = Block::weights;
  std::int64_t offset = 0;
};

/// One of a library's functions.
struct Entry {
  struct Output {
    int number = 0;  ///< Among those of `graph`.
    /// What the caller must give, in terms of the call's sizes.
    Dim room_bytes;
    Dim room_elements;
    /// Values decide some, so the function takes a place for them after the output itself.
    bool has_found_extents = false;
  };

  std::string name;
  /// With its weights prepared. Each stored input that it needs has a value on the host.
  ir::Graph graph;
  ir::SizeLimits limits{graph};
  /// The function's parameters, in order: symbols, inputs of `graph`, and outputs of `graph`.
  std::vector<Dim> symbols;
  std::vector<int> inputs;
  std::vector<Output> outputs;
  /// A digest of how the weights were prepared, or empty.
  std::string preparation;
  /// For each input of `graph`, once the tensors are laid out; nothing for one that is not stored.
  std::vector<std::optional<Place>> places;

  /// Without the context.
  int parameters() const;
  const ir::TensorType& input_type(int input) const { return graph[graph.inputs[input].node].type; }
  const ir::TensorType& output_type(int output) const {
    return graph[graph.outputs[output].node].type;
  }
};

struct NamedGraph {
  std::string name;
  const ir::Graph* graph = nullptr;
};

/// Checks that the graphs can be compiled ahead of time, and prepares their weights. A parameter
/// that has the name of another graph's state becomes a reader of that state.
std::vector<Entry> make_entries(const std::vector<NamedGraph>& graphs,
                                const passes::WeightForms& forms);

/// Lays out the weights of products as a process does on the CPU, so that both sum in one order.
void pack_weights(std::vector<Entry>& entries);

}  // namespace sinter::targets::aot
