#pragma once

#include <cstdint>
#include <type_traits>

#include "graph/types/scalar.h"

/// Sums and products are kept in a type wider than any dtype, and rounded or wrapped once.
namespace sinter::ir::reference {

/// Calls `body` with a zero of the type that accumulates `dtype`.
void with_accumulator(DType dtype, auto&& body) {
  if (is_floating(dtype)) {
    body(0.0L);
  } else {
    body(std::uint64_t{0});
  }
}

template <class Wide>
Wide widen(Scalar value) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return value.to_double();
  } else {
    return value.bits;
  }
}

inline Scalar narrow(long double total, DType dtype) {
  return Scalar::of(static_cast<double>(total), dtype);
}
inline Scalar narrow(std::uint64_t total, DType dtype) {
  return Scalar::of(total, dtype);
}

}  // namespace sinter::ir::reference
