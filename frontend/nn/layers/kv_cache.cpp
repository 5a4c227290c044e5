#include <sinter/nn/kv_cache.h>
#include <sinter/ops.h>

#include "frontend/core/record.h"
#include "frontend/nn/layers/support.h"
#include "frontend/ops/support/positions.h"

namespace sinter::nn {
namespace {

/// `counts`, each of which is an error from `capacity` on.
Tensor below_capacity(const Tensor& counts, const Dim& capacity) {
  const frontend::OpCall call("the check that the KVCache is not full", counts);
  return take(arange(capacity, counts.device()), counts, 0);
}

}  // namespace

KVCache KVCache::empty(const Shape& shape, const TensorOptions& like, const CacheOptions& options) {
  if (shape.rank() != 4 || !shape.is_constant() || shape.elements() == 0)
    fail("KVCache: expected a batch, heads, a capacity and a head width of 1 or more, got {}",
         shape);
  const Tensor keys = zeros(shape, {options.dtype ? options.dtype : like.dtype, like.device});
  if (!is_floating(keys.dtype())) fail("KVCache: expected a floating dtype, got {}", keys.dtype());
  if (options.window) frontend::positive_size("KVCache", "the window", *options.window);
  return {keys, zeros_like(keys),
          zeros(options.has_lengths ? Shape{shape[0]} : Shape(), {i64, keys.device()}),
          options.window};
}

void KVCache::visit_state(StateVisitor& visit) {
  visit.buffer("keys", keys);
  visit.buffer("values", values);
  visit.buffer("length", length);
  visit.key(window.value_or(0));
}

void KVCache::reset() {
  // A hidden value is still multiplied by 0, so an old NaN must not stay.
  keys = zeros_like(keys);
  values = zeros_like(values);
  length = zeros_like(length);
}

void KVCache::reset(const Tensor& chosen) {
  if (length.rank() != 1 || chosen.dtype() != boolean || chosen.shape() != length.shape()) {
    fail("KVCache: expected lengths of [batch] and as many booleans, got {} and {}{}",
         length.shape(), chosen.dtype(), chosen.shape());
  }
  const Tensor whole = expand_dims(chosen, {1, 2, 3});
  keys = where(whole, 0, keys);
  values = where(whole, 0, values);
  length = where(chosen, 0, length);
}

Tensor KVCache::append(const Tensor& new_keys, const Tensor& new_values, const Tensor& steps,
                       bool is_causal) {
  const Shape& room = keys.shape();
  if (room.rank() != 4 || new_keys.rank() != 4 || room[0] != new_keys.shape(0) ||
      room[1] != new_keys.shape(1) || room[3] != new_keys.shape(3) ||
      room[2].upper_bound() < new_keys.shape(2).lower_bound())
    fail("KVCache: keys of {} do not fit a cache of {}", new_keys.shape(), room);
  if (steps.is_defined() &&
      (length.rank() != 1 || steps.shape() != length.shape() || !is_integer(steps.dtype()))) {
    fail("KVCache: expected lengths of [batch] and as many integer steps, got {} and {}{}",
         length.shape(), steps.dtype(), steps.shape());
  }
  const Dim capacity = room[2];
  const Dim count = new_keys.shape(2);
  const Tensor start = reshape(length, {length.shape().elements(), 1, 1, 1});
  const Tensor offsets = expand_dims(arange(count, keys.device()), 1);
  const Tensor positions = start + offsets;
  // Within a window, the last new key must not take the place of one that the first query sees.
  const Tensor needed = window ? minimum(start, *window - 1) : start;
  Tensor places = below_capacity(needed + offsets, capacity);
  if (window) places = (places + (start - needed)) % capacity;
  const auto written = [&](const Tensor& old, const Tensor& given) {
    const Tensor narrowed = astype(given, old.dtype());
    if (length.rank() == 0)
      return frontend::put(old, reshape(places, {count}), narrowed, 2, frontend::Repeats::none);
    return put_along_axis(old, broadcast_to(places, given.shape()), narrowed, 2);
  };
  const Tensor added =
      steps.is_defined() ? clip(astype(steps, i64), 0, count) : Tensor(Operand(count));
  const KVCache next{written(keys, new_keys), written(values, new_values), length + added, window};

  // The latest position that lies in each place.
  Tensor held = arange(capacity, keys.device());
  if (window) held = start + (count - 1) - (start + (count - 1) - held) % capacity;
  Tensor visible = is_causal ? held <= positions : held < reshape(next.length, start.shape());
  if (window) visible = visible && held >= maximum(positions - (*window - 1), 0);
  *this = next;
  return visible;
}

}  // namespace sinter::nn
