#pragma once

#include <sinter/export.h>
#include <sinter/nn/selector.h>
#include <sinter/quantize.h>
#include <sinter/state.h>

#include <functional>

namespace sinter::nn {

/// Quantizes the chosen weights of Linear, Embedding and MultiheadAttention layers, and with a
/// `dynamic` format those of convolutions that are not depthwise. They are then buffers. It empties
/// their floating handles. It is an error if none is chosen, and after an error nothing has
/// changed.
///
/// `calibrate`, if given, calls the model on sample batches: on this thread, and outside `compile`
/// and the other transforms. Each weight that it multiplies then takes int8 inputs, which needs a
/// format that is `per_channel`. It must reach every chosen weight but those of embeddings.
SINTER_API void quantize(TreeRef model, const Selector& chosen, const Quantization& format = {},
                         const std::function<void()>& calibrate = nullptr);
/// Gives each layer with a quantized weight a floating one again, of the rounded values.
SINTER_API void dequantize(TreeRef model);

}  // namespace sinter::nn
