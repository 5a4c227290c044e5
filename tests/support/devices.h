#pragma once

#include <gtest/gtest.h>
#include <sinter/error.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace sinter {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Device& device, std::ostream* stream) {
  *stream << to_string(device);
}

namespace tests {

/// Whether to run the large tables whole, and the tests that need much time or memory.
inline bool is_full_run() {
  const char* setting = std::getenv("SINTER_TEST_FULL");
  return setting != nullptr && std::string_view(setting) == "1";
}

/// A Vulkan device that computes on the host's processors, and far more slowly than `cpu`.
bool is_software(Device device);

/// Whether to run a test's large form: never in software, and on the CPU only in a full run.
inline bool is_thorough_on(Device device) {
  return device == Device::cpu() ? is_full_run() : !is_software(device);
}

/// Vulkan lets a driver take a subnormal for 0, in an operand or a result, as NVIDIA's does in f32.
inline bool may_flush_subnormals(Device device) {
  return device.kind() == Device::Kind::vulkan;
}

/// Makes `device` the default one while it lives.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device) : previous_(default_device()) {
    set_default_device(device);
  }
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice() { set_default_device(previous_); }

 private:
  Device previous_;
};

/// Runs each test with the reference device as the default.
class ReferenceTest : public ::testing::Test {
  DefaultDevice device_{Device::reference()};
};

/// Runs each test once for each device, as the default one; skips a device that is absent. Derive
/// a suite from it, and name that suite in SINTER_ON_EVERY_DEVICE.
class DeviceTest : public ::testing::TestWithParam<Device> {
 protected:
  static Device device() { return GetParam(); }

  void SetUp() override {
    if (!is_available(device())) GTEST_SKIP() << to_string(device()) << " is not available";
    set_default_device(device());
  }
  void TearDown() override { set_default_device(previous_); }

 private:
  Device previous_ = default_device();
};

inline std::string device_name(const Device& device) {
  const std::string name = to_string(device);
  return name.substr(0, name.find(':'));
}

#define SINTER_ON_EVERY_DEVICE(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(                                                     \
      Devices, Suite,                                                           \
      ::testing::Values(::sinter::Device::reference(), ::sinter::Device::cpu(), \
                        ::sinter::Device::cuda(), ::sinter::Device::vulkan()),  \
      [](const auto& test) { return ::sinter::tests::device_name(test.param); })

/// A value may be off by `absolute + relative * |expected|`. NaN matches only NaN, and an infinity
/// only itself.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// A few roundings of `dtype`; nothing for integers and booleans.
inline Tolerance rounding_of(DType dtype) {
  switch (dtype) {
    case c64: return rounding_of(f32);
    case c128: return rounding_of(f64);
    case f16: return {2e-3, 1e-4};
    case bf16: return {1.6e-2, 1e-3};
    case f32: return {2e-6, 1e-6};
    case f64: return {1e-13, 1e-13};
    default: return {};
  }
}

inline ::testing::AssertionResult are_close(const std::vector<double>& actual,
                                            const std::vector<double>& expected,
                                            Tolerance tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << "expected " << expected.size() << " values, got " << actual.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    const double allowed = tolerance.absolute + tolerance.relative * std::fabs(expected[i]);
    if (std::isfinite(expected[i]) && std::fabs(actual[i] - expected[i]) <= allowed) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << actual.size() << " is "
                                         << actual[i] << ", expected " << expected[i];
  }
  return ::testing::AssertionSuccess();
}

/// The same dtype and shape, and values within `tolerance`; integers must be equal. The tensors may
/// be on different devices. Use it as `EXPECT_TRUE(is_close(actual, expected))`.
inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                           Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << "expected " << to_string(expected.dtype()) << expected.shape() << ", got "
           << to_string(actual.dtype()) << actual.shape();
  }
  if (is_complex(actual.dtype()))
    return is_close(view_as_real(actual), view_as_real(expected), tolerance);
  if (is_floating(actual.dtype())) {
    return are_close(actual.to_vector<double>(), expected.to_vector<double>(), tolerance);
  }
  // A double does not hold every 64-bit integer.
  const std::vector<std::int64_t> got = actual.to_vector<std::int64_t>();
  const std::vector<std::int64_t> wanted = expected.to_vector<std::int64_t>();
  const auto [left, right] = std::mismatch(got.begin(), got.end(), wanted.begin());
  if (left == got.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "element " << left - got.begin() << " of " << got.size()
                                       << " is " << *left << ", expected " << *right;
}

inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected) {
  return is_close(actual, expected, rounding_of(expected.dtype()));
}

inline ::testing::AssertionResult is_equal(const Tensor& actual, const Tensor& expected) {
  return is_close(actual, expected, {});
}

/// The given shape and row-major values, whatever the dtype; exactly, unless told otherwise.
inline ::testing::AssertionResult holds(const Tensor& actual, const Shape& shape,
                                        const std::vector<double>& values,
                                        Tolerance tolerance = {}) {
  if (actual.shape() != shape) {
    return ::testing::AssertionFailure() << "expected " << shape << ", got " << actual.shape();
  }
  return are_close(actual.to_vector<double>(), values, tolerance);
}

/// `action` throws an Error whose message has each of `parts` in it.
inline ::testing::AssertionResult fails_with(const std::function<void()>& action,
                                             const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Error& error) {
    for (const std::string& part : parts) {
      if (std::string_view(error.what()).find(part) != std::string_view::npos) continue;
      return ::testing::AssertionFailure() << "no \"" << part << "\" in: " << error.what();
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tests
}  // namespace sinter
