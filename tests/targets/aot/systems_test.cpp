#include <gmock/gmock.h>

#include "graph/support/fail.h"
#include "tests/targets/aot/c_program.h"

// Libraries for other operating systems, and what every platform's runtime must keep to.
namespace sinter::tests {
namespace {

using ::testing::HasSubstr;

class LibraryForSystem : public ::testing::Test {
 protected:
  static Graph network() {
    const Tensor weights = small_integers({96, 40});
    return trace([&](const Tensor& x) { return softmax(matmul(x, weights), 1); },
                 {{"x", f32, {Dim("rows", 1, 64), 96}}});
  }
  std::string output_of(const std::string& command) const {
    const Outcome outcome = run_in(folder.path(), command);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.errors;
    EXPECT_EQ(outcome.errors, "") << command;
    return outcome.output;
  }
  bool lacks(const std::string& programs) const {
    return run_in(folder.path(), "for each in " + programs + "; do command -v $each || exit; done")
               .status != 0;
  }

  TemporaryFolder folder;

 private:
  DefaultDevice device_{Device::cpu()};
};

/// It calls two libraries, and needs no header of a C library.
constexpr const char* two_callers = R"(
  #include "model.h"
  #include "other.h"
  _Alignas(64) char arena[model_ARENA_BYTES + other_ARENA_BYTES];
  float x[96], y[40];
  int main(void) {
    const model_context first = {.arena = arena};
    const other_context second = {.arena = arena};
    int64_t bytes;
    return model_run_arena_bytes(1, &bytes) || model_run(&first, 1, x, y) ||
           other_run(&second, 1, x, y) || y[0] != 1.0F / 40;
  }
)";

/// Stands for macOS's C library, with all that these libraries may ask of it.
constexpr const char* system_stub = R"(--- !tapi-tbd
tbd-version: 4
targets: [x86_64-macos, arm64-macos]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [x86_64-macos, arm64-macos]
    symbols: [dyld_stub_binder, ___chkstk_darwin, _memcpy, _memset, _bzero, ___bzero]
...
)";

TEST_F(LibraryForSystem, ForMacOsLinksWithLld) {
  if (lacks("clang ld.lld")) GTEST_SKIP() << "clang and lld are not installed";
  ir::write_file(folder / "main.c", two_callers);
  ir::write_file(folder / "libSystem.tbd", system_stub);
  for (const auto& [cpu, name] : {std::pair(Cpu::aarch64, "arm64"), {Cpu::x86_64, "x86_64"}}) {
    const LibraryOptions options{.cpu = cpu, .threads = 2, .os = Os::macos};
    write_library(network(), folder.path(), "model", options);
    write_library(network(), folder.path(), "other",
                  {.cpu = cpu == Cpu::aarch64 ? cpu : Cpu::baseline, .os = Os::macos});
    output_of(
        text("clang --target={}-apple-macos12 -ffreestanding -nostdlibinc -fuse-ld=lld -L. main.c "
             "libmodel.a libother.a -o main",
             name));
    EXPECT_EQ(ir::read_file(folder / "main").substr(0, 4), "\xcf\xfa\xed\xfe");
    EXPECT_THAT(ir::read_file(folder / "main"), HasSubstr("SINTERWT"));
  }
}

TEST_F(LibraryForSystem, ForWindowsPicksItsCodeAndLinksBesideAnother) {
  const Platform windows = Platform::windows();
  if (const std::string lack = windows.missing(); !lack.empty()) GTEST_SKIP() << lack;
  write_library(network(), folder.path(), "model", {.threads = 2, .os = Os::windows});
  write_library(network(), folder.path(), "other", windows.options);
  EXPECT_EQ(build_and_run(windows, folder, two_callers).status, 0);
}

TEST_F(LibraryForSystem, ForWindowsHasTheSinesOfLargeAngles) {
  if (const std::string lack = Platform::windows().missing(); !lack.empty()) GTEST_SKIP() << lack;
  const auto f = [](const Tensors& in) {
    return Tensors{sin(in[0]), cos(in[0]), sin(astype(in[0], f32))};
  };
  CProgram program(Platform::windows(), {{"run", trace(f, {{"x", f64, {4}}})}});
  const Tensors x{tensor({0.5, 3e9, -1e22, 3e38}, f64)};
  program.call("run", {}, x);
  const Tensors results = program.run()[0];
  for (std::size_t i = 0; i < results.size(); ++i) {
    const double error = results[i].dtype() == f64 ? 1e-15 : 1e-6;
    EXPECT_TRUE(is_close(results[i], f(x)[i], {error, error}));
  }
}

TEST_F(LibraryForSystem, ForWindowsGrowsTheStackOfANewThread) {
  const Platform windows = Platform::windows();
  if (const std::string lack = windows.missing(); !lack.empty()) GTEST_SKIP() << lack;
  // The seats of so many threads take several pages.
  write_library(trace([](const Tensor& x) { return x + 1; }, {{"x", f32, {1 << 24}}}),
                folder.path(), "model", {.cpu = Cpu::baseline, .threads = 256, .os = Os::windows});
  const Outcome outcome = build_and_run(windows, folder, R"(
    #include <stdlib.h>
    #include <windows.h>
    #include "model.h"
    _Alignas(64) char arena[model_ARENA_BYTES];
    int in_turn(void* most, int count, model_task task, void* closure) {
      *(int*)most = count;
      while (count-- > 0) task(closure, count);
      return 0;
    }
    DWORD WINAPI call(void* most) {
      const model_context context = {.arena = arena, .parallel_for = in_turn, .user = most};
      float *x = calloc(1 << 24, 4), *y = calloc(1 << 24, 4);
      return model_run(&context, x, y) || y[0] != 1 || y[(1 << 24) - 1] != 1;
    }
    int main(void) {
      int most = 0;
      DWORD status = 1;
      HANDLE thread = CreateThread(NULL, 0, call, &most, 0, NULL);
      WaitForSingleObject(thread, INFINITE);
      GetExitCodeThread(thread, &status);
      printf("%d", most);
      return status;
    })");
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_GT(std::stoi(outcome.output), 128);
}

TEST_F(LibraryForSystem, EveryRuntimeDefinesOnlyItsLibrarysSymbols) {
  if (lacks("clang")) GTEST_SKIP() << "clang is not installed";
  const Tensor weights = small_integers({8, 8});
  const Graph product =
      trace([&](const Tensor& x) { return matmul(x, weights); }, {{"x", f32, {8, 8}}});
  const Graph negation = trace([](const Tensor& x) { return -x; }, {{"x", f32, {8}}});
  std::vector<std::pair<Graph, LibraryOptions>> libraries{
      {negation, {.cpu = Cpu::aarch64}},
      {negation, {.cpu = Cpu::wasm32, .threads = 1}},
      {negation, {.cpu = Cpu::wasm32, .threads = 2}},
      {negation, {.cpu = Cpu::baseline, .os = Os::windows}},
      {negation, {.cpu = Cpu::baseline, .os = Os::macos}},
      {negation, {.cpu = Cpu::aarch64, .os = Os::macos}},
      {negation, {.device = Device::vulkan()}}};
  if (SINTER_HAS_CUDA) {
    libraries.push_back({negation, {.device = Device::cuda()}});
    libraries.push_back({product, {.device = Device::cuda()}});
  }
  for (const auto& [graph, options] : libraries) {
    write_library(graph, folder.path(), "model", options);
    // COFF shares constants under names that spell their values.
    EXPECT_EQ(output_of("$(clang -print-prog-name=llvm-nm) -gj --defined-only libmodel.a >symbols; "
                        "grep -c '^_\\?model_run$' symbols; "
                        "grep -v '^$\\|:$\\|^_\\?model_\\|^__[a-z]*@' symbols; true"),
              "1\n")
        << to_string(options.cpu) << " " << to_string(options.os) << " "
        << to_string(options.device);
  }
}

TEST_F(LibraryForSystem, ALongNameStillHasARuntimeOfItsOwn) {
  const std::string stem(100, 'm');
  const Graph graph = trace([](const Tensor& x) { return -x; }, {{"x", f32, {8}}});
  for (const char* last : {"1", "2"})
    write_library(graph, folder.path(), stem + last, {.cpu = Cpu::baseline});
  output_of("cc -shared -Wl,--whole-archive lib*.a -Wl,--no-whole-archive,--no-undefined");
}

TEST_F(LibraryForSystem, IsRefusedWhereThereIsNone) {
  const auto refuses = [&](const LibraryOptions& options, const std::string& cause) {
    return fails_with([&] { write_library(network(), folder.path(), "model", options); }, {cause});
  };
  EXPECT_TRUE(refuses({.cpu = Cpu::aarch64, .os = Os::windows}, "needs an x86-64 processor"));
  EXPECT_TRUE(refuses({.cpu = Cpu::wasm32, .os = Os::macos}, "no operating system"));
  EXPECT_TRUE(refuses({.device = Device::vulkan(), .os = Os::windows}, "needs Linux"));
  EXPECT_TRUE(fails_with([] { parse_os("beos"); }, {"linux, windows or macos", "beos"}));
  EXPECT_EQ(to_string(parse_os("linux")), "linux");
}

}  // namespace
}  // namespace sinter::tests
