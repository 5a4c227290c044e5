#pragma once

#include <sinter/data/augment.h>

#include <cmath>

#include "frontend/data/permutation.h"

namespace sinter::data {

/// Random numbers on the host. Resumed runs depend on them, so they must never change.
class Draws {
 public:
  explicit Draws(Seed seed = std::nullopt) : seed_(seed ? *seed : draw_seed()) {}

  /// From 0 up to but not including 1.
  double fraction() { return static_cast<double>(derive_seed(seed_, count_++) >> 11) * 0x1p-53; }
  int below(int limit) { return static_cast<int>(fraction() * limit); }
  double within(Range range) { return std::lerp(range.low, range.high, fraction()); }

 private:
  std::uint64_t seed_;
  std::uint64_t count_ = 0;
};

}  // namespace sinter::data
