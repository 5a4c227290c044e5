#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

/// Statistics that build on reductions, running sums and sorting.
namespace sinter {

/// The middle value, or the mean of the two middle ones; NaN if any element is. Integers give f32.
/// An axis without elements is an error.
SINTER_API Tensor median(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);
/// The value at `fraction`, from 0 to 1, of the way through the sorted elements, interpolated
/// linearly. The axes of `fraction` come first in the result.
SINTER_API Tensor quantile(const Operand& x, const Operand& fraction,
                           const Axes& axes = Axes::all(), KeepDims keep = KeepDims::no);

/// These leave NaNs out. If nothing else is there, `nansum` gives 0 and the others NaN.
SINTER_API Tensor nansum(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);
SINTER_API Tensor nanmean(const Operand& x, const Axes& axes = Axes::all(),
                          KeepDims keep = KeepDims::no);
SINTER_API Tensor nanmax(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);
SINTER_API Tensor nanmin(const Operand& x, const Axes& axes = Axes::all(),
                         KeepDims keep = KeepDims::no);

struct RunningOptions {
  /// Puts the result for no elements first, which makes the axis one longer.
  bool include_initial = false;
};
/// The array API standard's forms of `cumsum` and `cumprod`.
SINTER_API Tensor cumulative_sum(const Operand& x, int axis, const RunningOptions& options = {});
SINTER_API Tensor cumulative_prod(const Operand& x, int axis, const RunningOptions& options = {});

struct DiffOptions {
  /// Joined to the ends of the axis first. One of rank 0 fills a slice.
  Tensor prepend = {};
  Tensor append = {};
};
/// Each element less the one before it along `axis`, `order` times over. Booleans give "differs".
SINTER_API Tensor diff(const Operand& x, int order = 1, int axis = -1,
                       const DiffOptions& options = {});

}  // namespace sinter
