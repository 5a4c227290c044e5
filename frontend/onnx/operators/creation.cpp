#include <bit>
#include <cmath>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

Values constant(const Node& node) {
  if (node.has("value_int")) return {tensor(node.integer("value_int"))};
  if (node.has("value_float")) return {tensor(node.number("value_float", 0), f32)};
  if (node.has("value_ints")) return {tensor(node.integers("value_ints"), node.device())};
  if (node.has("value_floats"))
    return {tensor(node.attribute("value_floats").numbers, node.device())};
  const std::optional<TensorProto>& stored = node.attribute("value").tensor;
  if (!stored) fail("expected a tensor for its value");
  return {stored_value(*stored, node.folder())};
}

Tensor filled(const Node& node) {
  const Tensor value = node.has("value") ? constant(node)[0].as_tensor() : tensor(0.0F);
  return broadcast_to(reshape(value, {}), node.dims_at(0));
}

Tensor identity_matrix(const Node& node) {
  const Tensor x = with_rank(node[0], 2, 2);
  return eye(x.shape(0), x.shape(1), node.integer("k", 0), node.dtype("dtype", x.dtype()));
}

Tensor range(const Node& node) {
  const DType dtype = node[0].dtype();
  const Amount start = node.amount_at(0);
  const Amount limit = node.amount_at(1);
  const Amount step = node.amount_at(2);
  if (step.number == 0) fail("expected a step other than 0");
  if (start.known && limit.known && step.known && step.known->is_constant())
    return arange(*start.known, *limit.known, *step.known, dtype);
  if (start.number && limit.number && step.number)
    return arange(*start.number, *limit.number, *step.number, dtype);
  if (is_integer(dtype) && start.number == 0 && step.number == 1)
    return astype(iota(node.size(maximum(limit.value, 0))), dtype);
  const DType wide = is_floating(dtype) ? f64 : i64;
  const Tensor first = astype(start.value, wide);
  const Tensor stride = astype(step.value, wide);
  const Tensor span = astype(limit.value, wide) - first;
  const Tensor steps = is_floating(dtype) ? ceil(span / stride) : -floor_divide(-span, stride);
  // A step of 0 leads nowhere, and its count is refused.
  const Dim count = node.size(where(stride == 0, -1, maximum(astype(steps, i64), 0)));
  return astype(first + astype(iota(count), wide) * stride, dtype);
}

Tensor hot(const Node& node) {
  const Dim depth = node.size(astype(reshape(node.deciding(1), {}), i64));
  const int rank = node[0].rank() + 1;
  const int axis = node.axis(rank, -1);
  const Tensor given = expand_dims(astype(node[0], i64), axis);
  const Tensor is_hot =
      where(given < 0, given + depth, given) == along_axis(iota(depth), axis, rank);
  return where(is_hot, node[2][1], node[2][0]);
}

/// A seed fixes the values. Without one they differ at each call.
random::Options drawing(const Node& node, DType dtype) {
  if (!node.has("seed")) return {.dtype = dtype, .device = node.device()};
  // Dropout's alone is an integer.
  const std::uint64_t seed = node.attribute("seed").numbers.empty()
                                 ? node.integer("seed")
                                 : std::bit_cast<std::uint64_t>(node.number("seed", 0));
  return {random::key(seed, node.device()), dtype};
}

Tensor normal(const Node& node, const Shape& shape, DType dtype) {
  return random::normal(shape, node.number("mean", 0), node.number("scale", 1),
                        drawing(node, node.dtype("dtype", dtype)));
}

Tensor uniform(const Node& node, const Shape& shape, DType dtype) {
  return random::uniform(shape, node.number("low", 0), node.number("high", 1),
                         drawing(node, node.dtype("dtype", dtype)));
}

Tensor bernoulli(const Node& node) {
  return astype(random::uniform(node[0].shape(), drawing(node, f32)) < node[0],
                node.dtype("dtype", node[0].dtype()));
}

Tensor multinomial(const Node& node) {
  return random::categorical(with_rank(node[0], 2, 2), node.integer("sample_size", 1),
                             random::Replacement::with, drawing(node, node.dtype("dtype", i32)));
}

Values dropped(const Node& node) {
  const Tensor& x = node[0];
  if (!node.has_input(2) || node.amount_at(2).number == 0) return {x, ones(x.shape(), boolean)};
  const Tensor ratio =
      where(node.amount_at(2).value, node.has_input(1) ? scalar_at(node, 1) : tensor(0.5F), 0);
  const Tensor kept = random::uniform(x.shape(), drawing(node, f32)) >= ratio;
  return {astype(where(kept, in_full(x) / (1 - ratio), 0), x.dtype()), kept};
}

}  // namespace

Operators creation_operators() {
  return {
      {"Bernoulli", bernoulli, "dtype seed"},
      {"Constant", constant, "value value_int value_ints value_float value_floats"},
      {"ConstantOfShape", filled, "value"},
      {"Dropout", dropped, "ratio seed"},
      {"EyeLike", identity_matrix, "dtype k"},
      {"Multinomial", multinomial, "dtype sample_size seed"},
      {"OneHot", hot, "axis"},
      {"RandomNormal", +[](const Node& n) { return normal(n, n.integers("shape"), f32); },
       "dtype mean scale seed shape"},
      {"RandomNormalLike", +[](const Node& n) { return normal(n, n[0].shape(), n[0].dtype()); },
       "dtype mean scale seed"},
      {"RandomUniform", +[](const Node& n) { return uniform(n, n.integers("shape"), f32); },
       "dtype high low seed shape"},
      {"RandomUniformLike", +[](const Node& n) { return uniform(n, n[0].shape(), n[0].dtype()); },
       "dtype high low seed"},
      {"Range", range, "stash_type"},
  };
}

}  // namespace sinter::onnx
