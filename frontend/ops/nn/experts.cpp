#include "frontend/ops/nn/experts.h"

#include <sinter/ops.h>

#include "frontend/ops/support/primitives.h"
#include "graph/types/symbolic.h"

namespace sinter {

using namespace frontend;

Tensor frontend::multiply_by_experts(const Tensor& x, const Shape& shape, const Tensor& experts,
                                     const std::function<Tensor(const Tensor&)>& weights_of) {
  if (x.rank() == 0 || !is_floating(x.dtype()) || x.shape(-1) != shape[2] ||
      !is_integer(experts.dtype())) {
    refuse(
        "expected floats of [..., in], weights of [count, out, in] and integers, got {}, {} and {}",
        type_of(x), shape, type_of(experts));
  }
  const std::optional<Shape> leading =
      broadcast_shapes(axes_between(x.shape(), 0, x.rank() - 1), experts.shape());
  if (!leading) refuse("expected an expert for each row of {}, got {}", x.shape(), experts.shape());
  const Dim count = shape[0];
  const Dim rows = leading->elements();
  const Tensor inputs = reshaped(broadcast(x, joined(*leading, {shape[2]})), {rows, shape[2]});
  const Tensor chosen = reshaped(broadcast(astype(experts, i64), *leading), {rows});
  const auto product = [&](const Tensor& tiles, const Tensor& owners) {
    return matmul(tiles, swapaxes(astype(weights_of(owners), x.dtype()), 1, 2));
  };
  const Shape result = joined(*leading, {shape[1]});
  constexpr int most_tile_rows = 128;
  const Dim height = max(min(rows / max(count, 1), most_tile_rows), 1);
  if (height == 1) return reshaped(product(expand_dims(inputs, 1), chosen), result);

  // Each expert's rows are gathered into whole tiles, so that a tile reads its weights once.
  const Dim tiles = min(rows, (rows + count * (height - 1)) / height);
  const Tensor numbers = arange(count, chosen.device());
  const Tensor expert = take(numbers, chosen, 0);
  const Tensor is_own = astype(expand_dims(numbers, 1) == expert, i64);
  const Tensor own_tiles = floor_divide(sum(is_own, 1) + (height - 1), height);
  const Tensor ends = cumsum(own_tiles, 0);
  const Tensor places =
      take(ends - own_tiles, expert, 0) * height + sum(cumsum(is_own, 1) * is_own, 0) - 1;
  const Tensor sources = put_along_axis(zeros({tiles * height}, {i64, chosen.device()}), places,
                                        arange(rows, chosen.device()), 0);
  // The tiles that are left over take the last expert that was chosen, whose weights are read
  // anyway.
  const Tensor tile_numbers = arange(tiles, chosen.device());
  const Tensor owners = sum(astype(expand_dims(tile_numbers, 1) >= ends, i64), 1);
  const Tensor products = product(reshaped(take(inputs, sources, 0), {tiles, height, shape[2]}),
                                  minimum(owners, max(expert)));
  return reshaped(take(reshaped(products, {tiles * height, shape[1]}), places, 0), result);
}

Tensor expert_linear(const Operand& x, const Operand& weights, const Operand& experts) {
  const OpCall call("expert_linear", x);
  if (weights.rank() != 3) refuse("expected weights of [count, out, in], got {}", weights.shape());
  return multiply_by_experts(x, weights.shape(), experts,
                             [&](const Tensor& chosen) { return take(weights, chosen, 0); });
}

}  // namespace sinter
