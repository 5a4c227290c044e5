#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "graph/interpreter.h"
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

/// A sum, product, maximum or minimum of one term or more.
template <class Wide>
class Total {
 public:
  Total(Reduction kind, Scalar first) : kind_(kind), extreme_(first), wide_(widen<Wide>(first)) {}

  void include(Scalar term) {
    if (is_extreme()) {
      extreme_ = evaluate_elementwise(kind_ == Reduction::max ? Op::maximum : Op::minimum,
                                      term.dtype, std::array{extreme_, term});
    } else {
      wide_ = kind_ == Reduction::sum ? wide_ + widen<Wide>(term) : wide_ * widen<Wide>(term);
    }
  }
  Scalar value() const { return is_extreme() ? extreme_ : narrow(wide_, extreme_.dtype); }

 private:
  bool is_extreme() const { return kind_ == Reduction::max || kind_ == Reduction::min; }

  Reduction kind_;
  Scalar extreme_;
  Wide wide_;
};

}  // namespace sinter::ir::reference
