#include <sinter/ops/creation.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/indexing.h>
#include <sinter/ops/operators.h>
#include <sinter/runtime.h>

#include <cmath>
#include <cstring>

#include "frontend/core/lazy_node.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "graph/infer_type.h"
#include "targets/target.h"

namespace sinter {
namespace {

using namespace frontend;

Tensor finished(const Tensor& x, const TensorOptions& options, DType default_dtype) {
  return placed(as_dtype(x, options.dtype.value_or(default_dtype)), options.device);
}

Tensor filled(const Shape& shape, const Tensor& value, const TensorOptions& options,
              DType default_dtype) {
  const Tensor converted = as_dtype(value, options.dtype.value_or(default_dtype));
  return placed(broadcast(converted, shape, "a value"), options.device);
}

std::optional<Device> device_if_placed(const Tensor& x) {
  return node_of(x).is_placed() ? std::optional(x.device()) : std::nullopt;
}

/// Column minus row, for each element of a matrix.
Tensor diagonal_numbers(const Dim& rows, const Dim& columns) {
  return iota(columns) - along_axis(iota(rows), 0, 2);
}

Tensor diagonal_numbers_of(const Tensor& x) {
  if (x.rank() < 2) refuse("expected a rank of at least 2, got {}", x.shape());
  return diagonal_numbers(x.shape(-2), x.shape(-1));
}

ir::StoragePtr host_copy(const void* data, std::size_t count, DType stored, DType dtype) {
  ir::StoragePtr storage = ir::allocate_host(count * size_of(dtype));
  if (stored != dtype || stored == boolean) {
    ir::convert_elements(data, stored, storage->address_to_fill(), dtype, count);
  } else if (count > 0) {
    std::memcpy(storage->address_to_fill(), data, count * size_of(dtype));
  }
  return storage;
}

}  // namespace

Tensor from_buffer(const void* data, std::size_t count, DType stored, const Shape& shape,
                   const TensorOptions& options, SourceLocation location) {
  const OpCall call("tensor", location);
  if (shape.rank() > ir::max_rank) {
    refuse("expected a rank of at most {}, got {}", ir::max_rank, shape.rank());
  }
  for (const Dim& extent : shape) {
    if (!extent.is_constant() || extent < 0) {
      refuse("expected constant extents of 0 or more, got {}", shape);
    }
  }
  if (shape.elements() != count) {
    refuse("expected {} values for shape {}, got {}", shape.elements(), shape, count);
  }
  if (data == nullptr && count > 0) refuse("expected {} values, got a null pointer", count);
  const DType dtype = options.dtype.value_or(stored);
  if (is_complex(stored) && !is_complex(dtype))
    refuse("expected a complex dtype for complex values, got {}", dtype);
  const Device device = options.device ? *options.device : default_device();
  return from_storage({dtype, shape},
                      targets::transfer(host_copy(data, count, stored, dtype), device), device);
}

void detail::match_row_length(std::optional<std::size_t>& extent, std::size_t length) {
  if (extent && *extent != length) {
    fail("tensor: expected nested lists of one length, got {} and {}", *extent, length);
  }
  extent = length;
}

Tensor full(const Shape& shape, const Operand& value, const TensorOptions& options) {
  const OpCall call("full", value);
  return filled(shape, value, options, strong(value).dtype());
}

Tensor zeros(const Shape& shape, const TensorOptions& options, SourceLocation location) {
  const OpCall call("zeros", location);
  return filled(shape, Operand(0), options, f32);
}

Tensor ones(const Shape& shape, const TensorOptions& options, SourceLocation location) {
  const OpCall call("ones", location);
  return filled(shape, Operand(1), options, f32);
}

Tensor full_like(const Operand& x, const Operand& value, const TensorOptions& options) {
  const OpCall call("full_like", x);
  const TensorOptions like(options.dtype, options.device ? options.device : device_if_placed(x));
  return filled(x.shape(), value, like, strong(x).dtype());
}

Tensor zeros_like(const Operand& x, const TensorOptions& options) {
  const OpCall call("zeros_like", x);
  return full_like(x, 0, options);
}

Tensor ones_like(const Operand& x, const TensorOptions& options) {
  const OpCall call("ones_like", x);
  return full_like(x, 1, options);
}

Tensor arange(const Dim& stop, const TensorOptions& options, SourceLocation location) {
  const OpCall call("arange", location);
  return finished(iota(max(stop, 0)), options, i64);
}

Tensor arange(const Dim& start, const Dim& stop, const Dim& step, const TensorOptions& options,
              SourceLocation location) {
  const OpCall call("arange", location);
  const bool rises = ir::known_at_most(1, step);
  if (!rises && !ir::known_at_most(step, -1))
    refuse("expected a step that is never 0, got {}", step);
  const Dim count = rises ? (stop - start - 1) / step + 1 : (start - stop - 1) / -step + 1;
  return finished(iota(max(count, 0)) * step + start, options, i64);
}

Tensor detail::arange(double start, double stop, double step, const TensorOptions& options,
                      SourceLocation location) {
  const OpCall call("arange", location);
  const double count = std::ceil((stop - start) / step);
  if (!std::isfinite(count) || !std::isfinite(step) || count > 0x1p60) {
    refuse("expected finite bounds and a step that leads from one to the other, got {}, {} and {}",
           start, stop, step);
  }
  const Tensor steps = iota(static_cast<std::int64_t>(std::fmax(count, 0)));
  return finished(as_dtype(steps, f64) * step + start, options, f32);
}

Tensor linspace(double start, double stop, const Dim& count, const TensorOptions& options,
                SourceLocation location) {
  const OpCall call("linspace", location);
  const Tensor steps = iota(count);
  const Dim intervals = max(count - 1, 1);
  const Tensor values = as_dtype(steps, f64) * divide(stop - start, intervals) + start;
  return finished(where(steps == intervals, stop, values), options, f32);
}

Tensor linspace(double start, double stop, const Dim& count, Endpoint endpoint,
                const TensorOptions& options, SourceLocation location) {
  const OpCall call("linspace", location);
  if (endpoint == Endpoint::included) return linspace(start, stop, count, options);
  return narrow(linspace(start, stop, count + 1, options), 0, 0, count);
}

Tensor asarray(const Operand& x, const TensorOptions& options) {
  const OpCall call("asarray", x);
  const Tensor converted = options.dtype ? as_dtype(x, *options.dtype) : strong(x);
  return options.device ? converted.to(*options.device) : converted;
}

Tensor empty(const Shape& shape, const TensorOptions& options, SourceLocation location) {
  return zeros(shape, options, location);
}

Tensor empty_like(const Operand& x, const TensorOptions& options) {
  return zeros_like(x, options);
}

Tensor eye(const Dim& size, const TensorOptions& options, SourceLocation location) {
  return eye(size, size, 0, options, location);
}

Tensor eye(const Dim& rows, const Dim& columns, const Dim& diagonal, const TensorOptions& options,
           SourceLocation location) {
  const OpCall call("eye", location);
  return finished(diagonal_numbers(rows, columns) == diagonal, options, f32);
}

Tensor tril(const Operand& x, const Dim& diagonal) {
  const OpCall call("tril", x);
  return where(diagonal_numbers_of(x) <= diagonal, x, false);
}

Tensor triu(const Operand& x, const Dim& diagonal) {
  const OpCall call("triu", x);
  return where(diagonal_numbers_of(x) >= diagonal, x, false);
}

}  // namespace sinter
