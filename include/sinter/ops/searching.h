#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// Finding, selecting and counting elements. Positions and counts are i64.
///
/// Where values decide the shape of a result, the call evaluates what it needs to learn that shape.
/// Under `trace` or `compile` the extent is a symbol instead, which each run finds: see `to_dim`.
namespace sinter {

struct ToDimOptions {
  /// A greater value is an error. An ahead-of-time library plans its memory for this.
  Dim most = Dim::unbounded;
  /// What messages, graph files and `Graph::with_dims` call the symbol.
  std::string name = {};
};
/// One integer, 0 or more, as an extent or a position. It is read now if it can be. While tracing
/// it is a new symbol, or the one that an equal computation has been given.
SINTER_API Dim to_dim(const Operand& value, const ToDimOptions& options = {});

/// `arange` up to an end that is computed. All are of rank 0, and their dtypes promote.
SINTER_API Tensor arange(const Tensor& stop, SourceLocation location = SourceLocation::current());
SINTER_API Tensor arange(const Operand& start, const Tensor& stop, const Operand& step = 1);

SINTER_API Tensor count_nonzero(const Operand& x, const Axes& axes = Axes::all(),
                                KeepDims keep = KeepDims::no);

/// Whether a value goes before (`left`) or after (`right`) the elements that equal it.
enum class Side : std::uint8_t { left, right };
/// Where each of `values` would go in the vector `sorted`, which is in the order of `sort`. If
/// `sorted` has more axes, each of its rows is searched for the same row of `values`.
SINTER_API Tensor searchsorted(const Operand& sorted, const Operand& values,
                               Side side = Side::left);
/// Whether each element of `x` equals any of `candidates`.
SINTER_API Tensor isin(const Operand& x, const Operand& candidates);

/// For each axis of `x`, the positions of the elements other than zero, in row-major order.
SINTER_API std::vector<Tensor> nonzero(const Operand& x);
/// The same as one matrix, [count, rank].
SINTER_API Tensor argwhere(const Operand& x);
/// The first `size` of those positions, followed by zeros if there are fewer.
SINTER_API std::vector<Tensor> nonzero(const Operand& x, const Dim& size);
SINTER_API Tensor argwhere(const Operand& x, const Dim& size);

/// A vector of the elements of `x` where the boolean `mask` holds. The two broadcast together.
SINTER_API Tensor masked_select(const Operand& x, const Operand& mask);
/// The slices of `x` along `axis`, or the elements of the flattened `x`, where the vector
/// `condition` is other than zero. If it is shorter than the axis, the rest is left out.
SINTER_API Tensor compress(const Operand& condition, const Operand& x, int axis);
SINTER_API Tensor compress(const Operand& condition, const Operand& x);

/// The distinct elements of `x`, sorted. All NaNs count as one, as in NumPy.
SINTER_API Tensor unique(const Operand& x);
/// The distinct slices of `x` along `axis`, sorted by their elements in row-major order.
SINTER_API Tensor unique(const Operand& x, int axis);

struct UniqueAll {
  Tensor values = {};
  /// Where each value first occurs, in the flattened `x` or along the axis.
  Tensor indices = {};
  /// For each element or slice of `x`, its position in `values`.
  Tensor inverse_indices = {};
  Tensor counts = {};
};
struct UniqueCounts {
  Tensor values = {};
  Tensor counts = {};
};
struct UniqueInverse {
  Tensor values = {};
  Tensor inverse_indices = {};
};
/// The array API standard's forms, in which each NaN is distinct. The values are sorted.
SINTER_API Tensor unique_values(const Operand& x);
SINTER_API UniqueCounts unique_counts(const Operand& x);
SINTER_API UniqueInverse unique_inverse(const Operand& x);
SINTER_API UniqueAll unique_all(const Operand& x);
SINTER_API UniqueAll unique_all(const Operand& x, int axis);

struct BincountOptions {
  /// What each element adds to its bin, in place of 1.
  Tensor weights = {};
  /// The least number of bins.
  std::int64_t min_length = 0;
  /// The exact number of bins. With it nothing is read.
  std::optional<Dim> length = std::nullopt;
};
/// How often each of 0, 1, ... occurs in the integer vector `x`. A value without a bin is an error.
SINTER_API Tensor bincount(const Operand& x, const BincountOptions& options = {});

}  // namespace sinter
