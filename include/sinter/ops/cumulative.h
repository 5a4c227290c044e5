#pragma once

#include <sinter/tensor.h>

/// Running reductions along one axis. The result has the shape of `x`.
namespace sinter {

struct CumulativeOptions {
  /// Runs from the end of the axis to its start.
  bool reverse = false;
  /// Leaves each element out of its own result, so the first is 0, 1, or the dtype's extreme.
  bool exclusive = false;
};

/// Booleans and integers give i64, but u64 stays u64.
SINTER_API Tensor cumsum(const Operand& x, int axis, const CumulativeOptions& options = {});
SINTER_API Tensor cumprod(const Operand& x, int axis, const CumulativeOptions& options = {});
/// NaN from the first NaN on. The gradient goes to the last of equal extremes.
SINTER_API Tensor cummax(const Operand& x, int axis, const CumulativeOptions& options = {});
SINTER_API Tensor cummin(const Operand& x, int axis, const CumulativeOptions& options = {});

}  // namespace sinter
