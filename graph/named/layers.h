#pragma once

#include "graph/named/convolution.h"

/// The parameters of the layers of networks, apart from attention and convolution.
namespace sinter::ir {

/// Over windows, or adaptive to `extents`, or with neither over all axes after the channels.
struct PoolingParameters {
  static constexpr const char* kind = "pooling";
  enum class Mode : std::uint8_t { max, average, lp };

  Mode mode = Mode::max;
  Windows windows;
  std::vector<Dim> extents;
  /// Equal maxima share the gradient, which otherwise goes to the first.
  bool shares_ties = false;
  /// An average's windows may reach past its padding.
  bool ceil_mode = false;
  bool count_include_pad = false;
  std::int64_t divisor = 0;  ///< 0 for the number of elements.
  double p = 0;
  int result = 0;  ///< 1 for the positions of the maxima.

  static void fields(auto& self, auto&& field) {
    field("mode", self.mode);
    Windows::fields(self.windows, field);
    field("extents", self.extents);
    field("shares_ties", self.shares_ties);
    field("ceil_mode", self.ceil_mode);
    field("count_include_pad", self.count_include_pad);
    field("divisor", self.divisor);
    field("p", self.p);
    field("result", self.result);
  }
};

constexpr std::array<const char*, 3> names_of(PoolingParameters::Mode /*any*/) {
  return {"max", "average", "lp"};
}

/// The names are those of ONNX's Resize.
struct ResizeParameters {
  static constexpr const char* kind = "resize";
  enum class Mode : std::uint8_t { nearest, linear, cubic, lanczos };
  enum class Coordinates : std::uint8_t {
    half_pixel,
    pytorch_half_pixel,
    half_pixel_symmetric,
    asymmetric,
    tf_half_pixel_for_nn,
    align_corners,
    tf_crop_and_resize,  ///< The second operand is the region.
  };
  enum class Rounding : std::uint8_t {
    floor,
    ceil,
    round_prefer_floor,
    round_prefer_ceil,
    ceil_if_shrinking,
  };
  /// Whose roundings the positions have. They decide which elements are read.
  enum class Arithmetic : std::uint8_t { pytorch, onnx_runtime };

  Mode mode = Mode::nearest;
  std::vector<int> axes;
  std::vector<Dim> extents;
  std::vector<double> scales;  ///< 0 for the ratio of the extents.
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::floor;
  Arithmetic arithmetic = Arithmetic::pytorch;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = 0;
  double extrapolation_value = 0;

  static void fields(auto& self, auto&& field) {
    field("mode", self.mode);
    field("axes", self.axes);
    field("extents", self.extents);
    field("scales", self.scales);
    field("coordinates", self.coordinates);
    field("rounding", self.rounding);
    field("arithmetic", self.arithmetic);
    field("antialias", self.antialias);
    field("exclude_outside", self.exclude_outside);
    field("cubic_coefficient", self.cubic_coefficient);
    field("extrapolation_value", self.extrapolation_value);
  }
};

constexpr std::array<const char*, 4> names_of(ResizeParameters::Mode /*any*/) {
  return {"nearest", "linear", "cubic", "lanczos"};
}
constexpr std::array<const char*, 7> names_of(ResizeParameters::Coordinates /*any*/) {
  return {"half_pixel",           "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric",
          "tf_half_pixel_for_nn", "align_corners",      "tf_crop_and_resize"};
}
constexpr std::array<const char*, 5> names_of(ResizeParameters::Rounding /*any*/) {
  return {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "ceil_if_shrinking"};
}
constexpr std::array<const char*, 2> names_of(ResizeParameters::Arithmetic /*any*/) {
  return {"pytorch", "onnx_runtime"};
}

/// It takes the input, the mean and the variance if those are given, a weight and a bias.
struct NormParameters {
  static constexpr const char* kind = "norm";
  enum class Mode : std::uint8_t { layer, rms, group, instance, batch, batch_training };

  Mode mode = Mode::layer;
  /// What the statistics of the first two modes are over.
  std::vector<int> axes;
  std::int64_t groups = 0;
  double epsilon = 0;
  bool has_weight = false;
  bool has_bias = false;
  int result = 0;  ///< In training, 1 for the batch's mean and 2 for its variance.

  static void fields(auto& self, auto&& field) {
    field("mode", self.mode);
    field("axes", self.axes);
    field("groups", self.groups);
    field("epsilon", self.epsilon);
    field("has_weight", self.has_weight);
    field("has_bias", self.has_bias);
    field("result", self.result);
  }
};

constexpr std::array<const char*, 6> names_of(NormParameters::Mode /*any*/) {
  return {"layer", "rms", "group", "instance", "batch", "batch_training"};
}

struct SoftmaxParameters {
  static constexpr const char* kind = "softmax";

  std::vector<int> axes;
  bool is_log = false;

  static void fields(auto& self, auto&& field) {
    field("axes", self.axes);
    field("is_log", self.is_log);
  }
};

struct GeluParameters {
  static constexpr const char* kind = "gelu";
  enum class Form : std::uint8_t { erf, tanh };

  Form form = Form::erf;

  /// Throws unless there is one floating operand.
  static TensorType result_type(std::span<const TensorType* const> operands);

  static void fields(auto& self, auto&& field) { field("form", self.form); }
};

constexpr std::array<const char*, 2> names_of(GeluParameters::Form /*any*/) {
  return {"erf", "tanh"};
}

/// A product with a quantized matrix, or that matrix as floats.
struct QuantizedParameters {
  static constexpr const char* kind = "quantized";

  bool is_product = false;
  int bits = 8;
  std::int64_t block = 0;  ///< 0 for a scale for each row.
  std::int64_t columns = 0;
  /// The inputs are rounded to int8, in units of scales of their own.
  bool rounds_inputs = false;
  bool has_bias = false;

  static void fields(auto& self, auto&& field) {
    field("is_product", self.is_product);
    field("bits", self.bits);
    field("block", self.block);
    field("columns", self.columns);
    field("rounds_inputs", self.rounds_inputs);
    field("has_bias", self.has_bias);
  }
};

}  // namespace sinter::ir
