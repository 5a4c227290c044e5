#pragma once

#include <sinter/state.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// What a traced function that runs exactly once assigns to the buffers of modules outside it. The
/// values become further results, which the buffers get once the call is recorded.
class BufferUpdates {
 public:
  BufferUpdates() = default;
  BufferUpdates(const BufferUpdates&) = delete;
  BufferUpdates& operator=(const BufferUpdates&) = delete;
  ~BufferUpdates() { restore(); }

  /// Whether `handle` may be assigned to.
  bool admit(Tensor& handle);
  /// Gives the buffers their values back, and returns what the function left in them.
  std::vector<Tensor> take();
  /// Assigns the last of `results` to the buffers, and removes those.
  void deliver(std::vector<Tensor>& results) const;

  void visit_state(StateVisitor& visit) const;

 private:
  void restore() noexcept;

  std::vector<std::pair<std::string, Tensor*>> handles_;
  std::unordered_map<Tensor*, NodePtr> originals_;
};

}  // namespace sinter::frontend
