#include <gmock/gmock.h>
#include <unistd.h>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "tests/frontend/lazy_support.h"
#include "tests/support/changed_settings.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::Not;

std::string at_line(int line) {
  return text("at {}:{}", __FILE_NAME__, line);
}

ChangedSettings switched(bool Settings::* flag, bool value = true) {
  return ChangedSettings([=](Settings& wanted) { wanted.*flag = value; });
}

std::int64_t launches_of(const std::function<void()>& work) {
  const std::int64_t before = stats().kernels_launched;
  work();
  return stats().kernels_launched - before;
}

class Debugging : public DeviceTest {
 protected:
  static bool has_kernels() { return device() != Device::reference(); }
  /// What was logged since the last call.
  std::string take_log() const {
    std::string logged = std::filesystem::exists(log_) ? ir::read_file(log_) : "";
    std::filesystem::remove(log_);
    return logged;
  }

  TemporaryFolder folder;

 private:
  const std::filesystem::path log_ = folder / "log";
  const ChangedSettings logging_{[&](Settings& wanted) { wanted.log_file = log_; }};
};
SINTER_ON_EVERY_DEVICE(Debugging);

TEST_P(Debugging, TheFirstNanIsNamedEvenIfItIsFusedAway) {
  const ChangedSettings on = switched(&Settings::check_finite);
  const Scope scope("block");
  const Tensor shifted = floats({3, 1, 0, 5}) - 2;
  const int line = __LINE__ + 1;
  const Tensor root = sqrt(shifted);
  const Tensor hidden = where(root > 0, root, 0);
  EXPECT_TRUE(fails_with(
      [&] { hidden.to_vector<float>(); },
      {"sqrt in block " + at_line(line) + " gives NaN in 2 of the 4 elements of f32[4]"}));
  const ChangedSettings off = switched(&Settings::check_finite, false);
  EXPECT_TRUE(holds(hidden, {4}, {1, 0, 0, std::sqrt(3.0)}, rounding_of(f32)));
}

TEST_P(Debugging, AComplexNumberIsNanIfEitherPartIs) {
  const ChangedSettings on = switched(&Settings::check_finite);
  const Tensor z = complex(floats({1, 0, 2}), floats({1, 0, 0}));
  EXPECT_TRUE(
      fails_with([&] { eval({z / z}); }, {"divide", "NaN in 1 of the 3 elements of c64[3]"}));
}

TEST_P(Debugging, AnInfinityStopsAFunctionThatWasCompiledBeforeAndKeepsItsState) {
  Tensor weights = floats({1, 2});
  const int line = __LINE__ + 1;
  const auto step = compile([&](const Tensor& x) { weights = weights / x; }, State{weights});
  step(floats({1, 2}));
  const ChangedSettings on = switched(&Settings::check_finite);
  EXPECT_TRUE(fails_with([&] { step(floats({2, 0})); },
                         {"divide " + at_line(line) + " gives an infinity in 1 of"}));
  EXPECT_TRUE(holds(weights, {2}, {1, 1}));
  EXPECT_TRUE(fails_with([&] { step(floats({NAN, 1})); }, {"gives NaN", "it reads a NaN from "}));
  step(floats({2, 4}));
  EXPECT_TRUE(holds(weights, {2}, {0.5, 0.25}));
}

TEST_P(Debugging, AFaultInADerivativeIsReportedAtTheForwardLine) {
  const ChangedSettings on = switched(&Settings::check_finite);
  const int line = __LINE__ + 1;
  const auto root = [](const Tensor& x) { return sqrt(x); };
  const Tensor slope = grad([&](const Tensor& x) { return sum(root(x)); })(floats({0, 1}));
  EXPECT_TRUE(fails_with([&] { eval({slope}); }, {"sqrt", at_line(line), "an infinity in 1 of"}));
}

TEST_P(Debugging, AMaskAndAnOverflowWithinOneCallAreNoFaults) {
  const ChangedSettings on = switched(&Settings::check_finite);
  const Tensor x = floats({-200, 0});
  const Tensor masked = where(x < 0, -INFINITY, sigmoid(x));
  EXPECT_TRUE(holds(exp(masked * 0.5 - 0.25), {2}, {0, 1}));
}

TEST_P(Debugging, EagerEvaluatesEachOperationOutsideTraces) {
  const ChangedSettings on = switched(&Settings::eager);
  Tensor x = floats({1, 2});
  EXPECT_TRUE(is_evaluated(x + x));
  EXPECT_TRUE(holds(compile(grad([](const Tensor& v) { return sum(v * v); }))(x), {2}, {2, 4}));
  EXPECT_TRUE(holds(cond(sum(x) > 0, [&] { return x + x; }, [&] { return x; }), {2}, {2, 4}));
}

TEST_P(Debugging, MemoryIsCountedLimitedAndReleased) {
  constexpr std::int64_t mebibyte = 1 << 20;
  const Tensor x = tensor(std::vector<float>(mebibyte / 4, 1));
  reset_peak_memory();
  const std::int64_t start = memory_info().active_bytes;
  {
    const Tensor y = x + x;
    eval({y});
    EXPECT_EQ(memory_info().active_bytes, start + mebibyte);
  }
  EXPECT_EQ(memory_info().active_bytes, start);
  EXPECT_THAT(memory_info().peak_bytes - start, AllOf(Ge(mebibyte), Lt(2 * mebibyte)));
  EXPECT_GE(memory_info().cached_bytes, has_kernels() ? mebibyte : 0);
  release_memory();
  // Vulkan keeps the rest of the allocation that `x` lies in.
  if (device() != Device::vulkan()) {
    EXPECT_EQ(memory_info().cached_bytes, 0);
  }

  const Tensor y = x + x;
  {
    const ChangedSettings limited(
        [&](Settings& wanted) { wanted.memory_limit = start + mebibyte / 2; });
    EXPECT_EQ(memory_info().limit_bytes, start + mebibyte / 2);
    EXPECT_TRUE(fails_with([&] { eval({y}); },
                           {"out of memory", "1048576 more would pass the memory_limit"}));
    EXPECT_EQ(memory_info().active_bytes, start);
  }
  EXPECT_EQ(y.to_vector<float>().back(), 2);
}

class KernelDebugging : public Debugging {
 protected:
  void SetUp() override {
    Debugging::SetUp();
    if (!has_kernels()) GTEST_SKIP() << "the reference device has no kernels";
  }
};
SINTER_ON_EVERY_DEVICE(KernelDebugging);

TEST_P(KernelDebugging, FusionCanBeTurnedOff) {
  const auto f = compile([](const Tensor& x) { return sum(abs(x + x) * x); });
  const Tensor x = floats({1, -2});
  const auto call = [&] { EXPECT_EQ(f(x).item<float>(), -6); };
  {
    const ChangedSettings off = switched(&Settings::fusion, false);
    EXPECT_EQ(launches_of(call), 4);
  }
  EXPECT_EQ(launches_of(call), 1);
}

TEST_P(KernelDebugging, EachCompilationIsLoggedWithItsCause) {
  const ChangedSettings on = switched(&Settings::log_compiles);
  const Scope scope(to_string(device()));  // Or the cause would be that the device changed.
  const int line = __LINE__ + 1;
  const auto f = [](const Tensor& x, int axis) { return max(x, {axis}); };
  const auto logged_for = [&](const Shape& shape, DType dtype, int axis) {
    const Tensor x = reshape(tensor(std::vector<double>(shape.elements().value()), dtype), shape);
    eval({x});
    take_log();
    eval({compile([&](const Tensor& v) { return f(v, axis); })(x)});
    return take_log();
  };
  EXPECT_THAT(
      logged_for({5, 37}, f32, 1),
      AllOf(HasSubstr(text("for max in {} {}", device(), at_line(line))), HasSubstr("the first")));
  EXPECT_EQ(logged_for({5, 37}, f32, 1), "");
  EXPECT_THAT(logged_for({6, 37}, f32, 1), HasSubstr("extent of axis 0 changed from 5 to 6"));
  EXPECT_THAT(logged_for({6, 37}, i32, 1), HasSubstr("dtype changed from f32 to i32"));

  const auto scaled_by = [](double factor) {
    eval({compile([=](const Tensor& v) { return v * factor; })(floats({1, 2}))});
  };
  scaled_by(0.375);
  scaled_by(0.625);
  EXPECT_THAT(take_log(), HasSubstr("the constant 0.375 changed to 0.625"));
}

TEST_P(KernelDebugging, AKernelThatDiffersFromTheReferenceIsLogged) {
  const ChangedSettings on = switched(&Settings::check_kernels);
  // Each kernel's operands are overwritten later, one by an update of state in place.
  Tensor state = floats({3, 1, 2});
  const auto step = compile([&] { state = cumsum(sort(state * 2), 0) + 1; }, State{state});
  step();
  step();
  EXPECT_TRUE(holds(state, {3}, {7, 21, 47}));
  EXPECT_EQ(take_log(), "");

  // The interpreter multiplies in double precision, where these products cancel. In f32 they
  // overflow.
  const Tensor left = tensor(std::vector<float>{1e30F, -1e30F, 1e30F, -1e30F}, {2, 2});
  const int line = __LINE__ + 1;
  eval({matmul(left, abs(left))});
  EXPECT_THAT(take_log(), AllOf(HasSubstr("matmul " + at_line(line)),
                                HasSubstr("differs from the reference in 4 of 4")));
}

TEST_P(KernelDebugging, TheGraphIsDumpedAfterEachPass) {
  const ChangedSettings on([&](Settings& wanted) { wanted.dump_dir = folder / "dumps"; });
  eval({softmax(floats({1, 2}))});
  const auto dumped = [&](const char* name) {
    return ir::read_file(folder / "dumps/graph0000" / name);
  };
  EXPECT_THAT(dumped("0-traced.txt"), HasSubstr("f32[2] = softmax(%0, axes = [0])"));
  EXPECT_THAT(dumped("1-inline.txt"), AllOf(HasSubstr("= exp("), Not(HasSubstr("= softmax("))));
  EXPECT_THAT(run_in(folder.path(), "cat dumps/graph0000/*-fuse.txt").output,
              HasSubstr("kernel 0: softmax ("));
}

TEST_P(KernelDebugging, TheProfilerTimesEachKernelUnderItsScope) {
  const auto f = compile([](const Tensor& x) {
    const Scope outer("model");
    const Tensor product = [&] {
      const Scope inner("\"dense\"");
      return matmul(x, x);
    }();
    return sort(product);
  });
  const Tensor x = tensor(std::vector<float>(64 * 64, 1), {64, 64});
  for (int i = 0; i < 3; ++i) f(x);  // Enough for a GPU to replay a recording.
  Profiler profiler;
  f(x);
  on_threads(1, [&](int) { EXPECT_EQ(f(x).to_vector<std::uint64_t>()[0], 64); });
  const Profile profile = profiler.stop();
  f(x);
  EXPECT_EQ(profiler.stop().events.size(), profile.events.size());

  const auto product = std::ranges::find(profile.kernels, "model/\"dense\"", &KernelTime::scope);
  ASSERT_NE(product, profile.kernels.end());
  EXPECT_THAT(product->name, HasSubstr("matmul"));
  EXPECT_THAT(product->source, HasSubstr(__FILE_NAME__));
  EXPECT_EQ(product->device, device());
  EXPECT_EQ(product->calls, 2);
  EXPECT_GT(product->seconds, 0);
  // On a CPU, the keys to sort by are its epilogue.
  EXPECT_THAT(product->operations / 2, AllOf(Ge(2 * 64 * 64 * 64), Lt((2 * 64 + 32) * 64 * 64)));
  double total = 0;
  double end = 0;
  for (const ProfileEvent& event : profile.events) {
    EXPECT_GE(event.start, end - 1e-12);
    end = event.start + event.duration;
    total += event.duration;
  }
  ASSERT_EQ(profile.scopes.size(), 3);
  EXPECT_EQ(profile.scopes[1].scope, "model");
  EXPECT_NEAR(profile.scopes[1].seconds, total, 1e-9);
  EXPECT_EQ(profile.scopes[2].seconds, product->seconds);
  EXPECT_THAT(to_string(profile),
              AllOf(ContainsRegex(" 2 .*matmul.* in model/\"dense\" at debug_test"),
                    HasSubstr("2    \"dense\"\n")));

  save_trace(profile, folder / "trace.json");
  if (run_in(folder.path(), "command -v jsonschema").status != 0)
    GTEST_SKIP() << "the jsonschema program is not installed";
  const Outcome check = run_in(
      folder.path(), "jsonschema -i trace.json '" SINTER_SOURCE_DIR "/docs/trace.schema.json'");
  EXPECT_EQ(check.status, 0) << check.errors;
}

TEST_F(CpuTest, KernelsAreNamedForPerf) {
  const std::string map = text("/tmp/perf-{}.map", getpid());
  const ChangedSettings on = switched(&Settings::perf_map);
  eval({softmax(floats({1, 2}))});
  EXPECT_THAT(ir::read_file(map),
              ContainsRegex("[0-9a-f]+ [0-9a-f]+ sinter: softmax \\[row_reduction\\]\n"));
  std::filesystem::remove(map);
}

}  // namespace
}  // namespace sinter::tests
