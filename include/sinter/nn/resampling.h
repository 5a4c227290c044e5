#pragma once

#include <sinter/nn/module.h>
#include <sinter/ops/convolution.h>
#include <sinter/ops/resampling.h>

#include <cstdint>
#include <utility>

/// Layers that resize images or rearrange their pixels, as the functions of these names do.
namespace sinter::nn {

/// `interpolate`.
struct Upsample : Module<Upsample> {
  explicit Upsample(InterpolateOptions settings) : options(std::move(settings)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return interpolate(x, options); }

  InterpolateOptions options;
};

struct PixelShuffle : Module<PixelShuffle> {
  explicit PixelShuffle(std::int64_t times) : factor(times) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return pixel_shuffle(x, factor); }

  std::int64_t factor;
};

struct PixelUnshuffle : Module<PixelUnshuffle> {
  explicit PixelUnshuffle(std::int64_t times) : factor(times) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return pixel_unshuffle(x, factor); }

  std::int64_t factor;
};

struct Unfold : Module<Unfold> {
  explicit Unfold(PerAxis window, FoldOptions settings = {})
      : size(std::move(window)), options(std::move(settings)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return unfold(x, size, options); }

  PerAxis size;
  FoldOptions options;
};

struct Fold : Module<Fold> {
  Fold(Shape output_size, PerAxis window, FoldOptions settings = {})
      : extents(std::move(output_size)), size(std::move(window)), options(std::move(settings)) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return fold(x, extents, size, options); }

  Shape extents;
  PerAxis size;
  FoldOptions options;
};

}  // namespace sinter::nn
