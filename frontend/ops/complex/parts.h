#pragma once

#include <sinter/ops/complex.h>

namespace sinter::frontend {

/// The complex number `x + i y`, as two real tensors.
struct Parts {
  Tensor x;
  Tensor y;
};

inline Parts parts_of(const Tensor& z) {
  return {real(z), imag(z)};
}
inline Tensor from_parts(const Parts& z) {
  return complex(z.x, z.y);
}

}  // namespace sinter::frontend
