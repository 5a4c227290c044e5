#pragma once

#include <limits>

namespace sinter::tests {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

}  // namespace sinter::tests
