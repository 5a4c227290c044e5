#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "targets/cuda/driver/context.h"

namespace sinter::targets::cuda {

/// Turns the runs of one plan that repeat into CUDA graphs. Safe to use from many threads.
class Replayer {
 public:
  /// Submits the plan's steps to a stream, and returns how many kernels that launched.
  using Enqueue = std::function<std::int64_t(CUstream)>;

  explicit Replayer(const Context& context) : context_(context) {}

  /// Does what `enqueue(context.stream())` does, which must be the same whenever `key` is. A key
  /// that is new is only noted, since recording costs more than a run; one that was seen lately is
  /// recorded once, and from then on takes a single launch. The context must be current.
  std::int64_t run(std::span<const std::uint64_t> key, const Enqueue& enqueue);

 private:
  struct Destroy {
    const Context* context;
    void operator()(CUgraphExec graph) const;
  };
  struct Recording {
    std::vector<std::uint64_t> key;
    std::unique_ptr<CUgraphExec_st, Destroy> graph;
    std::int64_t launches = 0;
  };
  /// Results and inputs that take turns in a few blocks make a few keys.
  static constexpr std::size_t max_recordings = 8;

  /// Null, after noting it, if `key` is new.
  Recording* recall(std::span<const std::uint64_t> key);
  void record(Recording& recording, const Enqueue& enqueue) const;

  const Context& context_;
  /// Also held while a graph is launched, which the driver allows only one thread to do at a time.
  std::mutex mutex_;
  std::list<Recording> recordings_;  ///< The most recent first.
};

}  // namespace sinter::targets::cuda
