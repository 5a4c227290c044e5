#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

Tensor suppressed(const Node& node) {
  const Tensor scores = with_rank(node.deciding(1), 3, 3);
  Tensor boxes =
      with_extents(node, with_rank(node.deciding(0), 3, 3), {scores.shape(0), scores.shape(2), 4});
  if (node.flag("center_point_box")) {
    const Tensor centres = narrow(boxes, 2, 0, 2);
    const Tensor halves = narrow(boxes, 2, 2, 2) / 2;
    boxes = concatenate({centres - halves, centres + halves}, 2);
  }
  const auto limit = [&](std::size_t index, const Tensor& otherwise) {
    return node.has_input(index) ? node.amount_at(index).value : otherwise;
  };
  const Amount most = node.has_input(2) ? node.amount_at(2) : amount_of(0);
  const Tensor most_used = most.known ? amount_of(min(*most.known, node.used_rows())).value
                                      : minimum(most.value, node.used_rows());
  return non_max_suppression(boxes, scores, limit(3, tensor(0.0F)),
                             {.most = most_used, .least_score = limit(4, {})});
}

/// The two neighbours of each sample on one axis, and their weights: [regions, bins, samples, 2].
std::pair<Tensor, Tensor> samples_along(const Node& node, int axis, std::int64_t bins) {
  const bool is_shifted =
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  const Dim extent = node[0].shape(2 + axis);
  const auto edge = [&](int column) {
    const Tensor given = in_full(with_rank(node[1], 2, 2))[{Slice{}, column, new_axis, new_axis}];
    return given * node.number("spatial_scale", 1) - (is_shifted ? 0.5 : 0.0);
  };
  const Tensor start = edge(1 - axis);
  const Tensor length = is_shifted ? edge(3 - axis) - start : maximum(edge(3 - axis) - start, 1);
  const Tensor bin = length.dtype() == f32 ? rounded_quotient(length, bins) : length / bins;
  const std::int64_t ratio = node.integer("sampling_ratio", 0);
  const Tensor count = ratio > 0 ? full({}, ratio, bin.dtype()) : ceil(bin);
  const Tensor bin_start = start + expand_dims(arange(bins, bin.dtype()), 1) * bin;
  Tensor sample = arange(std::max<std::int64_t>(ratio, 0), bin.dtype());
  if (ratio <= 0) {
    // Samples are then over half a pixel apart, so only this many of a bin can be in the image.
    const Dim most = 2 * extent + 6;
    const Tensor needed = minimum(max(pad(astype(flatten(count), i64), {{1, 0}}, 1)), most);
    const Tensor skipped = where(count > 1, floor((-1 - bin_start) * count / bin) - 1, 0);
    sample = maximum(skipped, 0) + astype(iota(node.size(needed, most, 2 + axis)), bin.dtype());
  }
  const Tensor at = bin_start + (sample + 0.5) * bin / maximum(count, 1);
  const Tensor inside = clip(at, 0, extent - 1);
  const Tensor low = floor(inside);
  const Tensor share = where(at >= -1 && at <= extent && sample < count, 1, 0) /
                       (node.string("mode") == "max" ? ones_like(count) : maximum(count, 1));
  return {astype(stack({low, minimum(low + 1, extent - 1)}, -1), i64),
          stack({(1 - inside + low) * share, (inside - low) * share}, -1)};
}

Tensor aligned_regions(const Node& node) {
  const Tensor x = with_rank(node[0], 4, 4);
  const auto [rows, row_weights] = samples_along(node, 0, node.integer("output_height", 1));
  const auto [columns, column_weights] = samples_along(node, 1, node.integer("output_width", 1));
  // [regions, height, samples, 2, width, samples, 2, channels]
  const auto down = [](const Tensor& y) { return expand_dims(y, {4, 5, 6}); };
  const auto across = [](const Tensor& y) { return expand_dims(y, {1, 2, 3}); };
  const Tensor corners = moveaxis(
      x, 1,
      3)[{along_axis(vector_at(node, 2, node[1].shape(0)), 0, 7), down(rows), across(columns)}];
  const Tensor weighted = corners * expand_dims(down(row_weights) * across(column_weights), -1);
  const bool takes_greatest = node.choice<bool>("mode", {{"avg", false}, {"max", true}});
  if (takes_greatest && node.integer("sampling_ratio", 0) <= 0)
    fail("the mode max needs a sampling_ratio");
  return astype(
      moveaxis(takes_greatest ? max(weighted, {2, 3, 5, 6}) : sum(weighted, {2, 3, 5, 6}), 3, 1),
      x.dtype());
}

Tensor region_maxima(const Node& node) {
  const Tensor x = with_rank(node[0], 4, 4);
  const Tensor regions = astype(with_rank(node[1], 2, 2), f32);
  const Integers bins = node.integers("pooled_shape");
  expect_count(bins.size(), 2, "pooled extents");
  const Tensor scaled = regions * node.number("spatial_scale", 1);
  const Tensor corners = trunc(scaled + copysign(0.5, scaled));
  // Which pixels each bin has along an axis, as [regions, bins, pixels].
  const auto members = [&](int column, std::int64_t count, const Dim& pixels) {
    const auto corner = [&](int which) { return expand_dims(narrow(corners, 1, which, 1), 2); };
    const Tensor size =
        rounded_quotient(maximum(corner(column + 2) - corner(column) + 1, 1), count);
    const Tensor bin = expand_dims(arange(count, f32), 1);
    const Tensor at = astype(iota(pixels), f32) - corner(column);
    return at >= floor(bin * size) && at < ceil((bin + 1) * size);
  };
  const Tensor rows = expand_dims(members(2, bins[0], x.shape(2)), 1);
  const Tensor columns = expand_dims(members(1, bins[1], x.shape(3)), 1);
  const Tensor images = take(x, astype(flatten(narrow(regions, 1, 0, 1)), i64), 0);
  const Tensor strips = max(where(expand_dims(rows, 4), expand_dims(images, 2), -infinity), 3);
  const Tensor maxima = max(where(expand_dims(columns, 2), expand_dims(strips, 3), -infinity), 4);
  return where(any(rows, 3, keep_dims) && expand_dims(any(columns, 3), 2), maxima, 0);
}

}  // namespace

Operators detection_operators() {
  return {
      {"MaxRoiPool", region_maxima, "pooled_shape spatial_scale"},
      {"NonMaxSuppression", suppressed, "center_point_box"},
      {"RoiAlign", aligned_regions,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale"},
  };
}

}  // namespace sinter::onnx
