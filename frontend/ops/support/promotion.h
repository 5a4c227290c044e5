#pragma once

#include <sinter/tensor.h>

#include <vector>

#include "graph/types/dtype.h"

/// PyTorch's rules for the dtype of a result.
namespace sinter::frontend {

/// Tensors with axes decide, then those of rank 0, then weak ones; a later class matters only if
/// it is of a higher kind (boolean, integer, floating, complex). Weak operands alone keep their 64
/// bits.
DType result_dtype(const std::vector<Tensor>& operands);
/// The same for a function whose result is floating, or complex, whatever it takes.
DType floating_result_dtype(const std::vector<Tensor>& operands);

/// For what has no meaning for complex numbers.
[[noreturn]] void refuse_complex(DType dtype);
inline void expect_real(DType dtype) {
  if (is_complex(dtype)) refuse_complex(dtype);
}

/// `x` in `dtype`, and not weak.
Tensor as_dtype(const Tensor& x, DType dtype);
/// `x` in `dtype`, and weak if `x` is.
Tensor as_result(const Tensor& x, DType dtype);
/// A weak `x` as a tensor of its own: bool, i64, u64, f32 or c64. Any other is returned as it is.
Tensor strong(const Tensor& x);
/// `x` in f32, unless it is f64 or complex: what a function of several steps computes in.
Tensor widened(const Tensor& x);
/// `x` in the dtype of its sum.
inline Tensor accumulable(const Tensor& x) {
  return ir::is_inexact(x.dtype()) || x.dtype() == u64 ? strong(x) : as_dtype(x, i64);
}
/// `x` in `dtype`. Throws if that is of a lower kind.
Tensor narrow_to(const Tensor& x, DType dtype);

/// The shape that all operands broadcast to. Throws if there is none.
Shape common_shape(const std::vector<Tensor>& operands);
/// The operands in `dtype` and in their common shape. They stay weak if all of them are.
std::vector<Tensor> aligned(const std::vector<Tensor>& operands, DType dtype);

}  // namespace sinter::frontend
