#pragma once

#include <sinter/ops.h>

#include <algorithm>
#include <random>
#include <vector>

namespace bench {

/// A chain in which each node also reads any one of the 200 before it.
inline sinter::Tensor tangled_chain(const sinter::Tensor& x, int nodes) {
  std::minstd_rand numbers(1);  // NOLINT(bugprone-random-generator-seed): the graph must repeat.
  std::vector<sinter::Tensor> values{x};
  for (int i = 0; i < nodes; ++i) {
    const sinter::Tensor& earlier = values[i - numbers() % std::min(i + 1, 200)];
    values.push_back(i % 2 == 0 ? values.back() + earlier : values.back() * earlier);
  }
  return values.back();
}

}  // namespace bench
