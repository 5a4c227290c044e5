#pragma once

#include <sinter/quantize.h>
#include <sinter/state.h>

#include <sinter/ops/manipulation.h>
#include <optional>
#include <string>
#include <vector>

/// What the layers with a weight that can be quantized share.
namespace sinter::frontend {

/// A layer's matrix [out, in]. Exactly one of its two forms is present.
struct WeightSite {
  std::string name;
  Tensor* plain;
  std::optional<QuantizedMatrix>* quantized;
  bool is_embedding = false;
  /// For a convolution, whose plain weight has more axes: where it keeps their shape.
  Shape* filters = nullptr;

  Tensor plain_matrix() const { return filters != nullptr ? flatten(*plain, 1) : *plain; }
};

std::vector<WeightSite> weight_sites_of(TreeView model);

/// Tells a calibration that is under way on this thread that `weight` multiplies `x`.
void note_input(const Tensor& weight, const Tensor& x);

}  // namespace sinter::frontend
