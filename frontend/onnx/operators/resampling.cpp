#include <cmath>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// How one axis is resized. Positions are worked out in f64, so that ties fall as they should.
struct Resizing {
  int axis = 0;
  Dim from;
  Dim to;
  /// Absent if it is the ratio of symbolic extents.
  std::optional<double> scale = std::nullopt;
  /// The region of interest, from 0 to 1.
  Tensor start = tensor(0.0);
  Tensor end = tensor(1.0);
};

std::string transformation_of(const Node& node) {
  return node.string("coordinate_transformation_mode",
                     node.opset() < 11 ? "asymmetric" : "half_pixel");
}

std::int64_t truncated(double extent) {
  if (!(std::abs(extent) < 0x1p62)) fail("its scales or sizes give the extent {}", extent);
  return static_cast<std::int64_t>(extent);
}

std::vector<Resizing> by_scales(const Tensor& x, const std::vector<int>& axes,
                                const std::vector<double>& scales) {
  expect_count(scales.size(), axes.size(), "scales");
  std::vector<Resizing> result;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0 && scales[i] < 1e9))
      fail("expected a scale above 0 and below 1e9, got {}", scales[i]);
    const Dim from = x.shape(axes[i]);
    const std::optional<Fraction> exact = to_fraction(ir::Scalar::of(scales[i]));
    if (!from.is_constant() && !exact)
      fail("cannot scale the symbolic extent {} by {}; fix that dimension", from, scales[i]);
    const Dim to = exact ? from * exact->numerator / exact->denominator
                         : Dim(truncated(static_cast<double>(from.value()) * scales[i]));
    result.push_back({axes[i], from, to, scales[i]});
  }
  return result;
}

std::vector<Resizing> by_sizes(const Node& node, const std::vector<int>& axes) {
  const std::vector<Dim> sizes = node.dims_at(3);
  expect_count(sizes.size(), axes.size(), "sizes");
  std::vector<Resizing> result;
  const auto policy = node.choice<int>("keep_aspect_ratio_policy",
                                       {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  double common = -policy * infinity;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Resizing& each = result.emplace_back(Resizing{axes[i], node[0].shape(axes[i]), sizes[i]});
    if (policy == 0 && !(each.from.is_constant() && each.to.is_constant())) continue;
    each.scale = static_cast<double>(each.to.value()) / static_cast<double>(each.from.value());
    common = policy < 0 ? std::min(common, *each.scale) : std::max(common, *each.scale);
  }
  for (std::size_t i = 0; i < result.size() && policy != 0; ++i) {
    result[i].scale = common;
    result[i].to = truncated(std::round(common * static_cast<double>(result[i].from.value())));
  }
  return result;
}

std::vector<Resizing> resizings_of(const Node& node) {
  const Tensor& x = node[0];
  const std::vector<int> axes = listed_axes(node, x.rank());
  if (node.has("scales")) {
    const std::vector<float>& scales = node.attribute("scales").numbers;
    return by_scales(x, axes, {scales.begin(), scales.end()});
  }
  std::vector<Resizing> result =
      node.has_input(3) && node[3].shape().elements() != 0
          ? by_sizes(node, axes)
          : by_scales(x, axes, node.numbers_at(node.opset() < 11 ? 1 : 2));
  for (std::size_t i = 0; i < result.size() && transformation_of(node) == "tf_crop_and_resize";
       ++i) {
    result[i].start = astype(node[1][i], f64);
    result[i].end = astype(node[1][result.size() + i], f64);
  }
  return result;
}

/// Where in the input each element of the result lies.
Tensor positions_of(const Node& node, const Resizing& resizing) {
  const Tensor at = arange(resizing.to, f64);
  const Tensor from = full({}, resizing.from, f64);
  const Tensor to = full({}, resizing.to, f64);
  const Tensor scale = resizing.scale ? tensor(*resizing.scale) : to / from;
  Tensor centres = (at + 0.5) / scale - 0.5;
  const std::string mode = transformation_of(node);
  if (mode == "half_pixel") return centres;
  if (mode == "pytorch_half_pixel") return where(to > 1, centres, 0);
  if (mode == "half_pixel_symmetric") return centres + (from - to / scale) / 2;
  if (mode == "asymmetric") return at / scale;
  if (mode == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
  const Tensor last = (follows_corrections(node) ? to : from * scale) - 1;
  if (mode == "align_corners") return where(to > 1, at * (from - 1) / last, 0);
  if (mode != "tf_crop_and_resize")
    fail("the coordinate_transformation_mode \"{}\" is not supported", mode);
  const Tensor span = (resizing.end - resizing.start) * (from - 1);
  return resizing.start * (from - 1) + where(to > 1, at * span / (from * scale - 1), span / 2);
}

Tensor nearest_to(const Node& node, const Tensor& position, const Resizing& resizing) {
  if (node.opset() < 11) return resizing.scale < 1 ? ceil(position) : floor(position);
  return node.choice<Tensor>("nearest_mode", {{"round_prefer_floor", ceil(position - 0.5)},
                                              {"round_prefer_ceil", floor(position + 0.5)},
                                              {"floor", floor(position)},
                                              {"ceil", ceil(position)}});
}

/// Keys' cubic filter.
Tensor cubic(const Tensor& d, double a) {
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               where(d < 2, ((d - 5) * d + 8) * d * a - 4 * a, 0));
}

Tensor resized_along(const Node& node, const Tensor& x, const Resizing& resizing,
                     const Tensor& position) {
  const int axis = resizing.axis;
  const auto read = [&](const Tensor& at) {
    return take(x, clip(astype(at, i64), 0, resizing.from - 1), axis);
  };
  const auto radius =
      node.choice<int>("mode", {{"nearest", 0}, {"linear", 1}, {"bilinear", 1}, {"cubic", 2}});
  if (radius == 0) return read(nearest_to(node, position, resizing));

  const bool antialiases = node.flag("antialias");
  if (antialiases && !resizing.scale)
    fail("antialiasing needs constant extents; fix {}", resizing.from);
  const double narrowing =
      antialiases && *resizing.scale > 0 ? std::min(*resizing.scale, 1.0) : 1.0;
  const std::int64_t reach = truncated(std::ceil(radius / narrowing));
  const Tensor taps = expand_dims(floor(position), 1) + arange(1 - reach, reach + 1, 1, f64);
  const Tensor distance = abs(taps - expand_dims(position, 1)) * narrowing;
  Tensor weights =
      radius == 1 ? maximum(1 - distance, 0) : cubic(distance, node.number("cubic_coeff_a", -0.75));
  if (node.flag("exclude_outside")) weights = where(taps >= 0 && taps < resizing.from, weights, 0);
  if (antialiases || node.flag("exclude_outside")) weights = weights / sum(weights, 1, keep_dims);
  const Shape placed = joined(weights.shape(), Integers(x.rank() - axis - 1, 1));
  return sum(read(taps) * reshape(astype(weights, x.dtype() == f64 ? f64 : f32), placed), axis + 1);
}

Tensor resized(const Node& node) {
  const bool crops = transformation_of(node) == "tf_crop_and_resize";
  Tensor x = node[0];
  Tensor is_outside = tensor(false);
  for (const Resizing& each : resizings_of(node)) {
    if (!crops && each.from == each.to && each.scale.value_or(1) == 1) continue;
    const Tensor position = positions_of(node, each);
    x = resized_along(node, x, each, position);
    is_outside =
        is_outside || along_axis(position < 0 || position > each.from - 1, each.axis, x.rank());
  }
  if (crops) x = where(is_outside, node.number("extrapolation_value", 0), x);
  return astype(is_floating(node[0].dtype()) || !is_floating(x.dtype()) ? x : round(x),
                node[0].dtype());
}

Tensor sampled(const Node& node) {
  using enum Interpolation;
  const auto mode = node.choice<Interpolation>("mode", {{"linear", linear},
                                                        {"bilinear", linear},
                                                        {"nearest", nearest},
                                                        {"cubic", cubic},
                                                        {"bicubic", cubic}});
  const auto padding =
      node.choice<GridPadding>("padding_mode", {{"zeros", GridPadding::zeros},
                                                {"border", GridPadding::border},
                                                {"reflection", GridPadding::reflection}});
  return grid_sample(node[0], node[1], {mode, padding, node.flag("align_corners")});
}

}  // namespace

Operators resampling_operators() {
  return {
      {"AffineGrid",
       +[](const Node& n) { return affine_grid(n[0], n.dims_at(1), {n.flag("align_corners")}); },
       "align_corners"},
      {"GridSample", sampled, "align_corners mode padding_mode"},
      {"Resize", resized,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
      {"Upsample", resized, "mode scales"},
  };
}

}  // namespace sinter::onnx
