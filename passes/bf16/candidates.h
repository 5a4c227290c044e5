#pragma once

#include <vector>

#include "graph/graph.h"
#include "passes/bf16/products.h"

namespace sinter::passes {

/// The products of a graph that may have bf16 operands.
class Bf16Candidates {
 public:
  Bf16Candidates(const ir::Graph& graph, Bf16Products products);

  bool takes(const ir::Node& node) const;
  /// Whether the node is bf16, or only moves values that were.
  bool is_exact(ir::NodeId id) const { return is_exact_[id]; }

 private:
  const ir::Graph& graph_;
  Bf16Products products_;
  std::vector<bool> is_exact_;
  /// Widened f16 would lose bits, and codes are read faster as they are.
  std::vector<bool> is_other_format_;
};

/// Whether each element is one of the first operand's, or a zero of padding.
bool moves_elements(const ir::Graph& graph, const ir::Node& node);

bool has_products(const ir::Graph& graph);

}  // namespace sinter::passes
