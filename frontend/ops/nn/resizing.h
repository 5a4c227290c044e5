#pragma once

#include <sinter/tensor.h>

#include <vector>

#include "graph/named/layers.h"

namespace sinter::frontend {

/// `interpolate` and ONNX's Resize. `region` has the starts and then the ends of the axes, from 0
/// to 1, if they are cropped. In ONNX Runtime's arithmetic, an axis may have a scale that a run
/// computes, as an f32 of rank 0 at its place in `computed_scales`.
Tensor resize(const Tensor& x, const ir::ResizeParameters& how, const Tensor& region = {},
              const std::vector<Tensor>& computed_scales = {});

}  // namespace sinter::frontend
