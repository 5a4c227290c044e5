#pragma once

#include <sinter/sinter.h>

#include <map>
#include <string>
#include <vector>

#include "tests/support/compare.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {

/// Where a library is tested: how it is made, and how a C program is built and run with it.
struct Platform {
  std::string name;
  LibraryOptions options;
  std::string compiler = "cc";
  std::string libraries = "-lm";
  /// What comes before the program on its command line.
  std::string launcher;
  /// A command that must have succeeded before the launcher is used.
  std::string preparation;
  std::string program = "main";

  static Platform native(Cpu cpu = Cpu::x86_64);
  static Platform aarch64();
  static Platform wasm32();
  static Platform windows();
  static Platform cuda();
  static Platform vulkan();

  bool is_gpu() const { return options.device != Device::cpu(); }
  /// What this machine lacks for it, or "".
  std::string missing() const;
};

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Platform& platform, std::ostream* stream) {
  *stream << platform.name;
}

/// Builds `source`, in strict C11, with every library in `folder`, and runs it there.
Outcome build_and_run(const Platform& platform, const TemporaryFolder& folder,
                      const std::string& source, const std::string& arguments = "");

/// A C program that makes a series of calls to a library, each on buffers of its own that have no
/// more alignment than the library asks for, and in no more arena than it asks for. It fails if a
/// call writes past either.
class CProgram {
 public:
  CProgram(Platform platform, const std::vector<EntryPoint>& entry_points);

  /// Those of a function's symbols, by name and in order.
  using Sizes = std::vector<std::pair<std::string, int>>;

  void call(const std::string& function, const Sizes& sizes, const Tensors& inputs);
  /// The same for a call that must fail, and gives no outputs. Its message joins `failures`.
  void call_in_vain(const std::string& function, const Tensors& inputs);
  void reset_state();
  /// Statements of C, which may use `context`.
  void add(const std::string& statements) { statements_ += statements; }

  /// The outputs of each call. Throws, with its message, if one fails.
  std::vector<Tensors> run() const;

  /// Of the last run, a line each.
  const std::string& failures() const { return failures_; }

  const TemporaryFolder& folder() const { return folder_; }
  const LibraryFiles& files() const { return files_; }
  Platform& platform() { return platform_; }

 private:
  /// In C, apart from the last.
  struct CallText {
    std::string before;
    std::string status = {};
    std::string checking = {};
    std::string giving = {};
    std::vector<TensorSpec> outputs = {};
  };
  CallText text_of_call(const std::string& function, const Sizes& sizes, const Tensors& inputs);

  Platform platform_;
  TemporaryFolder folder_;
  LibraryFiles files_;
  std::map<std::string, Graph> graphs_;
  std::string statements_;
  std::string inputs_;
  mutable std::string failures_;
  std::vector<std::vector<TensorSpec>> outputs_;
};

/// Runs each test on each platform, with the device that the library is for as the default one.
class PlatformTest : public ::testing::TestWithParam<Platform> {
 protected:
  void SetUp() override {
    if (const std::string lack = GetParam().missing(); !lack.empty()) GTEST_SKIP() << lack;
    set_default_device(GetParam().options.device);
  }
  void TearDown() override { set_default_device(previous_); }

  /// Compares with what this process computed: to the bit where the library has the same kernels.
  static void expect_same(const Tensors& actual, const Tensors& expected);

 private:
  Device previous_ = default_device();
};

#define SINTER_ON_EVERY_PLATFORM(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(                                                          \
      Platforms, Suite,                                                              \
      ::testing::Values(Platform::native(), Platform::aarch64(), Platform::wasm32(), \
                        Platform::windows(), Platform::cuda(), Platform::vulkan()),  \
      [](const auto& test) { return test.param.name; })

}  // namespace sinter::tests
