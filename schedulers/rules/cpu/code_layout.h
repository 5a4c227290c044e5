#pragma once

#include "passes/fusion/lowered_group.h"
#include "schedulers/rules/cpu/unpacked_product.h"

namespace sinter::schedulers::cpu {

/// The logarithm of the runs that share a scale, if the addresses of `codes` are those of a
/// quantized matrix whose columns run through all inner axes in order. Its rows follow each other
/// along the axes from `first_axis` to those. It is -1 if each half of a run has a scale.
std::optional<int> find_scale_shift(const passes::LoweredGroup& group, const Codes& codes,
                                    int first_axis);

}  // namespace sinter::schedulers::cpu
