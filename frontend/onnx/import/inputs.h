#pragma once

#include <sinter/onnx.h>

#include <vector>

#include "frontend/onnx/format/model.h"

namespace sinter::onnx {

/// The inputs of `graph`, with the dimensions and values of `options` applied to their shapes. One
/// that has a default is left out unless it is given a value.
std::vector<TensorSpec> input_specs(const GraphProto& graph, const OnnxOptions& options);

}  // namespace sinter::onnx
