#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <concepts>
#include <string_view>
#include <vector>

/// Products of tensors. Dtypes are promoted as for `multiply`, and sums keep that dtype.
namespace sinter {

/// NumPy's `einsum`, such as "bij,bjk->bik". Labels are letters; one that is repeated in an operand
/// takes a diagonal. "..." stands for axes that broadcast, and so does a labelled extent of 1.
/// Without "->", the result has the axes of "..." and then the labels that occur once, in ASCII
/// order. Operands are multiplied in pairs, in an order that keeps the work small.
SINTER_API Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
                         SourceLocation location = SourceLocation::current());
template <std::convertible_to<Tensor>... Others>
Tensor einsum(std::string_view equation, const Operand& first, const Others&... others) {
  return einsum(equation, std::vector<Tensor>{first, others...}, first.location());
}

/// Sums over the last `count` axes of `a` and the first `count` of `b`. The result has the other
/// axes of `a`, and then those of `b`.
SINTER_API Tensor tensordot(const Operand& a, const Operand& b, int count = 2);
/// The same over axes that are paired in the order given.
SINTER_API Tensor tensordot(const Operand& a, const Operand& b, const Axes& a_axes,
                            const Axes& b_axes);

/// Sums over the last axis of `a` and the last but one of `b`, or its only one. With an operand of
/// rank 0 it is `multiply`.
SINTER_API Tensor dot(const Operand& a, const Operand& b);
/// The same over the last axis of both.
SINTER_API Tensor inner(const Operand& a, const Operand& b);
/// Every element of `a` times every element of `b`, as a matrix. Both are flattened.
SINTER_API Tensor outer(const Operand& a, const Operand& b);
/// The Kronecker product. The operand of lower rank gets leading axes of extent 1.
SINTER_API Tensor kron(const Operand& a, const Operand& b);

/// The dot product of the vectors along `axis` of each operand. The other axes broadcast. It alone
/// among these takes the conjugate of a complex `a`.
SINTER_API Tensor vecdot(const Operand& a, const Operand& b, int axis = -1);
/// The cross product of the vectors of 3 along `axis` of each operand. The other axes broadcast.
SINTER_API Tensor cross(const Operand& a, const Operand& b, int axis = -1);

/// Swaps the last two axes.
SINTER_API Tensor matrix_transpose(const Operand& x);

}  // namespace sinter
