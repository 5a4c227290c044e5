#pragma once

#include <sinter/state.h>

#include <cstdint>
#include <vector>

#include "frontend/transforms/trees.h"

namespace sinter::frontend {

/// The sole use of some state for the length of one call.
class StateClaim {
 public:
  /// Throws if another call is using any of it. Appends its keys, and which handles are visited
  /// twice, to `signature` if there is one.
  explicit StateClaim(const State& state, std::vector<std::int64_t>* signature = nullptr);
  StateClaim(const StateClaim&) = delete;
  StateClaim& operator=(const StateClaim&) = delete;
  ~StateClaim() { release(); }

  const State& state() const { return state_; }
  /// Each handle once, empty ones included.
  const std::vector<Tensor*>& handles() const { return handles_; }
  /// Finds the handles anew after user code ran, which may have replaced a whole vector of them.
  std::vector<NamedHandle> refresh();

 private:
  void release();

  const State& state_;
  std::uint32_t token_ = 0;
  std::vector<Tensor*> handles_;
};

[[noreturn]] void fail_shared_state();

}  // namespace sinter::frontend
