#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <utility>

/// Sorting is stable in either order. NaN is greater than every number, and the two zeros are
/// equal.
namespace sinter {

enum class Order : std::uint8_t { ascending, descending };

SINTER_API Tensor sort(const Operand& x, int axis = -1, Order order = Order::ascending);
/// The positions, as i64, at which `take_along_axis` finds the sorted values.
SINTER_API Tensor argsort(const Operand& x, int axis = -1, Order order = Order::ascending);

/// The values and the i64 positions of the first `count` elements in sorted order, so by default of
/// the largest. More than the axis has is an error.
SINTER_API std::pair<Tensor, Tensor> topk(const Operand& x, const Dim& count, int axis = -1,
                                          Order order = Order::descending);

}  // namespace sinter
