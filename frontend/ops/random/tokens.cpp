#include <sinter/ops.h>

#include <cmath>
#include <limits>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter::random {

Tensor sample(const Operand& logits, const Sampling& sampling, const Options& options) {
  const frontend::OpCall call("sample", logits);
  const auto [temperature, top_k, top_p, min_p] = sampling;
  if (logits.rank() == 0 || !is_floating(logits.dtype()))
    frontend::refuse("expected floats of [..., classes], got {}", frontend::type_of(logits));
  if (!std::isfinite(temperature) || temperature < 0 || top_k < 0 || !(top_p > 0 && top_p <= 1) ||
      !(min_p >= 0 && min_p <= 1)) {
    frontend::refuse(
        "expected a temperature and a top_k of 0 or more, a top_p in (0, 1] and a min_p in [0, 1], "
        "got {}, {}, {} and {}",
        temperature, top_k, top_p, min_p);
  }
  const DType dtype = options.dtype.value_or(i64);
  if (temperature == 0) return astype(argmax(logits, -1), dtype);
  constexpr double never = -std::numeric_limits<double>::infinity();
  Tensor scores = frontend::widened(logits) / temperature;
  Tensor classes;
  if (top_k > 0 || top_p < 1)
    std::tie(scores, classes) =
        topk(scores, top_k > 0 ? min(top_k, scores.shape(-1)) : scores.shape(-1));
  if (top_p < 1) {
    const Tensor chances = softmax(scores);
    scores = where(cumsum(chances, -1) - chances >= top_p, never, scores);
  }
  if (min_p > 0)
    scores = where(scores < max(scores, -1, keep_dims) + std::log(min_p), never, scores);
  const Tensor place = categorical(scores, {options.key, i64, options.device});
  if (!classes.is_defined()) return astype(place, dtype);
  return astype(squeeze(take_along_axis(classes, expand_dims(place, -1), -1), -1), dtype);
}

Tensor penalize(const Operand& logits, const Operand& counts, const Penalties& penalties) {
  const frontend::OpCall call("penalize", logits);
  if (!is_floating(logits.dtype()) || !(penalties.repetition > 0)) {
    frontend::refuse("expected floats and a repetition above 0, got {} and {}",
                     frontend::type_of(logits), penalties.repetition);
  }
  const Tensor wide = frontend::widened(logits);
  const Tensor lowered = where(wide > 0, wide / penalties.repetition, wide * penalties.repetition) -
                         penalties.presence - astype(counts, wide.dtype()) * penalties.frequency;
  return astype(where(counts > 0, lowered, wide), logits.dtype());
}

}  // namespace sinter::random
