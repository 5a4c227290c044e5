#pragma once

#include <sinter/state.h>

#include <cstdint>
#include <vector>

/// What the ranks of a job must agree on. Alone, these send nothing.
namespace sinter::frontend {

/// Each rank's `value`, in their order.
std::vector<std::uint64_t> from_each_rank(std::uint64_t value);
std::vector<std::vector<double>> from_each_rank(std::vector<double> values);
bool on_any_rank(bool holds);

/// A position of the generator for this rank, far from those that the others make of `shared`.
std::uint64_t position_for_this_rank(std::uint64_t shared);

/// Gives the buffers of `model` the values that they have on rank 0.
void share_buffers(TreeRef model);

}  // namespace sinter::frontend
