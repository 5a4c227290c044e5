#include "tests/random/product_steps.h"

#include <sinter/fft.h>
#include <sinter/ops.h>

#include <algorithm>

#include "graph/types/symbolic.h"
#include "tests/random/operands.h"

namespace sinter::tests {
namespace {

/// An extent that keeps the result, the other operand and the work of a product within the limit.
int product_extent(Recorder& r, const Value& x) {
  Shape rows = x.shape();
  rows.erase(x.rank() - 1);
  const std::int64_t room = std::min(r.room(rows.elements()), r.room(x.shape(-1)));
  return r.one_in(40) ? 0 : r.extent(std::min(room, 40 * r.room(x.elements()) + 1));
}

Value attending_by_name(Recorder& r, const Value& query, const Value& k, const Value& v,
                        bool causal) {
  const Shape scores{query.shape(-2), k.shape(-2)};
  const bool has_room = r.room(scores.elements()) > 0;
  Spelled<AttentionOptions> options{{}, "{"};
  const auto set = [&](auto& member, const char* name, const auto& value) {
    member = value;
    options.code += text(".{} = {}, ", name, code_of(value));
  };
  AttentionOptions& how = options.value;
  if (has_room && r.one_in(4)) set(how.mask, "mask", r.input(scores, boolean));
  if (r.one_in(4)) set(how.bias, "bias", r.input({scores[1]}, query.dtype()));
  if (causal) set(how.causal, "causal", true);
  if (causal && r.one_in(2)) set(how.causal_offset, "causal_offset", r.between(-2, 5));
  if (r.one_in(3)) set(how.scale, "scale", r.among({0.125, 1.0, -0.5}));
  if (r.one_in(5)) set(how.softcap, "softcap", 2.0);
  const bool is_grouped = query.rank() > 2 && !may_be_empty(query.shape(-3)) &&
                          r.room(query.elements()) > 1 && r.one_in(3);
  if (is_grouped) set(how.grouped_heads, "grouped_heads", true);
  if (r.one_in(4)) set(how.window, "window", r.between(1, 9));
  options.code += "}";
  const Value q = is_grouped ? LET(concatenate({query, -query}, -3), query) : query;
  return LET(scaled_dot_product_attention(q, k, v, options), q, k, v, options);
}

/// `given` as [batch, channels, height, width], with elements in each image.
std::optional<Value> images(Recorder& r, const Value& given) {
  Shape shape = with_rank(r, given, 0, 4).shape();
  while (shape.rank() < 4) {
    const int axis = shape.empty() ? 0 : r.below(shape.rank());
    const int factor = r.among({2, 3, 4, 8});
    const std::optional<Dim> rest =
        shape.empty() ? std::nullopt : ir::exact_quotient(shape[axis], factor);
    if (rest) shape[axis] = *rest;
    shape.insert(rest ? axis : 0, rest ? factor : 1);
  }
  if (!shape[1].is_constant() || may_be_empty(shape[1] * shape[2] * shape[3])) return std::nullopt;
  return shaped(r, real(r, given), shape);
}

}  // namespace

Value multiplying(Recorder& r, const Value& given, const Value& other) {
  const Value x = with_rank(r, r.one_in(8) ? number(r, given) : real(r, given), r.between(1, 2));
  if (x.rank() > 1 && r.one_in(4) && r.most(x.shape(-2)) <= 40 * r.room(x.elements()) &&
      r.room(x.elements() * x.shape(-2) / max(x.shape(-1), 1)) > 0 && !may_be_empty(x.elements())) {
    const Value y = filling(r, other, x.shape(), x.dtype());
    return LET(matmul(x, swapaxes(y, -1, -2)), x, y);
  }
  const int columns = product_extent(r, x);
  if (r.one_in(3)) {
    const Value weight = r.weights({columns, x.shape(-1)}, x.dtype());
    const Value bias = r.weights({columns}, x.dtype());
    return LET(linear(x, weight, bias), x, weight, bias);
  }
  Shape shape{x.shape(-1), columns};
  if (x.rank() > 2 && r.one_in(2) && r.room(x.shape(-3) * shape.elements()) > 0)
    shape.insert(0, x.shape(-3));
  const Value y = filling(r, other, shape, x.dtype());
  if (x.rank() > 1 && r.one_in(5))
    return LET(matmul(swapaxes(y, -1, -2), swapaxes(x, -1, -2)), x, y);
  return LET(matmul(x, y), x, y);
}

Value attending(Recorder& r, const Value& given, const Value& other) {
  const Value q = with_rank(r, real(r, given), 2, 4);
  Shape shape = q.shape();
  const Dim keys = shape[q.rank() - 2] = std::max(product_extent(r, q), 1);
  if (r.room(shape.elements()) == 0) return given;
  const Value k = filling(r, other, shape, q.dtype());
  if (r.one_in(2)) shape[q.rank() - 1] = r.extent(std::min<std::int64_t>(r.most(q.shape(-1)), 96));
  const Value v = filling(r, other, shape, q.dtype());
  const bool causal = r.one_in(2);
  if (!r.one_in(3) && !may_be_empty(q.shape(-1))) return attending_by_name(r, q, k, v, causal);
  const Dim queries = q.shape(-2);
  const Value scores = LET(matmul(q, swapaxes(k, -1, -2)) * 0.125, q, k);
  const Value seen =
      causal ? LET(where(expand_dims(arange(queries), 1) >= arange(keys), scores, hidden), queries,
                   keys, scores, hidden)
             : scores;
  const Value raised = LET(exp(seen - max(seen, -1, keep_dims)), seen);
  return LET(matmul(raised / sum(raised, -1, keep_dims), v), raised, v);
}

Value convolving(Recorder& r, const Value& given, const Value& /*other*/) {
  const std::optional<Value> found = images(r, given);
  if (!found) return given;
  const Value& x = *found;
  const std::int64_t channels = x.shape(1).value();
  const std::int64_t groups = r.one_in(4) ? channels : channels % 2 == 0 && r.one_in(5) ? 2 : 1;
  const std::int64_t room = std::min(r.room(x.elements()) * channels, std::int64_t{64}) / groups;
  const std::int64_t outputs = groups * (groups == channels && groups > 1 ? 1 : r.extent(room));
  const int height = r.among({1, 2, 3, 3, 3});
  const int width = r.one_in(4) ? r.between(1, 4) : height;
  const int stride = r.among({1, 1, 2});
  const int dilation = r.among({1, 1, 1, 2});
  const int span = (std::max(height, width) - 1) * dilation + 1;
  const bool fits = std::min(x.shape(2).lower_bound(), x.shape(3).lower_bound()) >= span;
  const int padding = fits && r.one_in(2) ? 0 : span / 2;
  const Shape shape{outputs, channels / groups, height, width};
  if (r.room(shape.elements()) == 0) return given;
  if (r.one_in(5) && r.room(x.elements() * outputs * 4 / channels) > 0) {
    const Value w = r.weights({channels, outputs, height, width}, x.dtype());
    const int added = r.below(stride);
    return LET(conv_transpose2d(x, w, {}, {.stride = stride, .output_padding = added}), x, w,
               stride, added);
  }
  if (groups == 1 && r.one_in(4)) {
    const Value w = r.weights({outputs, channels * height * width}, x.dtype());
    return LET(matmul(w, unfold(x, {height, width},
                                {.stride = stride, .padding = padding, .dilation = dilation})),
               x, w, height, width, stride, padding, dilation);
  }
  const Value w = r.one_in(4) ? r.input(shape, x.dtype()) : r.weights(shape, x.dtype());
  const Value bias = r.weights({outputs}, x.dtype());
  return LET(conv2d(x, w, bias, {stride, padding, dilation, groups}), x, w, bias, stride, padding,
             dilation, groups);
}

/// Two wide convolutions, of which the CPU gives the second to Winograd. Its sums are others than
/// those that are bounded, so all values are whole, which makes both exact.
Value convolving_widely(Recorder& r, const Value& given, const Value& /*other*/) {
  if (r.room(6400) == 0 || may_be_empty(given.elements())) return given;
  const Shape shape{1, 1, r.between(8, 11), 12};
  const Dim count = shape.elements();
  const Dim elements = given.elements();
  const Value taken =
      as(r, LET(take(given, arange(count) % elements), given, count, elements), f32);
  const Value x = LET(reshape(clip(round(nan_to_num(taken)), -4, 4), shape), taken, shape);
  const Value first = r.weights({64, 1, 1, 1}, f32, Fill::whole);
  const Value second = r.weights({64, 64, 3, 3}, f32, Fill::whole);
  return LET(conv2d(relu(conv2d(x, first)), second, {}, {.padding = 1}), x, first, second);
}

Value pooling(Recorder& r, const Value& given, const Value& /*other*/) {
  const std::optional<Value> found = images(r, given);
  if (!found) return given;
  const Value& x = *found;
  const int size = r.between(2, 3);
  const int stride = r.between(1, 3);
  const bool fits = std::min(x.shape(2).lower_bound(), x.shape(3).lower_bound()) >= size;
  const int padding = fits && r.one_in(2) ? 0 : 1;
  if (r.one_in(6)) return LET(lp_pool2d(x, 2, size, {stride, padding}), x, size, stride, padding);
  if (r.one_in(4) && r.room(x.shape(0) * x.shape(1) * size * size) > 0)
    return r.one_in(2) ? LET(adaptive_avg_pool2d(x, size), x, size)
                       : LET(adaptive_max_pool2d(x, size), x, size);
  if (r.one_in(3)) return LET(avg_pool2d(x, size, {stride, padding}), x, size, stride, padding);
  return LET(max_pool2d(x, size, {stride, padding}), x, size, stride, padding);
}

Value resizing(Recorder& r, const Value& given, const Value& /*other*/) {
  const std::optional<Value> found = images(r, given);
  if (!found || r.room(found->elements()) < 4) return given;
  const Value& x = *found;
  const double factor = r.among({1.5, 2.0});
  const auto mode =
      r.among<Spelled<Interpolation>>({{Interpolation::nearest, "Interpolation::nearest"},
                                       {Interpolation::linear, "Interpolation::linear"},
                                       {Interpolation::cubic, "Interpolation::cubic"}});
  return LET(interpolate(x, {.scale_factor = {factor}, .mode = mode}), x, factor, mode);
}

Value transforming(Recorder& r, const Value& given, const Value& /*other*/) {
  const Value x = with_rank(r, real(r, given), 1, highest_rank - 1);
  const int length = r.among({2, 6, 8});
  if (may_be_empty(x.shape(-1)) || r.room(x.elements() / x.shape(-1) * length * 2) == 0)
    return given;
  return LET(view_as_real(fft::rfft(x, {.length = length})), x, length);
}

}  // namespace sinter::tests
