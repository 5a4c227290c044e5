#pragma once

#include <bit>
#include <cstddef>

namespace sinter::targets {

/// Pools round requests up to a size class, so that nearby sizes reuse one block. There are eight
/// classes to each doubling, which wastes an eighth at most.
struct SizeClass {
  static constexpr int steps = 8;
  static constexpr int largest_power = 56;
  /// No machine has this much, and rounding it up cannot overflow.
  static constexpr std::size_t max_bytes = std::size_t{1} << largest_power;
  static constexpr int count = steps * (largest_power + 1);

  /// The smallest class that holds `wanted` bytes, from 16 to `max_bytes`.
  constexpr explicit SizeClass(std::size_t wanted) {
    const int shift = static_cast<int>(std::bit_width((wanted - 1) / steps)) - 1;
    const std::size_t multiple = ((wanted - 1) >> shift) + 1;
    index = shift * steps + static_cast<int>(multiple);
    bytes = multiple << shift;
  }

  int index = 0;
  std::size_t bytes = 0;
};

}  // namespace sinter::targets
