#pragma once

#include <optional>
#include <vector>

#include "passes/fusion/kernel_analysis.h"
#include "passes/fusion/lowered_group.h"

/// What the rules of the CPU's and the GPU's unrolled templates share.
namespace sinter::schedulers {

/// A size up to this is a part of a kernel's structure, such as a stride or a number of colours.
inline constexpr int largest_small_size = 64;

/// The value of a constant that is not 0, and at most `most` in magnitude.
std::optional<int> small_size(const Dim& size, int most = largest_small_size);

/// Whether each result takes few terms, in any order, and is stored by itself.
bool can_unroll(const passes::LoweredGroup& group);

/// Whether there may be so much work that it repays a kernel for these sizes alone.
bool repays_constants(const passes::LoweredGroup& group);

/// The product of the extents, all constant, of `axes`.
std::int64_t points_on(const passes::LoweredGroup& group, passes::AxisSet axes);

/// As `passes::cost_of`, where a small divisor is compiled in.
int unrolled_cost(const passes::LoweredGroup& group, const passes::Instruction& step);

/// For `Unrolling::constants`: the extents of `axes`, and with `all_small` every small stride,
/// offset, bound and divisor.
std::vector<int> constants_for(const passes::LoweredGroup& group, passes::AxisSet axes,
                               bool all_small);

}  // namespace sinter::schedulers
