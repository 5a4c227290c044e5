#pragma once

#include <sinter/dtype.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

/// What dtypes hold, and how they combine.
namespace sinter {

struct FloatInfo {
  int bits = 0;
  /// The step from 1 to the next value.
  double eps = 0;
  /// The least and greatest finite values.
  double min = 0;
  double max = 0;
  double smallest_normal = 0;
  double smallest_subnormal = 0;
};
/// Throws unless `dtype` is floating, or complex: then it describes a part.
SINTER_API FloatInfo finfo(DType dtype);

struct IntegerInfo {
  int bits = 0;
  std::int64_t min = 0;
  std::uint64_t max = 0;
};
/// Throws unless `dtype` is an integer.
SINTER_API IntegerInfo iinfo(DType dtype);

/// `integral` is any integer, and `numeric` anything but a boolean.
enum class DTypeKind : std::uint8_t {
  bool_,
  signed_integer,
  unsigned_integer,
  integral,
  real_floating,
  numeric,
  complex_floating,
};
SINTER_API bool isdtype(DType dtype, DTypeKind kind);

/// The dtype of a sum of tensors of these dtypes. Throws for u64 with a signed integer.
SINTER_API DType result_type(DType a, DType b);
/// The same for tensors and numbers, whose ranks also matter: `result_type({x, y, 0.5})`.
SINTER_API DType result_type(std::initializer_list<Operand> operands);
SINTER_API DType result_type(const std::vector<Tensor>& operands);
/// Whether `to` holds every value of `from` exactly.
SINTER_API bool can_cast(DType from, DType to);

}  // namespace sinter
