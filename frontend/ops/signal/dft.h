#pragma once

#include <sinter/tensor.h>

namespace sinter::frontend {

/// The discrete Fourier transform of each row of `x` [rows, length, 2], in f32 or f64.
Tensor dft(const Tensor& x);

/// `x`, cut or padded with zeros to `length` elements on `axis`.
Tensor resized(const Tensor& x, int axis, const Dim& length);

}  // namespace sinter::frontend
