#pragma once

#include <sinter/tensor.h>

#include <vector>

/// PyTorch's rules for the dtype of a result.
namespace sinter::frontend {

/// Tensors with axes decide, then those of rank 0, then weak ones; a later class matters only if
/// it is of a higher kind (boolean, integer, floating). Weak operands alone keep their 64 bits.
DType result_dtype(const std::vector<Tensor>& operands);
/// The same for a function whose result is floating whatever it takes.
DType floating_result_dtype(const std::vector<Tensor>& operands);

/// `x` in `dtype`, and not weak.
Tensor as_dtype(const Tensor& x, DType dtype);
/// `x` in `dtype`, and weak if `x` is.
Tensor as_result(const Tensor& x, DType dtype);
/// A weak `x` as a tensor of its own: bool, i64, u64 or f32. Any other is returned as it is.
Tensor strong(const Tensor& x);
/// `x` in f32, or in f64 if it is that: what a function of several steps computes in.
Tensor widened(const Tensor& x);
/// `x` in the dtype of its sum.
inline Tensor accumulable(const Tensor& x) {
  return is_floating(x.dtype()) || x.dtype() == u64 ? strong(x) : as_dtype(x, i64);
}
/// `x` in `dtype`. Throws if that is of a lower kind.
Tensor narrow_to(const Tensor& x, DType dtype);

/// The shape that all operands broadcast to. Throws if there is none.
Shape common_shape(const std::vector<Tensor>& operands);
/// The operands in `dtype` and in their common shape. They stay weak if all of them are.
std::vector<Tensor> aligned(const std::vector<Tensor>& operands, DType dtype);

}  // namespace sinter::frontend
