#include "targets/cpu/cpu_executable.h"

#include <gmock/gmock.h>
#include <sinter/stats.h>

#include <atomic>
#include <cfenv>
#include <numeric>
#include <thread>

#include "targets/host/host_cpu.h"
#include "tests/targets/target_helpers.h"

/// Plans and kernels here are written by hand, so that only the executor is under test.
namespace sinter::targets {
namespace {

using ir::InputKind;
using testing::HasSubstr;
using Numbers = std::vector<std::int32_t>;

template <class T>
T* pointer(std::uint64_t argument) {
  return reinterpret_cast<T*>(argument);
}

/// (source, destination, addend). Each value passes through the worker's scratch, where another
/// worker would disturb it.
int add_kernel(const std::uint64_t* arguments, void* scratch, std::int64_t begin,
               std::int64_t end) {
  auto* held = static_cast<volatile std::int32_t*>(scratch);
  for (std::int64_t i = begin; i < end; ++i) {
    *held = pointer<std::int32_t>(arguments[0])[i];
    pointer<std::int32_t>(arguments[1])[i] = *held + static_cast<std::int32_t>(arguments[2]);
  }
  return 0;
}

/// (status, value)
int status_kernel(const std::uint64_t* arguments, void* /*scratch*/, std::int64_t /*begin*/,
                  std::int64_t /*end*/) {
  *pointer<std::int32_t>(arguments[0]) = static_cast<std::int32_t>(arguments[1]);
  return 0;
}

/// (arrivals, quotients). No task ends before a second one has begun.
int meeting_kernel(const std::uint64_t* arguments, void* /*scratch*/, std::int64_t begin,
                   std::int64_t end) {
  const std::atomic_ref arrivals(*pointer<std::int32_t>(arguments[0]));
  ++arrivals;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (arrivals < 2) {
    if (std::chrono::steady_clock::now() > deadline) return 1;
    std::this_thread::yield();
  }
  const volatile float three = 3;
  for (std::int64_t i = begin; i < end; ++i) pointer<float>(arguments[1])[i] = 1 / three;
  return 0;
}

class CpuExecutableTest : public testing::Test {
 protected:
  static constexpr int workers = 4;
  static constexpr int scratch_bytes = 64 * workers;

  KernelLaunch add(const Buffer& source, const Buffer& destination,
                   const ScalarArgument& addend) const {
    return {.buffers = {{source, true, false}, {destination, false, true}},
            .scalars = {addend},
            .tasks = n,
            .scratch_bytes = 64,
            .scratch = arena_buffer()};
  }
  static CpuExecutable prepare(const ir::Graph& graph, const Plan& plan) {
    return {graph, plan, workers, {add_kernel, status_kernel, meeting_kernel}, nullptr};
  }

  Target& host = target_for(Device::reference());
  const Dim n{"n"};
  const ir::TensorType vector{i32, {n}};
};

TEST_F(CpuExecutableTest, AddressesScalarsAndSymbolsFollowEachCall) {
  const ir::Graph graph =
      graph_of_inputs({{InputKind::argument, vector}, {InputKind::scalar, {i32, {}}}});
  const Buffer temporary = arena_buffer(scratch_bytes);
  const CpuExecutable executable =
      prepare(graph, {.steps = {add(input_buffer(0), temporary, ScalarInput{1}),
                                add(temporary, result_buffer(0), 100 * n + 1),
                                Copy{temporary, result_buffer(0, 4 * n), 4 * n}},
                      .arena_bytes = scratch_bytes + 4 * n,
                      .results = {8 * n},
                      .outputs = {result_buffer(0), input_buffer(0), result_buffer(0)}});
  const auto run = [&](const Numbers& values, std::int32_t addend) {
    const std::vector<Argument> arguments{{upload(host, values)},
                                          {nullptr, ir::Scalar::of(addend)}};
    const auto outputs = executable.run(graph, arguments, binding(n, std::ssize(values)));
    EXPECT_THAT(outputs, testing::ElementsAre(outputs[2], arguments[0].storage, outputs[0]));
    return download<std::int32_t>(host, outputs[0]);
  };
  const std::int64_t launched = stats().kernels_launched;
  EXPECT_EQ(run({1, 2}, 10), (Numbers{212, 213, 11, 12}));
  EXPECT_EQ(run({5}, -7), (Numbers{99, -2}));
  EXPECT_EQ(run({}, 1), Numbers{});
  EXPECT_EQ(stats().kernels_launched - launched, 4);
  EXPECT_GE(stats().arena_bytes, scratch_bytes + 8);
}

TEST_F(CpuExecutableTest, StateIsUpdatedInPlaceOnlyIfNoOneCanSeeIt) {
  const ir::Graph graph = graph_of_inputs({{InputKind::state, vector}});
  const CpuExecutable executable =
      prepare(graph, {.steps = {add(input_buffer(0), input_buffer(0), ir::Scalar::of(1))},
                      .arena_bytes = scratch_bytes,
                      .outputs = {input_buffer(0)}});
  std::vector<Argument> arguments{{upload<std::int32_t>(host, {1, 2})}};
  const auto step = [&] { return executable.run(graph, arguments, binding(n, 2))[0]; };
  const ir::StoragePtr updated = step();
  EXPECT_EQ(updated, arguments[0].storage);
  EXPECT_EQ(download<std::int32_t>(host, step()), (Numbers{3, 4}));
  EXPECT_EQ(download<std::int32_t>(host, updated), (Numbers{2, 3}));

  Numbers mapped{7, 8};
  arguments[0].storage = std::make_shared<ir::Storage>(Device::cpu(), mapped.data(), 8,
                                                       ir::Storage::Access::read_only);
  EXPECT_EQ(download<std::int32_t>(host, step()), (Numbers{8, 9}));
  EXPECT_EQ(mapped, (Numbers{7, 8}));
}

TEST_F(CpuExecutableTest, AFailureNamesItsNodeAndStopsBeforeStateChanges) {
  ir::Graph graph = graph_of_inputs({{InputKind::state, vector}, {InputKind::scalar, {i32, {}}}});
  const ir::NodeId gather = graph.add(ir::Op::gather, {0, 0}, ir::AxisAttributes{0});
  for (const ir::NodeId id : {ir::NodeId{1}, gather}) graph.nodes[id].origin.function = "take";
  const KernelLaunch check{.kernel = 1,
                           .buffers = {{status_buffer(), false, true}},
                           .scalars = {ScalarInput{1}},
                           .tasks = 1};
  const CpuExecutable executable =
      prepare(graph, {.steps = {check, add(input_buffer(0), input_buffer(0), Dim(1))},
                      .arena_bytes = scratch_bytes,
                      .outputs = {input_buffer(0)},
                      .requirements = {{n - 1, 1, "expected an element"}}});
  std::vector<Argument> arguments{{upload<std::int32_t>(host, {5})},
                                  {nullptr, ir::Scalar::of(static_cast<int>(gather) + 1)}};
  EXPECT_EQ(error_from([&] { executable.run(graph, arguments, binding(n, 1)); }),
            "take: an index is out of range");
  arguments[1].scalar = ir::Scalar::of(0);
  EXPECT_THAT(error_from([&] { executable.run(graph, arguments, binding(n, 0)); }),
              HasSubstr("take: expected an element"));
  EXPECT_THAT(error_from([&] { executable.run(graph, arguments, binding(n, 2)); }),
              HasSubstr("input 0 is not 8 bytes"));
  EXPECT_EQ(download<std::int32_t>(host, executable.run(graph, arguments, binding(n, 1))[0]),
            Numbers{6});
}

TEST_F(CpuExecutableTest, OverlappingCallsDoEachTaskOnce) {
  constexpr int launches = 50;
  const ir::Graph graph = graph_of_inputs({{InputKind::state, vector}});
  const CpuExecutable executable = prepare(
      graph, {.steps = std::vector<Step>(launches, add(input_buffer(0), input_buffer(0), Dim(1))),
              .arena_bytes = scratch_bytes,
              .outputs = {input_buffer(0)}});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (const int size : {1, 2, 3, 7, 64, 1000, 4097, 50021}) {
        Numbers values(size);
        std::iota(values.begin(), values.end(), 0);
        const std::vector<Argument> arguments{{upload(host, values)}};
        const auto outputs = executable.run(graph, arguments, binding(n, size));
        std::iota(values.begin(), values.end(), launches);
        EXPECT_EQ(download<std::int32_t>(host, outputs[0]), values);
      }
    });
  }
}

TEST_F(CpuExecutableTest, SeveralThreadsShareAKernelInTheDefaultFloatMode) {
  if (describe_host().workers < 2) GTEST_SKIP() << "needs two threads";
  const ir::Graph graph = graph_of_inputs({{InputKind::state, {i32, {}}}});
  const KernelLaunch meet{
      .kernel = 2,
      .buffers = {{input_buffer(0), true, true}, {result_buffer(0), false, true}},
      .tasks = 2};
  const CpuExecutable executable = prepare(
      graph, {.steps = {meet}, .results = {8}, .outputs = {result_buffer(0), input_buffer(0)}});
  const std::vector<Argument> arguments{{upload<std::int32_t>(host, {0})}};
  std::vector<ir::StoragePtr> outputs;
  const volatile float three = 3;
  std::fesetround(FE_DOWNWARD);
  EXPECT_NO_THROW(outputs = executable.run(graph, arguments, {}));
  const volatile float callers_quotient = 1 / three;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(download<float>(host, outputs.at(0)), std::vector<float>(2, 1.0F / 3));
  EXPECT_LT(callers_quotient, 1.0F / 3);
}

}  // namespace
}  // namespace sinter::targets
