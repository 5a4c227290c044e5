#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/graph.h"
#include "targets/cuda/driver/context.h"

/// How a bad index is reported without waiting for the GPU after each run. A run that checks
/// indices ends by copying its status word to the host. Its outputs carry an IndexCheck that
/// watches the copy, and hand it on to all that is computed from them, until it is seen to be
/// clean.
namespace sinter::targets::cuda {

/// Words of pinned host memory, for the GPU to copy status words to.
class StatusWords {
 public:
  /// One word. It stays in a list node, so that giving it back never allocates.
  using Lease = std::list<std::int32_t*>;

  Lease take();
  /// The word is not used again until the GPU has written it.
  void give(Lease& lease);

 private:
  std::mutex mutex_;
  Lease words_;  ///< Those given back last are at the end.
};

/// The status of one run.
class IndexCheck {
 public:
  /// Queues the copy of `status`. It keeps what it needs to name each of `suspects`, because the
  /// graph may be gone by the time that anyone looks.
  IndexCheck(const Context& context, StatusWords& words, CUdeviceptr status, const ir::Graph& graph,
             const std::vector<ir::NodeId>& suspects);
  IndexCheck(const IndexCheck&) = delete;
  IndexCheck& operator=(const IndexCheck&) = delete;
  ~IndexCheck() { words_.give(word_); }

  /// Both are false until the run has finished.
  bool is_clean() const { return status() == 0; }
  bool has_failed() const { return status() > 0; }
  /// Throws if it has failed.
  void raise() const;
  /// Rises from each run to the next.
  std::uint64_t order() const { return order_; }

 private:
  struct Suspect {
    ir::NodeId node;
    ir::Op op;
    ir::Origin origin;
  };
  std::int32_t status() const;

  StatusWords& words_;
  StatusWords::Lease word_;
  std::vector<Suspect> suspects_;
  std::uint64_t order_;
};

using IndexChecks = std::vector<std::shared_ptr<const IndexCheck>>;

/// Puts `checks` in order, and drops repeats, those that are clean, and all after a failure.
void prune(IndexChecks& checks);

}  // namespace sinter::targets::cuda
