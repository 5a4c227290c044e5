#pragma once

#include <sinter/quantize.h>

#include <functional>

/// Inputs that are rounded to int8 as they come.
namespace sinter::frontend {

/// What makes 127 of the largest magnitude over the last `axes`, which stay with an extent of 1.
Tensor int8_scales(const Tensor& x, int axes);

/// `rows` [rows, whole blocks], with each block rounded to int8 in units of a scale of its own.
Tensor rounded_in_blocks(const Tensor& rows, std::int64_t block);

/// `convolve` gets whole numbers, and must add no bias. `shape` is that of its weights, and
/// `weight` has a row for each of their outputs.
Tensor quantized_convolution(
    const Tensor& x, const QuantizedMatrix& weight, const Shape& shape, const Tensor& bias,
    const std::function<Tensor(const Tensor& x, const Tensor& weights)>& convolve);

}  // namespace sinter::frontend
