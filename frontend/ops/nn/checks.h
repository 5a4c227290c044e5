#pragma once

#include "frontend/ops/support/primitives.h"

namespace sinter::frontend {

inline void check_floating(const Tensor& x, int least_rank) {
  if (!is_floating(x.dtype()) || x.rank() < least_rank) {
    refuse("expected a floating input of rank {} or more, got {}", least_rank, type_of(x));
  }
}

/// `parameter` may be an empty handle.
inline void check_parameter(const char* name, const Tensor& parameter, const Shape& expected) {
  if (parameter.is_defined() && parameter.shape() != expected) {
    refuse("expected a {} of {}, got {}", name, expected, parameter.shape());
  }
}

}  // namespace sinter::frontend
