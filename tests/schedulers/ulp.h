#pragma once

#include <sinter/device.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace sinter::tests {

using Limits = std::numeric_limits<float>;

inline std::vector<float> special_values() {
  std::vector<float> values{Limits::quiet_NaN()};
  for (const float value :
       {0.0F, Limits::denorm_min(), 1e-40F, Limits::min(), 0.5F, 1.0F, 2.0F, 2.5F, 3.0F, 88.7F,
        103.9F, 16777215.0F, 1e10F, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

/// Whether `device` may take `x` for a zero.
inline bool may_vanish(Device device, double x) {
  return device.kind() == Device::Kind::vulkan && x != 0 && std::fabs(x) < Limits::min();
}

/// NaN, infinities and zeros must be exact, signs included.
inline double ulp_error(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : Limits::infinity();
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(exact)) return Limits::infinity();
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : Limits::infinity();
  return std::fabs(actual - exact) /
         std::ldexp(1.0, std::max(std::ilogb(exact), Limits::min_exponent - 1) - 23);
}

}  // namespace sinter::tests
