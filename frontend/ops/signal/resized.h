#pragma once

#include <sinter/ops.h>

namespace sinter::frontend {

/// `x`, cut or padded with zeros to `length` elements on `axis`.
inline Tensor resized(const Tensor& x, int axis, const Dim& length) {
  if (x.shape(axis) == length) return x;
  const Dim kept = min(x.shape(axis), length);
  std::vector<PadWidth> widths(x.rank());
  widths[axis].after = length - kept;
  return pad(narrow(x, axis, 0, kept), widths);
}

}  // namespace sinter::frontend
