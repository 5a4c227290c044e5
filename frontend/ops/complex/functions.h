#pragma once

#include "frontend/ops/complex/parts.h"

/// Functions of complex numbers, over their parts. Branch cuts are those of C, where the sign of a
/// zero tells the side. Nothing overflows or vanishes on the way to a result that does not.
namespace sinter::frontend::complex_math {

Parts multiply(const Parts& a, const Parts& b);
Parts divide(const Parts& a, const Parts& b);
Parts pow(const Parts& base, const Parts& exponent);
Parts sign(const Parts& z);
Parts sqrt(const Parts& z);

Parts exp(const Parts& z);
Parts exp2(const Parts& z);
Parts expm1(const Parts& z);
Parts log(const Parts& z);
Parts log2(const Parts& z);
Parts log10(const Parts& z);
Parts log1p(const Parts& z);

Parts sinh(const Parts& z);
Parts cosh(const Parts& z);
Parts tanh(const Parts& z);
Parts sin(const Parts& z);
Parts cos(const Parts& z);
Parts tan(const Parts& z);

Parts asin(const Parts& z);
Parts acos(const Parts& z);
Parts atan(const Parts& z);
Parts asinh(const Parts& z);
Parts acosh(const Parts& z);
Parts atanh(const Parts& z);

}  // namespace sinter::frontend::complex_math
