#include <algorithm>
#include <cmath>

#include "frontend/onnx/operators/support.h"
#include "frontend/ops/nn/resizing.h"
#include "graph/types/symbolic.h"

// Extents are worked out in f32, as in ONNX Runtime. A model's scale is an f32 that stands for a
// number such as 0.2, and only that rounding gives what its author meant.

namespace sinter::onnx {
namespace {

/// How one axis is resized.
struct Resizing {
  int axis = 0;
  Dim from;
  Dim to;
  /// Absent if it is the ratio of symbolic extents, or `computed_scale`.
  std::optional<float> scale = std::nullopt;
  Tensor computed_scale = {};
};

std::int64_t truncated(double extent) {
  if (!(std::abs(extent) < 0x1p62)) fail("its scales or sizes give the extent {}", extent);
  return static_cast<std::int64_t>(extent);
}

/// The floor of the f32 product: that of the exact one, plus half of its last place.
Dim rounded_product(const Node& node, const Dim& extent, float scale) {
  constexpr int digits = std::numeric_limits<float>::digits;
  // Up to here, f32 holds the extent and every whole number that the product may round to.
  const std::int64_t most = truncated(std::ldexp(1, digits - 1) / std::max(scale, 1.0F));
  int exponent = 0;
  const std::int64_t numerator = truncated(std::ldexp(std::frexp(scale, &exponent), digits));
  if (exponent > digits || exponent < -digits)
    fail("cannot scale the symbolic extent {} by {}; fix that dimension", extent, scale);
  node.assume({min(most - extent, 0), text("takes {} to be at most {}", extent, most)});
  Dim half_place = 0;
  for (int doublings = 0;; ++doublings) {
    const Dim reached_at = ir::ceil_divide(std::int64_t{1} << (digits + doublings), numerator);
    if (reached_at > std::min(most, extent.upper_bound())) break;
    half_place =
        half_place + min(extent / reached_at, 1) * (std::int64_t{1} << std::max(doublings - 1, 0));
  }
  return (extent * numerator + half_place) / (std::int64_t{1} << (digits - exponent));
}

Dim extent_at_scale(const Node& node, const Dim& extent, float scale) {
  if (const std::optional<Fraction> exact = to_fraction(ir::Scalar::of(scale)))
    return extent * exact->numerator / exact->denominator;
  if (extent.is_constant()) return truncated(static_cast<float>(extent.value()) * scale);
  return rounded_product(node, extent, scale);
}

Resizing at_scale(const Node& node, int axis, double given) {
  if (!(given > 0 && given < 1e9)) fail("expected a scale above 0 and below 1e9, got {}", given);
  const Dim from = node[0].shape(axis);
  const auto scale = static_cast<float>(given);
  return {axis, from, extent_at_scale(node, from, scale), scale};
}

/// `added` is 0.5 to round the extent, and 0 to truncate it.
Resizing at_computed_scale(const Node& node, int axis, const Tensor& scale, double added,
                           const Dim& most = Dim::unbounded) {
  const Dim from = node[0].shape(axis);
  const Tensor extent = astype(astype(scale * full({}, from, f32), f64) + added, i64);
  return {axis, from, node.size(extent, most, axis), std::nullopt, scale};
}

std::vector<Resizing> by_scales(const Node& node, const std::vector<int>& axes) {
  Amounts scales;
  if (node.has("scales")) {
    for (const float each : node.attribute("scales").numbers)
      scales.push_back({.value = {}, .number = each});
  } else {
    scales = node.amounts_at(node.opset() < 11 ? 1 : 2);
  }
  expect_count(scales.size(), axes.size(), "scales");
  std::vector<Resizing> result;
  for (const Amount& each : scales) {
    const int axis = axes[result.size()];
    // One that is not above 0 gives a size that is refused.
    result.push_back(
        each.number
            ? at_scale(node, axis, *each.number)
            : at_computed_scale(node, axis,
                                where(each.value > 0, astype(each.value, f32), -infinity), 0));
  }
  return result;
}

/// All axes at the least or the greatest of their scales.
std::vector<Resizing> at_one_scale(const Node& node, std::vector<Resizing> axes, bool is_least) {
  if (std::ranges::all_of(axes, [](const Resizing& each) { return each.scale.has_value(); })) {
    std::optional<float> common;
    for (const Resizing& each : axes) {
      if (!common || (is_least ? each.scale < common : each.scale > common)) common = each.scale;
    }
    for (Resizing& each : axes) {
      each.scale = common;
      each.to = truncated(std::round(*common * static_cast<float>(each.from.value())));
    }
    return axes;
  }
  Tensors scales;
  for (const Resizing& each : axes) {
    const Tensor from = full({}, each.from, f32);
    scales.push_back(where(from == 0, 1, rounded_quotient(full({}, each.to, f32), from)));
  }
  const Tensor common = is_least ? min(stack(scales)) : max(stack(scales));
  for (Resizing& each : axes)
    each = at_computed_scale(node, each.axis, common, 0.5, is_least ? each.to : Dim::unbounded);
  return axes;
}

std::vector<Resizing> by_sizes(const Node& node, const std::vector<int>& axes) {
  const std::vector<Dim> sizes = node.dims_at(3);
  expect_count(sizes.size(), axes.size(), "sizes");
  std::vector<Resizing> result;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Resizing& each = result.emplace_back(Resizing{axes[i], node[0].shape(axes[i]), sizes[i]});
    if (!(each.from.is_constant() && each.to.is_constant())) continue;
    each.scale = each.from == 0
                     ? 1
                     : static_cast<float>(each.to.value()) / static_cast<float>(each.from.value());
  }
  const auto policy = node.choice<int>("keep_aspect_ratio_policy",
                                       {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  return policy == 0 ? result : at_one_scale(node, result, policy < 0);
}

std::vector<Resizing> resizings_of(const Node& node) {
  const std::vector<int> axes = listed_axes(node, node[0].rank());
  return node.has_input(3) && node[3].shape().elements() != 0 ? by_sizes(node, axes)
                                                              : by_scales(node, axes);
}

ir::ResizeParameters::Coordinates coordinates_of(const Node& node) {
  using Coordinates = ir::ResizeParameters::Coordinates;
  const std::string given = node.string("coordinate_transformation_mode",
                                        node.opset() < 11 ? "asymmetric" : "half_pixel");
  const auto names = names_of(Coordinates());
  const auto* found = std::ranges::find(names, given);
  if (found == names.end())
    fail("the coordinate_transformation_mode \"{}\" is not supported", given);
  return static_cast<Coordinates>(found - names.begin());
}

ir::ResizeParameters::Rounding rounding_of(const Node& node) {
  using Rounding = ir::ResizeParameters::Rounding;
  if (node.opset() < 11) return Rounding::ceil_if_shrinking;
  return node.choice<Rounding>("nearest_mode",
                               {{"round_prefer_floor", Rounding::round_prefer_floor},
                                {"round_prefer_ceil", Rounding::round_prefer_ceil},
                                {"floor", Rounding::floor},
                                {"ceil", Rounding::ceil}});
}

Tensor resized(const Node& node) {
  using How = ir::ResizeParameters;
  using enum How::Mode;
  How how{.mode = node.choice<How::Mode>(
              "mode",
              {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}}),
          .coordinates = coordinates_of(node),
          .arithmetic = How::Arithmetic::onnx_runtime,
          .antialias = node.flag("antialias"),
          .exclude_outside = node.flag("exclude_outside")};
  if (how.mode == nearest) how.rounding = rounding_of(node);
  if (how.mode == cubic) how.cubic_coefficient = node.number("cubic_coeff_a", -0.75);
  Tensors computed_scales;
  for (const Resizing& each : resizings_of(node)) {
    how.axes.push_back(each.axis);
    how.extents.push_back(each.to);
    how.scales.push_back(each.scale.value_or(0));
    computed_scales.push_back(each.computed_scale);
  }
  if (how.coordinates != How::Coordinates::tf_crop_and_resize)
    return frontend::resize(node[0], how, {}, computed_scales);
  how.extrapolation_value = node.number("extrapolation_value", 0);
  return frontend::resize(node[0], how, node[1], computed_scales);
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
  return frontend::grid_sampled(node[0], with_extents(node, node[1], {node[0].shape(0)}),
                                {mode, padding, node.flag("align_corners")},
                                frontend::NearestRounding::before_mirroring);
}

Tensor affine(const Node& node) {
  const Shape size = node.dims_at(1);
  if (size.empty()) fail("expected a size of [batch, channels, extents...], got {}", size);
  return affine_grid(with_extents(node, node[0], {size[0]}), size, {node.flag("align_corners")});
}

}  // namespace

Operators resampling_operators() {
  return {
      {"AffineGrid", affine, "align_corners"},
      {"GridSample", sampled, "align_corners mode padding_mode"},
      {"Resize", resized,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
      {"Upsample", resized, "mode scales"},
  };
}

}  // namespace sinter::onnx
