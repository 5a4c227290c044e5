#pragma once

#include <sinter/distributed.h>

#include "graph/op.h"

namespace sinter::frontend {

/// The public collectives, for a job of `ranks`. They record their ops even for one rank.
struct Collectives {
  int ranks = 1;

  Tensor all_reduce(const Tensor& x, distributed::Reduction how) const;
  Tensor all_gather(const Tensor& x, int axis) const;
  Tensor reduce_scatter(const Tensor& x, int axis, distributed::Reduction how) const;
  Tensor broadcast(const Tensor& x, int root) const;
  std::vector<Tensor> average(const std::vector<Tensor>& gradients,
                              const distributed::AverageOptions& options) const;

  /// Records `op` on each operand, in order. Outside a trace they all run now, in one plan.
  std::vector<Tensor> exchange(ir::Op op, const std::vector<Tensor>& operands, int root = 0) const;

  /// Set for a process that no launcher started: each exchange is then a reshape at most.
  bool is_alone = false;
};

/// Gradients of one dtype, once halves are widened, that travel together.
struct Bucket {
  std::vector<std::size_t> members;
  std::int64_t bytes = 0;
};

/// In the order in which a backward pass completes them. It depends on nothing that could differ
/// between ranks.
std::vector<Bucket> fill_buckets(const std::vector<Tensor>& gradients, std::int64_t limit);

/// While a trainer records a step: whether this rank's samples only stand in for none, as a scalar.
inline constinit thread_local const Tensor* is_batch_padding = nullptr;

/// For the job that this process belongs to.
Collectives collectives();

}  // namespace sinter::frontend
