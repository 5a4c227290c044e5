#pragma once

#include <sinter/nn/module.h>
#include <sinter/ops/convolution.h>
#include <sinter/ops/manipulation.h>

#include <sinter/quantize.h>
#include <cstdint>
#include <optional>
#include <utility>

/// Layers over [batch, channels, extents...]. <sinter/ops/convolution.h> explains their options.
namespace sinter::nn {

struct ConvOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PadMode padding_mode = PadMode::constant;
};

/// What `Conv1d`, `Conv2d` and `Conv3d` share.
struct SINTER_API ConvBase : ModuleBase {
  ConvBase(int axes, std::int64_t in, std::int64_t out, const PerAxis& size, ConvOptions settings);
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;  ///< [out, in / groups, sizes...]
  Tensor bias;    ///< [out], or an empty handle
  ConvOptions options;
  /// In place of `weight` after `nn::quantize`, as [out, the rest].
  std::optional<QuantizedMatrix> quantized_weight;
  /// The shape that `weight` had then.
  Shape quantized_shape;
};

template <int Axes>
struct Conv : Module<Conv<Axes>, ConvBase> {
  Conv(std::int64_t in, std::int64_t out, const PerAxis& size, const ConvOptions& settings = {})
      : Module<Conv, ConvBase>(Axes, in, out, size, settings) {}
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

struct SINTER_API ConvTransposeBase : ModuleBase {
  ConvTransposeBase(int axes, std::int64_t in, std::int64_t out, const PerAxis& size,
                    ConvTransposeOptions settings);
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;  ///< [in, out / groups, sizes...]
  Tensor bias;    ///< [out], or an empty handle
  ConvTransposeOptions options;
};

template <int Axes>
struct ConvTranspose : Module<ConvTranspose<Axes>, ConvTransposeBase> {
  ConvTranspose(std::int64_t in, std::int64_t out, const PerAxis& size,
                const ConvTransposeOptions& settings = {})
      : Module<ConvTranspose, ConvTransposeBase>(Axes, in, out, size, settings) {}
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

struct DeformConvOptions {
  PerAxis stride = 1;
  Padding padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

/// `deform_conv2d`, whose `offset` and `mask` come from layers of your own.
struct SINTER_API DeformConv2d : Module<DeformConv2d> {
  DeformConv2d(std::int64_t in, std::int64_t out, const PerAxis& size,
               DeformConvOptions settings = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x, const Tensor& offset, const Tensor& mask = {}) const;

  Tensor weight;  ///< [out, in / groups, sizes...]
  Tensor bias;    ///< [out], or an empty handle
  DeformConvOptions options;
};

template <int Axes>
struct MaxPool : Module<MaxPool<Axes>> {
  explicit MaxPool(PerAxis window, PoolOptions settings = {})
      : size(std::move(window)), options(std::move(settings)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const {
    return (Axes == 1 ? max_pool1d : Axes == 2 ? max_pool2d : max_pool3d)(x, size, options);
  }

  PerAxis size;
  PoolOptions options;
};
using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

template <int Axes>
struct AvgPool : Module<AvgPool<Axes>> {
  explicit AvgPool(PerAxis window, AveragePoolOptions settings = {})
      : size(std::move(window)), options(std::move(settings)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const {
    return (Axes == 1 ? avg_pool1d : Axes == 2 ? avg_pool2d : avg_pool3d)(x, size, options);
  }

  PerAxis size;
  AveragePoolOptions options;
};
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

template <int Axes>
struct AdaptiveAvgPool : Module<AdaptiveAvgPool<Axes>> {
  explicit AdaptiveAvgPool(PerAxis extents) : output_size(std::move(extents)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const {
    if constexpr (Axes == 1) return adaptive_avg_pool1d(x, output_size);
    return (Axes == 2 ? adaptive_avg_pool2d : adaptive_avg_pool3d)(x, output_size);
  }

  PerAxis output_size;
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

template <int Axes>
struct AdaptiveMaxPool : Module<AdaptiveMaxPool<Axes>> {
  explicit AdaptiveMaxPool(PerAxis extents) : output_size(std::move(extents)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const {
    if constexpr (Axes == 1) return adaptive_max_pool1d(x, output_size);
    return (Axes == 2 ? adaptive_max_pool2d : adaptive_max_pool3d)(x, output_size);
  }

  PerAxis output_size;
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;

}  // namespace sinter::nn
