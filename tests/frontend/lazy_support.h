#pragma once

#include <sinter/sinter.h>

#include <thread>
#include <vector>

#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"
#include "tests/support/devices.h"

namespace sinter::tests {

/// Runs each test with the CPU as the default device, for what only a device with plans shows.
class CpuTest : public ::testing::Test {
  DefaultDevice device_{Device::cpu()};
};

inline Tensor floats(const std::vector<float>& values) {
  return tensor(values);
}

inline bool is_evaluated(const Tensor& tensor) {
  return frontend::node_of(tensor).is_evaluated();
}

inline const void* address_of(const Tensor& tensor) {
  return frontend::storage_of(tensor)->address();
}

/// Plans and kernels that were new to this process, whether or not the disk cache held them.
inline std::int64_t new_plans() {
  return stats().plans_built + stats().plans_loaded;
}
inline std::int64_t new_kernels() {
  return stats().kernels_compiled + stats().kernels_loaded;
}

/// Calls `work(0)` to `work(count - 1)`, each on a thread of its own.
inline void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back([&, i] { EXPECT_NO_THROW(work(i)); });
}

}  // namespace sinter::tests
