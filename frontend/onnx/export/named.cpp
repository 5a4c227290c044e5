#include <algorithm>
#include <cmath>

#include "frontend/onnx/export/translate.h"
#include "graph/types/symbolic.h"

// Named operations as ONNX's own operators. Each function gives nothing for a form that the
// operator lacks, and the operation's body is then written.

namespace sinter::onnx::exporting {
namespace {

using Named = std::optional<Wire>;
constexpr double endless = std::numeric_limits<double>::infinity();

/// An operand, in the dtype that the layer computes in.
Wire operand(const Step& step, std::size_t index) {
  return step[index].as(layer_dtype(step.node.type.dtype));
}

/// `shape` as [batch, channels, extents...], with `axes` extents.
Shape as_images(const Shape& shape, int axes) {
  const int first = shape.rank() - axes;
  Shape images{1, first > 0 ? shape[first - 1] : 1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis < first - 1) images[0] = images[0] * shape[axis];
    if (axis >= first) images.push_back(shape[axis]);
  }
  return images;
}

Wire images_of(const Step& step, int axes) {
  const Shape& shape = step.shape(0);
  return shape.rank() == axes + 2 ? operand(step, 0)
                                  : operand(step, 0).reshaped(as_images(shape, axes));
}

Wire from_images(const Step& step, const Wire& result, int axes) {
  return step.shape(0).rank() == axes + 2 ? result : result.reshaped(step.node.type.shape);
}

/// ONNX's attribute, if each width is a constant from 0 up, and with `is_pool` less than the
/// window.
std::optional<Integers> pads_of(const ir::Windows& windows, bool is_pool) {
  Integers pads;
  for (const std::vector<Dim>* side : {&windows.before, &windows.after}) {
    for (int axis = 0; axis < windows.axes(); ++axis) {
      const Dim& width = (*side)[axis];
      if (!width.is_constant() || width < 0 || (is_pool && width >= windows.sizes[axis]))
        return std::nullopt;
      pads.push_back(width.value());
    }
  }
  return pads;
}

Settings settings_of(const ir::Windows& windows, const Integers& pads, const Settings& more) {
  Settings settings{{"kernel_shape", windows.sizes},
                    {"strides", windows.strides},
                    {"dilations", windows.dilations},
                    {"pads", pads}};
  settings.insert(settings.end(), more.begin(), more.end());
  return settings;
}

/// The operator `type`, after a Pad with `fill` if its attribute cannot say the padding.
Wire swept(const Step& step, const std::string& type, const ir::Windows& windows, double fill,
           const Wires& others, const Settings& more) {
  Wire x = images_of(step, windows.axes());
  const std::optional<Integers> pads = pads_of(windows, type == "MaxPool");
  if (!pads) {
    Shape before = windows.before;
    Shape after = windows.after;
    for (Shape* side : {&before, &before, &after, &after}) side->insert(0, 0);
    x = padded(x, before, after, x.like(fill));
  }
  const Settings settings =
      settings_of(windows, pads.value_or(Integers(2 * windows.sizes.size())), more);
  return from_images(step, x.apply(type, others, settings), windows.axes());
}

Named named(const Step& step, const ir::ConvolutionParameters& how) {
  using Part = ir::ConvolutionParameters::Part;
  if (how.part == Part::weight_gradient || how.windows.axes() == 0) return std::nullopt;
  Wires others{operand(step, 1)};
  if (step.operands.size() > 2) others.push_back(operand(step, 2));
  if (how.part == Part::forward)
    return swept(step, "Conv", how.windows, 0, others, {{"group", how.groups}});

  // The end of the result is cut, or lengthened by less than a stride.
  ir::Windows cut = how.windows;
  Integers added;
  const Shape given = as_images(step.shape(0), cut.axes());
  for (int axis = 0; axis < cut.axes(); ++axis) {
    const Dim reached =
        (given[2 + axis] - 1) * cut.strides[axis] + (cut.sizes[axis] - 1) * cut.dilations[axis] + 1;
    const Dim spare = reached - cut.before[axis] - how.extents[axis];
    if (!spare.is_constant() || -spare >= cut.strides[axis]) return std::nullopt;
    cut.after[axis] = max(spare, 0);
    added.push_back(max(-spare, 0).value());
  }
  const std::optional<Integers> pads = pads_of(cut, /*is_pool=*/false);
  if (!pads) return std::nullopt;
  const Settings settings =
      settings_of(cut, *pads, {{"group", how.groups}, {"output_padding", added}});
  return from_images(step, images_of(step, cut.axes()).apply("ConvTranspose", others, settings),
                     cut.axes());
}

Named named(const Step& step, const ir::PoolingParameters& how) {
  using Mode = ir::PoolingParameters::Mode;
  if (how.mode == Mode::lp || how.result != 0) return std::nullopt;
  const int axes = how.windows.axes();
  if (axes == 0) {
    const int pooled =
        how.extents.empty() ? step.shape(0).rank() - 2 : static_cast<int>(how.extents.size());
    if (pooled < 1 || Shape(how.extents).elements() != 1) return std::nullopt;
    const char* type = how.mode == Mode::max ? "GlobalMaxPool" : "GlobalAveragePool";
    return from_images(step, images_of(step, pooled).apply(type), pooled);
  }
  if (axes > 3) return std::nullopt;
  if (how.mode == Mode::max) return swept(step, "MaxPool", how.windows, -endless, {}, {});
  if (how.divisor != 0 || !pads_of(how.windows, /*is_pool=*/true)) return std::nullopt;
  return swept(
      step, "AveragePool", how.windows, 0, {},
      {{"ceil_mode", how.ceil_mode ? 1 : 0}, {"count_include_pad", how.count_include_pad ? 1 : 0}});
}

Named named(const Step& step, const ir::ResizeParameters& how) {
  using How = ir::ResizeParameters;
  const Shape& from = step.shape(0);
  const bool is_onnx = how.arithmetic == How::Arithmetic::onnx_runtime;
  // ONNX Runtime filters only images, and these two coordinates are no longer ONNX's or take more.
  const bool is_image = how.mode == How::Mode::cubic ? from.rank() == 4 : from.rank() <= 5;
  if (!is_image || how.antialias || how.mode == How::Mode::lanczos ||
      how.rounding == How::Rounding::ceil_if_shrinking ||
      how.coordinates == How::Coordinates::tf_crop_and_resize ||
      how.coordinates == How::Coordinates::tf_half_pixel_for_nn)
    return std::nullopt;
  std::vector<float> scales(from.size(), 1);
  bool has_scales = is_onnx;
  bool has_ratios = true;
  for (std::size_t i = 0; i < how.axes.size(); ++i) {
    const Dim& extent = from[how.axes[i]];
    if (how.axes[i] < 2 && how.extents[i] != extent) return std::nullopt;
    const bool is_multiple = ir::exact_quotient(how.extents[i], extent).has_value() &&
                             how.scales[i] == std::floor(how.scales[i]);
    // PyTorch's positions round otherwise, which picks other neighbours.
    if (!is_onnx && how.mode == How::Mode::nearest && !is_multiple) return std::nullopt;
    scales[how.axes[i]] = static_cast<float>(how.scales[i]);
    has_scales = has_scales && how.scales[i] != 0 &&
                 (!extent.is_constant() ||
                  std::floor(static_cast<float>(extent.value()) * scales[how.axes[i]]) ==
                      static_cast<float>(how.extents[i].upper_bound()));
    has_ratios = has_ratios && (how.scales[i] == 0 || is_multiple);
  }
  if (!has_scales && !has_ratios) return std::nullopt;
  const Wires amounts = has_ratios ? Wires{{}, {}, step.out.sizes(step.node.type.shape)}
                                   : Wires{{}, step.out.floats(scales)};
  return operand(step, 0).apply(
      "Resize", amounts,
      {{"mode", std::string(ir::to_string(how.mode))},
       {"coordinate_transformation_mode", std::string(ir::to_string(how.coordinates))},
       {"nearest_mode", std::string(ir::to_string(how.rounding))},
       {"cubic_coeff_a", static_cast<float>(how.cubic_coefficient)},
       {"exclude_outside", how.exclude_outside && how.mode == How::Mode::cubic ? 1 : 0}});
}

Named named(const Step& step, const ir::NormParameters& how) {
  using Mode = ir::NormParameters::Mode;
  if (how.mode == Mode::batch_training) return std::nullopt;
  const Shape& shape = step.shape(0);
  const bool is_over_rows = how.mode == Mode::layer || how.mode == Mode::rms;
  const int first = shape.rank() - static_cast<int>(how.axes.size());
  if (is_over_rows ? how.axes.empty() || how.axes[0] != first
                   : shape.rank() < 3 && how.mode != Mode::batch)
    return std::nullopt;
  const Shape each =
      is_over_rows ? std::vector(shape.begin() + first, shape.end()) : Shape{shape[1]};
  const Wire x = operand(step, 0);
  std::size_t next = how.mode == Mode::batch ? 3 : 1;
  for (std::size_t i = next; i < step.operands.size(); ++i) {
    if (step.shape(i) != each) return std::nullopt;
  }
  const Wire weight = how.has_weight ? operand(step, next++) : x.like(1).expanded(each);
  const Wire bias = how.has_bias ? operand(step, next) : x.like(0).expanded(each);
  const Setting epsilon{"epsilon", static_cast<float>(how.epsilon)};
  switch (how.mode) {
    case Mode::layer:
      return x.apply("LayerNormalization", {weight, bias}, {epsilon, {"axis", first}});
    case Mode::rms: return x.apply("RMSNormalization", {weight}, {epsilon, {"axis", first}});
    case Mode::group:
      return x.apply("GroupNormalization", {weight, bias}, {epsilon, {"num_groups", how.groups}});
    case Mode::instance: return x.apply("InstanceNormalization", {weight, bias}, {epsilon});
    default:
      return x.apply("BatchNormalization", {weight, bias, operand(step, 1), operand(step, 2)},
                     {epsilon});
  }
}

Named named(const Step& step, const ir::SoftmaxParameters& how) {
  if (how.axes.size() != 1) return std::nullopt;
  return operand(step, 0).apply(how.is_log ? "LogSoftmax" : "Softmax", {}, {{"axis", how.axes[0]}});
}

Named named(const Step& step, const ir::GeluParameters& how) {
  const bool is_exact = how.form == ir::GeluParameters::Form::erf;
  return operand(step, 0).apply("Gelu", {}, {{"approximate", is_exact ? "none" : "tanh"}});
}

/// What is added to the scores, in f32: the bias, and minus infinity for each key that is hidden.
Wire attention_bias(const Step& step, const ir::AttentionParameters& how,
                    const ir::AttentionSizes& sizes) {
  using Role = ir::AttentionParameters::Role;
  Emitter& out = step.out;
  const std::vector<Role> roles = how.roles();
  const auto given = [&](Role role) {
    return step.operands[std::ranges::find(roles, role) - roles.begin()].wire;
  };
  Wire bias = how.has_bias ? given(Role::bias).as(f32) : out.constant(ir::Scalar::of(0.0F));
  if (how.has_mask) bias = bias.unless(~given(Role::mask), -endless);
  const Wire ahead = out.iota(sizes.keys) - out.iota(sizes.queries).reshaped({sizes.queries, 1});
  if (how.is_causal) bias = bias.unless(out.size(how.causal_offset) < ahead, -endless);
  if (how.has_window) bias = bias.unless(ahead < out.size(how.window_offset), -endless);
  return bias.expanded({1, 1, sizes.queries, sizes.keys});
}

Named named(const Step& step, const ir::AttentionParameters& how) {
  using How = ir::AttentionParameters;
  if (how.part != How::Part::output || how.has_dropout ||
      how.blind == How::Blind::zeros_for_any_nan)
    return std::nullopt;
  const ir::AttentionSizes sizes(step.shape(0), step.shape(1), step.shape(2));
  const bool has_bias =
      how.has_bias || how.has_mask || how.has_window || (how.is_causal && how.causal_offset != 0);
  // Runtimes disagree on whether a cap comes before a mask.
  if (how.has_cap && (has_bias || how.is_causal)) return std::nullopt;
  const double cap = how.has_cap ? step.constant(4).value_or(0) : 1;
  const double scale = step.constant(3).value_or(0) * cap;
  const bool hides = !how.has_mask || step.constant(step.operands.size() - 1) == -endless;
  if (!(scale > 0 && cap > 0) || !hides || (has_bias && sizes.leading.rank() > 2))
    return std::nullopt;

  const auto heads = [&](std::size_t index) {
    // In f16, runtimes would round the scores.
    const Wire x = step[index].as(f32);
    return sizes.leading.rank() == 2 ? x : x.reshaped(as_images(step.shape(index), 2));
  };
  Settings settings{{"scale", static_cast<float>(scale)}};
  if (how.has_cap) settings.push_back({"softcap", static_cast<float>(cap)});
  if (!has_bias) {
    settings.push_back({"is_causal", how.is_causal ? 1 : 0});
    return from_images(step, heads(0).apply("Attention", {heads(1), heads(2)}, settings), 2);
  }
  const Wire bias = attention_bias(step, how, sizes);
  const Wire is_blind = bias.apply("ReduceMax", {step.out.integers({3})}).equals(-endless);
  const Wire result = heads(0).apply("Attention", {heads(1), heads(2), bias}, settings);
  return from_images(step, result.unless(is_blind, how.blind == How::Blind::nan ? NAN : 0), 2);
}

Wire selection(const Step& step, const ir::SortParameters& how, const Dim& count) {
  return sorted(step[0], how.axis, {how.descending, how.result == 1, count}, step.shape(0));
}

}  // namespace

std::optional<Wire> translate_named(const Step& step) {
  const ir::Attributes& attributes = step.node.attributes;
  if (const auto* top = ir::parameters_if<ir::TopParameters>(attributes))
    return selection(step, *top, top->count);
  if (const auto* sort = ir::parameters_if<ir::SortParameters>(attributes))
    return selection(step, *sort, step.shape(0)[sort->axis]);
  // Runtimes have their layers for these dtypes alone.
  const DType dtype = step.node.type.dtype;
  if (working_dtype(dtype) != f32) return std::nullopt;
  const Named result = std::visit(
      [&](const auto& how) -> Named {
        if constexpr (requires { named(step, how); }) return named(step, how);
        return std::nullopt;
      },
      *std::get<ir::CompositeAttributes>(attributes).parameters);
  return result ? Named(result->as(dtype)) : result;
}

}  // namespace sinter::onnx::exporting
