#pragma once

#include <sinter/train/metrics.h>

namespace sinter::train {

/// For statistics that are a sum and what it is to be divided by.
inline MetricRule quotient_rule() {
  return {.finish = [](const std::vector<double>& sums) { return std::vector{sums[0] / sums[1]}; }};
}

}  // namespace sinter::train
