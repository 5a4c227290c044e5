#include "frontend/ops/linalg/portable/reflections.h"

#include <sinter/linalg.h>

#include "frontend/ops/support/promotion.h"

namespace sinter::frontend::dense::portable {

Reflection reflection_of(const Tensor& line, const Tensor& place) {
  const Tensor places = numbers_along(line, place_axis);
  const Tensor own = as_dtype(place, i32);
  const Tensor top = entry(line, place_axis, place);
  const Tensor below = where(places > own, line, 0);
  const Tensor rest = linalg::vector_norm(below, place_axis, keep_dims);
  const Tensor length = hypot(top, rest);
  const Tensor image = where(top < 0, length, -length);
  const Tensor gap = where(rest == 0, 1, top - image);
  return {where(places == own, 1, below / gap), where(rest == 0, 0, -gap / image)};
}

Tensor reflected(const Tensor& panel, const Reflection& reflection) {
  const auto& [direction, strength] = reflection;
  return panel - direction * (strength * sum(direction * panel, place_axis, keep_dims));
}

BlockReflection joined_reflections(const Reflection& collected) {
  const Tensor directions = joined_panels(squeeze(collected.first, -1));
  const Tensor strengths = joined_panels(squeeze(collected.second, -1));
  const Tensor overlaps = matmul(directions, turned(directions)) * turned(strengths);
  return {directions, portable::substitute(turned(overlaps), diag_embed(squeeze(strengths, -1)),
                                           {.unit_diagonal = true})};
}

Tensor block_reflected(const Tensor& rows, const Tensor& directions, const Tensor& weights) {
  return rows - matmul(matmul(matmul(rows, turned(directions)), turned(weights)), directions);
}

}  // namespace sinter::frontend::dense::portable
