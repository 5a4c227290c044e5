#pragma once

#include <sinter/tensor.h>

#include <array>

namespace sinter::frontend {

/// Two u32 tensors.
using Words = std::array<Tensor, 2>;

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
/// It is recorded as integer primitives, so it fuses and gives the same bits on every device.
Words threefry(const Words& key, const Words& counter);

}  // namespace sinter::frontend
