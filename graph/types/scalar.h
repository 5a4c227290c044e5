#pragma once

#include <sinter/dtype.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "graph/support/hash.h"

namespace sinter::ir {

/// Throws: `dtype` is complex, and only real numbers will do.
[[noreturn]] void fail_not_real(DType dtype);

/// One real value of any dtype, exactly. `bits` holds its bytes as they lie in memory,
/// zero-extended. So one of a complex dtype has no imaginary part, and cannot be loaded.
struct Scalar {
  DType dtype = f32;
  std::uint64_t bits = 0;

  template <Arithmetic T>
  static Scalar of(T value) {
    return load(dtype_of<T>(), &value);
  }
  /// `value` converted to `dtype`, as `cast` converts it.
  template <Arithmetic T>
  static Scalar of(T value, DType dtype) {
    return of(value).cast(dtype);
  }
  static Scalar load(DType dtype, const void* address) {
    if (is_complex(dtype)) fail_not_real(dtype);
    Scalar scalar{dtype, 0};
    std::memcpy(&scalar.bits, address, size_of(dtype));
    return scalar;
  }
  void store(void* address) const {
    const std::array<std::uint64_t, 2> words{bits, 0};
    std::memcpy(address, words.data(), size_of(dtype));
  }

  /// The least and greatest values of `dtype`; infinities for floats.
  static Scalar lowest(DType dtype);
  static Scalar highest(DType dtype);

  /// Integers wrap. Float to integer truncates and saturates, and NaN becomes 0. Conversion to a
  /// float rounds to nearest even; to f16 and bf16 it goes by way of f32, as PyTorch does.
  Scalar cast(DType target) const;
  double to_double() const;
  /// Sign-extends signed integers; converts floats as `cast` does.
  std::int64_t to_int64() const;

  friend bool operator==(const Scalar&, const Scalar&) = default;
};

inline void hash_into(Hasher& hasher, const Scalar& scalar) {
  hasher.add_all(scalar.dtype, scalar.bits);
}

/// Converts `count` elements as `Scalar::cast` does. Complex ones convert only to complex ones.
void convert_elements(const void* source, DType from, void* destination, DType to,
                      std::size_t count);

float f16_to_float(std::uint16_t bits);
float bf16_to_float(std::uint16_t bits);
std::uint16_t float_to_f16(float value);
std::uint16_t float_to_bf16(float value);

}  // namespace sinter::ir
