#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

namespace sinter {

/// Booleans and integers give i64, but u64 stays u64. Over no elements they give 0 and 1.
SINTER_API Tensor sum(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no);
SINTER_API Tensor prod(const Operand& x, const Axes& axes = Axes::all(),
                       KeepDims keep = KeepDims::no);

/// Booleans and integers give f32. Over no elements these give NaN.
SINTER_API Tensor mean(const Operand& x, const Axes& axes = Axes::all(),
                       KeepDims keep = KeepDims::no);

struct VarianceOptions {
  /// Taken from the number of elements before dividing by it: 1 gives the sample variance.
  double correction = 0;
};
SINTER_API Tensor var(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no, const VarianceOptions& options = {});
SINTER_API Tensor std(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no, const VarianceOptions& options = {});

/// NaN if any element is. An axis without elements is an error. Ties share the gradient equally.
SINTER_API Tensor max(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no);
SINTER_API Tensor min(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no);
/// The first position of the extreme value, or of a NaN, as an i64. Several axes count as one,
/// flattened in row-major order.
SINTER_API Tensor argmax(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);
SINTER_API Tensor argmin(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);

/// Whether any, or every, element is other than zero.
SINTER_API Tensor any(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no);
SINTER_API Tensor all(const Operand& x, const Axes& axes = Axes::all(),
                      KeepDims keep = KeepDims::no);

/// `log(sum(exp(x)))`, without overflow.
SINTER_API Tensor logsumexp(const Operand& x, const Axes& axes = Axes::all(),
                            KeepDims keep = KeepDims::no);

}  // namespace sinter
