#pragma once

#include <functional>

#include "graph/reference/primitives.h"

namespace sinter::ir::reference {

/// The real part of `source` for a `part` of 0, and the imaginary part for 1.
void take_part(const Array& source, int part, Array& result);
void join_parts(const Array& real, const Array& imaginary, Array& result);

/// Runs `compute` on the real parts of the complex operands, and again on their imaginary parts.
void for_each_part(Op op, Operands operands, Array& result,
                   const std::function<void(Operands, Array&)>& compute);

}  // namespace sinter::ir::reference
