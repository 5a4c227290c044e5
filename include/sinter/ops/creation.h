#pragma once

#include <sinter/tensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

namespace sinter {

/// The dtype and device of a new tensor. Write `f64`, `device` or `{f64, device}`.
struct TensorOptions {
  // No default constructor: `{}` in `tensor(values, {})` has to mean the shape of a scalar.
  constexpr TensorOptions(std::optional<DType> chosen_dtype, std::optional<Device> chosen_device)
      : dtype(chosen_dtype), device(chosen_device) {}
  constexpr TensorOptions(DType chosen) : dtype(chosen) {}
  constexpr TensorOptions(Device chosen) : device(chosen) {}
  static constexpr TensorOptions defaults() { return {std::nullopt, std::nullopt}; }

  std::optional<DType> dtype;
  std::optional<Device> device;
};

/// A copy of `count` row-major elements of type `stored`, converted to the dtype in `options` if it
/// names one. `count` must be the number of elements in `shape`.
SINTER_API Tensor from_buffer(const void* data, std::size_t count, DType stored, const Shape& shape,
                              const TensorOptions& options = TensorOptions::defaults(),
                              SourceLocation location = SourceLocation::current());

/// `x`, a number or a tensor, with the dtype and on the device that `options` name.
SINTER_API Tensor asarray(const Operand& x,
                          const TensorOptions& options = TensorOptions::defaults());

/// `value`, a number or a tensor, repeated to fill `shape`. A number gives bool, i64, f32 or c64.
SINTER_API Tensor full(const Shape& shape, const Operand& value,
                       const TensorOptions& options = TensorOptions::defaults());
/// Zeros or ones, of f32 unless told otherwise.
SINTER_API Tensor zeros(const Shape& shape,
                        const TensorOptions& options = TensorOptions::defaults(),
                        SourceLocation location = SourceLocation::current());
SINTER_API Tensor ones(const Shape& shape, const TensorOptions& options = TensorOptions::defaults(),
                       SourceLocation location = SourceLocation::current());
/// The same, with the shape of `x` and, unless told otherwise, its dtype and device.
SINTER_API Tensor full_like(const Operand& x, const Operand& value,
                            const TensorOptions& options = TensorOptions::defaults());
SINTER_API Tensor zeros_like(const Operand& x,
                             const TensorOptions& options = TensorOptions::defaults());
SINTER_API Tensor ones_like(const Operand& x,
                            const TensorOptions& options = TensorOptions::defaults());
/// For a tensor that will be overwritten. No memory is left unset: these are `zeros`, which cost
/// nothing where they are not read.
SINTER_API Tensor empty(const Shape& shape,
                        const TensorOptions& options = TensorOptions::defaults(),
                        SourceLocation location = SourceLocation::current());
SINTER_API Tensor empty_like(const Operand& x,
                             const TensorOptions& options = TensorOptions::defaults());

/// 0, 1, ..., up to but not including `stop`; i64 unless told otherwise.
SINTER_API Tensor arange(const Dim& stop, const TensorOptions& options = TensorOptions::defaults(),
                         SourceLocation location = SourceLocation::current());
/// `start`, `start + step`, ..., up to but not including `stop`; i64 unless told otherwise.
SINTER_API Tensor arange(const Dim& start, const Dim& stop, const Dim& step = 1,
                         const TensorOptions& options = TensorOptions::defaults(),
                         SourceLocation location = SourceLocation::current());
/// `count` evenly spaced values from `start` to `stop`, both included; f32 unless told otherwise.
SINTER_API Tensor linspace(double start, double stop, const Dim& count,
                           const TensorOptions& options = TensorOptions::defaults(),
                           SourceLocation location = SourceLocation::current());
/// With `Endpoint::excluded`, the first `count` of `count + 1` such values.
enum class Endpoint : std::uint8_t { included, excluded };
SINTER_API Tensor linspace(double start, double stop, const Dim& count, Endpoint endpoint,
                           const TensorOptions& options = TensorOptions::defaults(),
                           SourceLocation location = SourceLocation::current());

/// With `ij`, vector i runs along axis i. `xy` swaps the first two axes, as an image has them.
enum class GridIndexing : std::uint8_t { xy, ij };
/// Each of `vectors`, repeated over the grid that they span together.
SINTER_API std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors,
                                        GridIndexing indexing = GridIndexing::xy,
                                        SourceLocation location = SourceLocation::current());

/// The identity matrix; f32 unless told otherwise.
SINTER_API Tensor eye(const Dim& size, const TensorOptions& options = TensorOptions::defaults(),
                      SourceLocation location = SourceLocation::current());
/// Ones where column - row is `diagonal`, and zeros elsewhere.
SINTER_API Tensor eye(const Dim& rows, const Dim& columns, const Dim& diagonal = 0,
                      const TensorOptions& options = TensorOptions::defaults(),
                      SourceLocation location = SourceLocation::current());
/// `x` with zeros above (`tril`) or below (`triu`) a diagonal of its last two axes.
SINTER_API Tensor tril(const Operand& x, const Dim& diagonal = 0);
SINTER_API Tensor triu(const Operand& x, const Dim& diagonal = 0);
/// The square matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`.
SINTER_API Tensor diag(const Operand& x, const Dim& diagonal = 0);
/// For each vector along the last axis of `x`, the square matrix that has it on a diagonal.
SINTER_API Tensor diag_embed(const Operand& x, const Dim& diagonal = 0);

/// What the templates below call. Not for direct use.
namespace detail {

SINTER_API Tensor arange(double start, double stop, double step, const TensorOptions& options,
                         SourceLocation location);
/// Sets `extent` the first time, and afterwards throws if `length` differs from it.
SINTER_API void match_row_length(std::optional<std::size_t>& extent, std::size_t length);

}  // namespace detail

/// `arange` with a floating bound or step; f32 unless told otherwise.
template <Arithmetic Start, Arithmetic Stop, Arithmetic Step = int>
  requires(std::floating_point<Start> || std::floating_point<Stop> || std::floating_point<Step>)
Tensor arange(Start start, Stop stop, Step step = 1,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  return detail::arange(static_cast<double>(start), static_cast<double>(stop),
                        static_cast<double>(step), options, location);
}

/// A copy of row-major `values`. In every form of `tensor` the dtype is that of `T` unless told
/// otherwise.
template <ElementValue T>
Tensor tensor(const std::vector<T>& values, const Shape& shape,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_buffer(bytes.data(), bytes.size(), boolean, shape, options, location);
  } else {
    return from_buffer(values.data(), values.size(), dtype_of<T>(), shape, options, location);
  }
}

template <ElementValue T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  return from_buffer(values.begin(), values.size(), dtype_of<T>(), shape, options, location);
}

/// A tensor of rank 0. Unlike a bare number, it has a dtype of its own.
template <ElementValue T>
Tensor tensor(T value, const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  return full({}, Operand(value, location),
              {options.dtype.value_or(dtype_of<T>()), options.device});
}

/// A tensor of rank 1.
template <ElementValue T>
Tensor tensor(const std::vector<T>& values,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  return tensor(values, Shape{values.size()}, options, location);
}

template <ElementValue T>
Tensor tensor(std::initializer_list<T> values,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  return tensor(values, Shape{values.size()}, options, location);
}

/// A tensor of rank 2, such as `tensor({{1, 2}, {3, 4}})`.
template <ElementValue T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  std::vector<T> values;
  std::optional<std::size_t> columns;
  for (const auto& row : rows) {
    detail::match_row_length(columns, row.size());
    values.insert(values.end(), row);
  }
  return tensor(values, Shape{rows.size(), columns.value_or(0)}, options, location);
}

/// A tensor of rank 3.
template <ElementValue T>
Tensor tensor(std::initializer_list<std::initializer_list<std::initializer_list<T>>> matrices,
              const TensorOptions& options = TensorOptions::defaults(),
              SourceLocation location = SourceLocation::current()) {
  std::vector<T> values;
  std::optional<std::size_t> rows;
  std::optional<std::size_t> columns;
  for (const auto& matrix : matrices) {
    detail::match_row_length(rows, matrix.size());
    for (const auto& row : matrix) {
      detail::match_row_length(columns, row.size());
      values.insert(values.end(), row);
    }
  }
  return tensor(values, Shape{matrices.size(), rows.value_or(0), columns.value_or(0)}, options,
                location);
}

}  // namespace sinter
