#pragma once

#include <unordered_map>
#include <vector>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// Records a graph as pending tensors.
class Splicer {
 public:
  /// Lets `splice` use `tensors[i]` wherever it meets what node i of `graph` computes.
  void offer(const ir::Graph& graph, const std::vector<Tensor>& tensors);

  /// The outputs of `graph` from `first_output` on, given a tensor for each input. An output that
  /// depends on no placed tensor is unplaced.
  std::vector<Tensor> splice(const ir::Graph& graph, const std::vector<Tensor>& inputs,
                             std::size_t first_output = 0) const;

 private:
  std::unordered_map<Hash, Tensor> offered_;
};

}  // namespace sinter::frontend
