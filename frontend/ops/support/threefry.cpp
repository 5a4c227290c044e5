#include "frontend/ops/support/threefry.h"

#include <sinter/ops/operators.h>

#include <cstddef>
#include <cstdint>

namespace sinter::frontend {

Words threefry(const Words& key, const Words& counter) {
  constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr std::uint32_t parity = 0x1BD11BDA;
  const std::array<Tensor, 3> schedule{key[0], key[1], key[0] ^ key[1] ^ parity};
  Tensor first = counter[0] + schedule[0];
  Tensor second = counter[1] + schedule[1];
  for (std::size_t round = 0; round < 20; ++round) {
    const int rotation = rotations[round % rotations.size()];
    first = first + second;
    second = (second << rotation | second >> (32 - rotation)) ^ first;
    if (round % 4 == 3) {
      const std::size_t injection = round / 4 + 1;
      first = first + schedule[injection % 3];
      second = second + (schedule[(injection + 1) % 3] + injection);
    }
  }
  return {first, second};
}

}  // namespace sinter::frontend
