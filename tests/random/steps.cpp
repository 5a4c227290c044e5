#include "tests/random/steps.h"

#include <sinter/control_flow.h>
#include <sinter/custom_derivatives.h>
#include <sinter/ops.h>
#include <sinter/vmap.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/types/symbolic.h"
#include "tests/random/operands.h"
#include "tests/random/product_steps.h"
#include "tests/random/recorder.h"
#include "tests/random/size_steps.h"

namespace sinter::tests {
namespace {

template <class... Parameters>
struct Function {
  Tensor (*pointer)(Parameters...);
  const char* code;
  Tensor operator()(Parameters... arguments) const { return pointer(arguments...); }
};
using Unary = Function<const Operand&>;
using Binary = Function<const Operand&, const Operand&>;
using Reducing = Function<const Operand&, const Axes&, KeepDims>;
using Running = Function<const Operand&, int, const CumulativeOptions&>;
// clang-format off
#define NAMED(function) {sinter::function, #function}
// clang-format on

// Views.

Value reshaping(Recorder& r, const Value& x, const Value& /*other*/) {
  Shape shape = x.shape();
  for (int merges = r.below(3); merges > 0 && shape.rank() > 1; --merges) {
    const int axis = r.below(shape.rank() - 1);
    shape[axis] = shape[axis] * shape[axis + 1];
    shape.erase(axis + 1);
  }
  for (int tries = r.below(8); tries > 0 && !shape.empty() && shape.rank() < highest_rank;
       --tries) {
    const int axis = r.below(shape.rank());
    const int factor = r.among({1, 2, 2, 3, 4, 5, 6, 8, 8, 11, 16, 32});
    const std::optional<Dim> rest = ir::exact_quotient(shape[axis], factor);
    if (!rest) continue;
    shape[axis] = *rest;
    shape.insert(axis + r.below(2), factor);
  }
  return shaped(r, x, shape);
}

Value permuting(Recorder& r, const Value& x, const Value& /*other*/) {
  if (x.rank() < 2) return LET(flip(x), x);
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  for (int axis = x.rank() - 1; axis > 0; --axis) std::swap(order[axis], order[r.below(axis + 1)]);
  if (std::ranges::is_sorted(order)) std::swap(order.front(), order.back());
  return LET(permute(x, order), x, order);
}

Spelled<std::vector<Index>> some_slice(Recorder& r, const Value& x) {
  const int axis = some_axis(r, x);
  const Dim start = up_to(r, x.shape(axis) / 2);
  const int step = r.among({1, 1, 2, 3, -1, -2});
  Spelled<std::vector<Index>> slice{std::vector<Index>(axis, Slice{}), "{"};
  for (int before = 0; before < axis; ++before) slice.code += "Slice{}, ";
  slice.value.emplace_back(step > 0 ? Slice{.start = start, .step = step} : Slice{.step = step});
  slice.code += step > 0 ? text("Slice{{.start = {}, .step = {}}}}}", start, step)
                         : text("Slice{{.step = {}}}}}", step);
  return slice;
}

Value slicing(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, given, 1);
  if (r.one_in(2)) {
    const auto [entries, code] = some_slice(r, x);
    const Spelled<Subscript> part{entries, code};
    return LET(x[part], x, part);
  }
  const int axis = some_axis(r, x);
  const Dim start = up_to(r, x.shape(axis) / 2);
  const Dim length = x.shape(axis) - start - up_to(r, (x.shape(axis) - start) / 2);
  if (r.one_in(3)) return LET(roll(x, start, axis), x, start, axis);
  if (x.rank() > 1 && r.one_in(6)) return LET(diagonal(x, 0, -2, -1), x);
  return LET(narrow(x, axis, start, length), x, axis, start, length);
}

Value repeating(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, given, 1, highest_rank - 1);
  const int count = r.one_in(30) ? 0 : r.extent(r.room(x.elements()));
  const int axis = some_axis(r, x);
  if (r.one_in(4)) return LET(repeat(x, count, axis), x, count, axis);
  if (r.one_in(4)) return LET(tile(x, {count}), x, count);
  Shape shape = x.shape();
  const int added = r.below(x.rank() + 1);
  shape.insert(added, count);
  return LET(broadcast_to(expand_dims(x, added), shape), x, added, shape);
}

Value padding(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, given, 1);
  Spelled<std::vector<PadWidth>> widths{{}, "{"};
  const int chosen = some_axis(r, x);
  Dim elements = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_padded = axis == chosen || r.one_in(4);
    const PadWidth width{is_padded ? r.among({0, 1, 2, 8}) : 0, is_padded ? r.below(4) : 0};
    widths.value.push_back(width);
    widths.code +=
        text("{{{}, {}}}{}", width.before, width.after, axis + 1 < x.rank() ? ", " : "}");
    elements = elements * (x.shape(axis) + width.before + width.after);
  }
  if (r.room(elements) == 0) return given;
  if (x.elements().lower_bound() > 0 && r.one_in(4)) {
    return r.one_in(2) ? LET(pad(x, widths, PadMode::edge), x, widths)
                       : LET(pad(x, widths, PadMode::wrap), x, widths);
  }
  const double value = r.among({0.0, 0.0, 1.0, 2.0, is_floating(x.dtype()) ? hidden : 3.0});
  return LET(pad(x, widths, value), x, widths, value);
}

Value joining(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, given, 1);
  const std::int64_t room = r.room(x.elements());
  if (room < 2) return given;
  const int axis = some_axis(r, x);
  Shape shape = x.shape();
  if (r.one_in(2)) shape[axis] = up_to(r, shape[axis]);
  const Value y = filling(r, other, shape, x.dtype());
  if (room >= 8 && r.one_in(5)) return LET(concatenate({x, y, y, x, y, x, x, y}, axis), x, y, axis);
  if (shape == x.shape() && x.rank() < highest_rank && r.one_in(3))
    return LET(stack({x, y}, -1), x, y);
  return r.one_in(2) ? LET(concatenate({x, y}, axis), x, y, axis)
                     : LET(concatenate({y, x}, axis), x, y, axis);
}

// Element by element.

Value exact_function(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = number(r, given);
  const auto f = r.among<Unary>({NAMED(negative), NAMED(abs), NAMED(square), NAMED(sign),
                                 NAMED(floor), NAMED(ceil), NAMED(round), NAMED(trunc), NAMED(relu),
                                 NAMED(relu), NAMED(reciprocal), NAMED(stop_gradient)});
  return LET(f(x), f, x);
}

Value math_function(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = real(r, given);
  if (r.one_in(3)) {
    const auto f = r.among<Unary>({NAMED(log), NAMED(log1p), NAMED(sqrt), NAMED(rsqrt)});
    return r.one_in(4) ? LET(f(x), f, x) : LET(f(abs(x)), f, x);
  }
  if (r.one_in(8)) return r.one_in(2) ? LET(gelu(x), x) : LET(gelu(x, GeluForm::tanh), x);
  const auto f = r.among<Unary>({NAMED(exp), NAMED(exp), NAMED(expm1), NAMED(tanh), NAMED(tanh),
                                 NAMED(erf), NAMED(sin), NAMED(cos), NAMED(sigmoid), NAMED(silu)});
  return LET(f(x), f, x);
}

Value arithmetic(Recorder& r, const Value& given, const Value& other) {
  const Value x = number(r, given);
  const auto f =
      r.one_in(8)
          ? r.among<Binary>({NAMED(floor_divide), NAMED(remainder), NAMED(trunc_divide),
                             NAMED(fmod), NAMED(pow), NAMED(atan2), NAMED(copysign), NAMED(fmax)})
          : r.among<Binary>({NAMED(add), NAMED(add), NAMED(subtract), NAMED(multiply),
                             NAMED(multiply), NAMED(divide), NAMED(maximum), NAMED(minimum)});
  if (r.one_in(3)) {
    // These are the numbers that a simplification looks for, and their neighbours.
    if (!is_floating(x.dtype())) {
      const int y = r.among({0, 1, 2, 3, 8, 100});
      return r.one_in(4) ? LET(f(y, x), f, x, y) : LET(f(x, y), f, x, y);
    }
    const double y = r.among({0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 0.1, 0x1p-15, -hidden});
    return r.one_in(4) ? LET(f(y, x), f, x, y) : LET(f(x, y), f, x, y);
  }
  const Value y = number(r, partner(r, x, other));
  return r.one_in(3) ? LET(f(y, x), f, x, y) : LET(f(x, y), f, x, y);
}

Value comparing(Recorder& r, const Value& x, const Value& other) {
  const auto f = r.among<Binary>({NAMED(less), NAMED(less_equal), NAMED(greater),
                                  NAMED(greater_equal), NAMED(equal), NAMED(not_equal)});
  const Value y = partner(r, x, other);
  switch (r.below(5)) {
    case 0: return LET(f(x, y), f, x, y);
    case 1: return LET(where(f(y, 0), x, 1), f, x, y);
    case 2: return x.dtype() == boolean ? LET(!x, x) : LET(clip(x, 1, 3), x);
    default: return LET(where(f(x, y), y, x), f, x, y);
  }
}

Value bit_function(Recorder& r, const Value& given, const Value& other) {
  const Value x = is_floating(given.dtype()) ? as(r, given, r.among({i32, u8, i64})) : given;
  const Value y = as(r, partner(r, x, other), x.dtype());
  const auto f = x.dtype() != boolean && r.one_in(2)
                     ? r.among<Binary>({NAMED(left_shift), NAMED(right_shift)})
                     : r.among<Binary>({NAMED(bitwise_and), NAMED(bitwise_or), NAMED(bitwise_xor)});
  return r.one_in(3) ? LET(f(~x, y), f, x, y) : LET(f(x, y), f, x, y);
}

Value converting(Recorder& r, const Value& x, const Value& /*other*/) {
  const DType own = x.dtype();
  const DType dtype = r.dtype();
  if (dtype == own) return as(r, x, r.among({f16, bf16, f32}));
  if (r.one_in(3)) return LET(astype(astype(x, dtype), own), x, dtype, own);
  if (size_of(dtype) == size_of(own) && dtype != boolean && own != boolean && r.one_in(2))
    return LET(bitcast(stop_gradient(x), dtype), x, dtype);
  return as(r, x, dtype);
}

Value counting(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, number(r, given), 1);
  const Dim extent = x.shape(-1);
  const DType dtype = x.dtype();
  const Shape& shape = x.shape();
  if (x.rank() > 1 && r.one_in(2)) return LET(tril(x), x);
  if (r.one_in(6) && r.room(x.elements()) > 8)
    return LET(x * (random::uniform(shape, {.key = random::key(7)}) < 0.5), x, shape);
  if (r.one_in(3)) return LET(x * full(shape, extent, dtype), x, shape, extent, dtype);
  return LET(x + arange(extent, dtype), x, extent, dtype);
}

// Along axes.

Value reducing(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, given, 1);
  std::vector<int> axes;
  Dim terms = 1;
  for (int axis = 0, chosen = some_axis(r, x); axis < x.rank(); ++axis) {
    if (axis != chosen && !r.one_in(5)) continue;
    axes.push_back(axis);
    terms = terms * x.shape(axis);
  }
  const auto f =
      may_be_empty(terms) || r.one_in(2)
          ? r.among<Reducing>({NAMED(sum), NAMED(sum), NAMED(sum), NAMED(sum), NAMED(mean),
                               NAMED(any), NAMED(all),
                               r.most(terms) < 40 ? Reducing NAMED(prod) : Reducing NAMED(sum)})
          : r.among<Reducing>(
                {NAMED(max), NAMED(max), NAMED(min), NAMED(argmax), NAMED(argmin), NAMED(sum)});
  if (r.one_in(3)) {
    const Value y = as(r, number(r, partner(r, x, other)), number(r, x).dtype());
    const Value total = LET(f(x, axes, keep_dims), f, x, axes);
    return LET(y - astype(total, y.dtype()), y, total);
  }
  const auto keep = some_keep(r);
  return LET(f(x, axes, keep), f, x, axes, keep);
}

Value normalizing(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, real(r, given), 1);
  const int axis = some_axis(r, x);
  if (may_be_empty(x.shape(axis)) || r.one_in(3)) {
    const Value scale = r.weights({x.shape(-1)}, x.dtype());
    return r.one_in(2) ? LET(layer_norm(x, scale), x, scale) : LET(rms_norm(x, scale), x, scale);
  }
  if (x.rank() > 2 && x.shape(1).is_constant() && x.shape(1) != 0 && r.one_in(2)) {
    const Value scale = r.weights({x.shape(1)}, x.dtype());
    const int groups = x.shape(1) % 2 == 0 ? 2 : 1;
    switch (r.below(4)) {
      case 0: return LET(group_norm(x, groups, scale), x, groups, scale);
      case 1: return LET(instance_norm(x, scale, scale), x, scale);
      case 2: return LET(batch_norm(x, scale, abs(scale), scale), x, scale);
      default: return LET(batch_norm_training(x, scale).output, x, scale);
    }
  }
  switch (r.below(5)) {
    case 0: return LET(log_softmax(x, axis), x, axis);
    case 1: return LET(logsumexp(x, axis), x, axis);
    case 2: return LET(var(x, axis), x, axis);
    default: return LET(softmax(x, axis), x, axis);
  }
}

Value accumulating(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, given, 1);
  const int axis = some_axis(r, x);
  const auto f =
      r.most(x.shape(axis)) < 40 && r.one_in(5)
          ? Running NAMED(cumprod)
          : r.among<Running>({NAMED(cumsum), NAMED(cumsum), NAMED(cummax), NAMED(cummin)});
  const bool reverse = r.one_in(3);
  const bool exclusive = r.one_in(4);
  return LET(f(x, axis, {reverse, exclusive}), f, x, axis, reverse, exclusive);
}

Value sorting(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, given, 1);
  const int axis = some_axis(r, x);
  if (r.one_in(3)) {
    const Dim count = up_to(r, x.shape(axis));
    return LET(topk(x, count, axis).first, x, count, axis);
  }
  if (r.one_in(2)) return LET(sort(x, axis), x, axis);
  return LET(argsort(x, axis, Order::descending), x, axis);
}

Value gathering(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, given, 1);
  const int axis = some_axis(r, x);
  const Dim extent = x.shape(axis);
  if (may_be_empty(extent)) return given;
  if (r.one_in(5)) return LET(take_along_axis(x, argmax(x, axis, keep_dims), axis), x, axis);
  Shape shape = x.shape();
  shape[axis] = 1;
  if (r.one_in(6)) {
    const Dim length = (extent + 1) / 2;
    const Value y = r.input({}, i64, Fill::positions);
    const Dim starts = extent - length + 1;
    return LET(narrow(x, axis, y % starts, length), x, axis, y, starts, length);
  }
  shape[axis] = r.one_in(2) ? extent : r.extent(r.room(shape.elements()));
  if (r.one_in(2)) {
    const Value at = indices(r, other, {shape[axis]}, extent);
    return LET(take(x, at, axis), x, at, axis);
  }
  const Value at = indices(r, other, shape, extent);
  return LET(take_along_axis(x, at, axis), x, at, axis);
}

Value scattering(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, number(r, given), 1);
  const int axis = some_axis(r, x);
  if (may_be_empty(x.shape(axis))) return given;
  Shape shape = x.shape();
  // Lavapipe ends a thread after 65,535 steps.
  if (r.one_in(2) || r.most(shape[axis]) > 5000) shape[axis] = min(up_to(r, shape[axis]), 5000);
  const Value y = filling(r, other, shape, x.dtype());
  if (r.one_in(4)) {
    const Value at = indices(r, other, {shape[axis]}, x.shape(axis));
    return LET(index_add(x, at, y, axis), x, at, y, axis);
  }
  const Value at = indices(r, other, shape, x.shape(axis));
  if (r.one_in(4))
    return LET(scatter_reduce(x, at, y, axis, ScatterReduction::max), x, at, y, axis);
  return r.one_in(2) ? LET(scatter_add(x, at, y, axis), x, at, y, axis)
                     : LET(put_along_axis(x, at, y, axis), x, at, y, axis);
}

Value updating(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, given, 1);
  if (r.one_in(3)) {
    const auto [entries, code] = some_slice(r, x);
    const Spelled<Subscript> part{entries, code};
    if (r.one_in(2)) return LET(index_put(x, part, flip(x[part])), x, part);
    const Value y = filling(r, other, x[part].shape(), x.dtype());
    return LET(index_put(x, part, y), x, part, y);
  }
  const int axis = some_axis(r, x);
  const Dim start = up_to(r, x.shape(axis) / 2);
  Shape shape = x.shape();
  const Dim length = shape[axis] = shape[axis] - start - up_to(r, (shape[axis] - start) / 2);
  const Value y = r.one_in(2) ? LET(narrow(x, axis, 0, length), x, axis, length)
                              : filling(r, other, shape, x.dtype());
  if (r.one_in(3)) {
    const Value at = r.input({}, i64, Fill::positions);
    const Dim starts = start + 1;
    return LET(slice_update(x, y, axis, at % starts), x, y, axis, at, starts);
  }
  return LET(slice_update(x, y, axis, start), x, y, axis, start);
}

// Bodies.

Value branching(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, real(r, given), 1);
  const Value y = filling(r, other, x.shape(), x.dtype());
  const auto step = [](const Tensor& carry, const Tensor& row) {
    return std::pair(carry * 0.5 + row, flip(carry) - row);
  };
  const auto centred = [](const Tensor& a, const Tensor& b) { return a * b - sum(a); };
  switch (r.below(4)) {
    case 0: return LET(cond(any(y > 3), [&] { return x * y; }, [&] { return flip(x); }), x, y);
    case 1: return LET(checkpoint(centred)(x, y), x, y);
    case 2: return LET(vmap(centred)(x, y), x, y);
    default:
      return r.most(x.shape(0)) > 40 ? x : LET(scan(step, sum(y, 0), Tensor(x)).second, x, y);
  }
}

struct Kind {
  Value (*record)(Recorder&, const Value&, const Value&);
  int weight;
};
constexpr std::array<Kind, 29> kinds{{
    {reshaping, 16},   {permuting, 16}, {slicing, 14},       {repeating, 8},
    {padding, 8},      {joining, 8},    {exact_function, 8}, {math_function, 10},
    {arithmetic, 30},  {comparing, 8},  {bit_function, 3},   {converting, 10},
    {counting, 5},     {reducing, 24},  {normalizing, 6},    {accumulating, 4},
    {sorting, 2},      {gathering, 6},  {scattering, 4},     {updating, 8},
    {multiplying, 12}, {attending, 5},  {convolving, 6},     {convolving_widely, 1},
    {pooling, 3},      {resizing, 2},   {transforming, 1},   {branching, 2},
    {selecting, 9},
}};

}  // namespace

int random_step_kind(Dice& dice) {
  int total = 0;
  for (const Kind& kind : kinds) total += kind.weight;
  int index = 0;
  for (int left = dice.below(total); left >= kinds[index].weight; ++index)
    left -= kinds[index].weight;
  return index;
}

Value record_step(int kind, Recorder& recorder, const Value& x, const Value& other) {
  return kinds.at(kind).record(recorder, x, other);
}

}  // namespace sinter::tests
