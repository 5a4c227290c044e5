#pragma once

#include <stdint.h>

/// The runtime includes this too, so it must stay freestanding.
namespace sinter::schedulers {

/// A processor's instructions for sums of products of bytes, and of bf16. On x86, Halide offers the
/// wide ones only with all the other instructions of a whole family.
enum class Dots : uint8_t {
  none,
  avx_vnni,         ///< With AVX2.
  zen4,             ///< With AVX-512, as are the next two.
  sapphire_rapids,  ///< Where the system does not let the process use tiles.
  amx,
  neon,
};
inline constexpr uint32_t dots_count = 6;

constexpr bool has_bf16(Dots dots) {
  return dots == Dots::zen4 || dots == Dots::sapphire_rapids || dots == Dots::amx;
}

}  // namespace sinter::schedulers
