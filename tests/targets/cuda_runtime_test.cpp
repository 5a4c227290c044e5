#include <gmock/gmock.h>
#include <sinter/stats.h>

#include <numeric>
#include <set>
#include <thread>

#include "targets/cache/compiling_target.h"
#include "targets/host/counters.h"
#include "tests/targets/target_helpers.h"

/// Plans and kernels here are written by hand, so that only the runtime is under test.
namespace sinter::targets {
namespace {

using ir::InputKind;
using testing::HasSubstr;
using Numbers = std::vector<std::int32_t>;

/// destination[i] = source[i] + addend. A negative sum sets the status to `failure`, unless that
/// is 0.
constexpr const char* add_ptx = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry sinter_kernel(.param .u64 source, .param .u64 destination, .param .u64 status,
                              .param .u64 count, .param .u64 addend, .param .u64 failure) {
  .reg .pred %stop;
  .reg .b32 %r<4>;
  .reg .b64 %offset, %value;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.u32 %r0, %r0, %r1, %r2;
  ld.param.u32 %r1, [count];
  setp.ge.u32 %stop, %r0, %r1;
  @%stop ret;
  mul.wide.u32 %offset, %r0, 4;
  ld.param.u64 %value, [source];
  add.u64 %value, %value, %offset;
  ld.u32 %r2, [%value];
  ld.param.u32 %r3, [addend];
  add.s32 %r2, %r2, %r3;
  ld.param.u64 %value, [destination];
  add.u64 %value, %value, %offset;
  st.u32 [%value], %r2;
  ld.param.u32 %r3, [failure];
  setp.eq.u32 %stop, %r3, 0;
  setp.ge.or.s32 %stop, %r2, 0, %stop;
  @%stop ret;
  ld.param.u64 %value, [status];
  st.u32 [%value], %r3;
  ret;
})";

class CudaRuntime : public GpuTest {
 protected:
  static CompilingTarget& target() { return dynamic_cast<CompilingTarget&>(gpu()); }

  KernelLaunch add(const Buffer& source, const Buffer& destination, const ScalarArgument& addend,
                   int failure = 0) const {
    return {.buffers = {{source, true, false},
                        {destination, false, true},
                        {failure == 0 ? destination : status_buffer(), false, true}},
            .scalars = {n, addend, Dim(failure)},
            .tasks = ir::ceil_divide(n, 64),
            .threads = 64};
  }

  /// A function of a vector and a scalar. Node 2 of its graph is a gather that a kernel can blame.
  struct Program {
    ir::Graph graph;
    Dim n;
    std::shared_ptr<const Executable> executable;

    ir::StoragePtr operator()(ir::StoragePtr values, std::int32_t addend) const {
      const ir::Bindings bindings = binding(n, static_cast<std::int64_t>(values->bytes() / 4));
      std::vector<Argument> arguments{{}, {nullptr, ir::Scalar::of(addend)}};
      arguments[0].storage = std::move(values);
      return executable->run(graph, arguments, bindings)[0];
    }
  };

  Program program(InputKind kind, std::vector<Step> steps) const {
    ir::Graph graph = graph_of_inputs({{kind, {i32, {n}}}, {InputKind::scalar, {i32, {}}}});
    graph.add(ir::Op::gather, {0, 0}, ir::AxisAttributes{0}, {.function = "take"});
    Plan plan{.steps = std::move(steps), .arena_bytes = 4 * n, .outputs = {input_buffer(0)}};
    if (kind != InputKind::state) {
      plan.results = {4 * n};
      plan.outputs = {result_buffer(0)};
    }
    return {graph, n, target().make_executable(graph, plan, {target().load_kernel(add_ptx)})};
  }

  /// Adds the scalar and then 100, in three kernels and a copy.
  Program add_twice(InputKind kind, int failure = 0) const {
    const Buffer output = kind == InputKind::state ? input_buffer(0) : result_buffer(0);
    return program(
        kind, {add(input_buffer(0), arena_buffer(), ScalarInput{1}, failure),
               add(arena_buffer(), arena_buffer(), Dim(60)),
               add(arena_buffer(), arena_buffer(), Dim(40)), Copy{arena_buffer(), output, 4 * n}});
  }

  static ir::StoragePtr put(const Numbers& values) { return upload(gpu(), values); }
  static Numbers get(const ir::StoragePtr& storage) {
    return download<std::int32_t>(gpu(), storage);
  }

  static constexpr int blame_gather = 3;
  const Dim n{"n"};
};

TEST_F(CudaRuntime, ValuesTravelBothWays) {
  for (const int size : {0, 1, 7, 3000001}) {
    Numbers values(size);
    std::iota(values.begin(), values.end(), -3);
    const ir::StoragePtr there =
        transfer(upload(target_for(Device::cpu()), values), Device::cuda());
    EXPECT_EQ(there->device(), Device::cuda());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(there->address()) % 256, 0U);
    EXPECT_EQ(transfer(there, Device::cuda()), there);
    EXPECT_EQ(download<std::int32_t>(target_for(Device::cpu()), transfer(there, Device::cpu())),
              values);
  }
}

TEST_F(CudaRuntime, ThePoolHandsOutTheSameAddressesAgain) {
  std::set<void*> addresses;
  for (int round = 0; round < 5; ++round) {
    const std::array held{put(Numbers(1000)), put(Numbers(999))};
    for (const ir::StoragePtr& storage : held) addresses.insert(storage->address());
  }
  EXPECT_EQ(addresses.size(), 2U);
}

TEST_F(CudaRuntime, RunningOutOfMemoryThrowsAndWorkGoesOn) {
  const Program function = add_twice(InputKind::argument);
  const ir::StoragePtr input = put({1, 2});
  for (int i = 0; i < 3; ++i) function(input, 1);
  const ir::Graph empty;
  const auto huge = target().make_executable(
      empty, {.results = {std::int64_t{1} << 44}, .outputs = {result_buffer(0)}}, {});
  EXPECT_THAT(error_from([&] { huge->run(empty, {}, {}); }), HasSubstr("out of memory on cuda:0"));
  EXPECT_EQ(get(function(input, 1)), (Numbers{102, 103}));
}

TEST_F(CudaRuntime, FailuresNameTheCall) {
  std::string broken = add_ptx;
  broken.replace(broken.find("mad.lo"), 3, "nonsense");
  EXPECT_THAT(error_from([&] { target().load_kernel(broken); }),
              testing::AllOf(HasSubstr("cuLinkAddData"), HasSubstr("nonsense")));
  KernelLaunch launch = add(input_buffer(0), result_buffer(0), Dim(1));
  launch.threads = 5000;
  EXPECT_THAT(error_from([&] { program(InputKind::argument, {launch})(put({1}), 0); }),
              testing::AllOf(HasSubstr("cuLaunchKernel"), HasSubstr("5000 threads")));
}

TEST_F(CudaRuntime, ALaunchMayHaveMoreThanTheDefaultSharedMemory) {
  KernelLaunch launch = add(input_buffer(0), result_buffer(0), ScalarInput{1});
  launch.scratch_bytes = 60 * 1024;
  EXPECT_EQ(get(program(InputKind::argument, {launch})(put({1, 2}), -5)), (Numbers{-4, -3}));
}

TEST_F(CudaRuntime, RepeatedRunsAreReplayed) {
  const Program function = add_twice(InputKind::argument);
  const ir::StoragePtr input = put({1, 2});
  // The old result lives while the new one is made, so addresses take turns.
  ir::StoragePtr result;
  for (int i = 0; i < 10; ++i) result = function(input, 1);
  const Stats before = stats();
  for (int i = 0; i < 10; ++i) result = function(input, 1);
  EXPECT_EQ(stats().plans_replayed - before.plans_replayed, 10);
  EXPECT_EQ(stats().kernels_launched - before.kernels_launched, 30);
  EXPECT_EQ(get(result), (Numbers{102, 103}));
}

TEST_F(CudaRuntime, ReplayFollowsChangedInputsScalarsAndExtents) {
  const Program function = add_twice(InputKind::argument);
  const std::int64_t replayed = stats().plans_replayed;
  for (int i = 0; i < 60; ++i) {
    const int size = i / 20 * 3;
    const int addend = i % 3;
    EXPECT_EQ(get(function(put(Numbers(size, i)), addend)), Numbers(size, i + addend + 100));
  }
  EXPECT_GE(stats().plans_replayed - replayed, 30);
}

TEST_F(CudaRuntime, ScalarsAndAddressesThatNeverRepeatAreReplayedToo) {
  std::vector<Step> steps{add(input_buffer(0), arena_buffer(), Dim(0))};
  steps.insert(steps.end(), 40, add(arena_buffer(), arena_buffer(), ScalarInput{1}));
  steps.emplace_back(add(arena_buffer(), result_buffer(0), Dim(0)));
  const Program function = program(InputKind::argument, steps);
  // Each size of arena has a recording of its own.
  for (int size = 1; size <= 50; ++size) function(put(Numbers(size, 0)), -1);
  const std::int64_t replayed = stats().plans_replayed;
  std::vector<ir::StoragePtr> inputs;
  std::vector<ir::StoragePtr> results;
  results.reserve(100);
  for (int i = 0; i < 100; ++i)
    results.push_back(function(inputs.emplace_back(put(Numbers(1 + i % 50, i))), i));
  EXPECT_EQ(stats().plans_replayed - replayed, 100);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(get(results[i]), Numbers(1 + i % 50, 41 * i));
}

TEST_F(CudaRuntime, MachineCodeComesFromTheDiskCache) {
  target().load_kernel(add_ptx);
  const std::int64_t assembled = counters.kernels_assembled.value();
  EXPECT_EQ(get(add_twice(InputKind::argument)(put({1}), 1)), Numbers{102});
  EXPECT_EQ(counters.kernels_assembled.value(), assembled);
}

TEST_F(CudaRuntime, StateIsUpdatedInPlaceOnlyIfNoOneCanSeeIt) {
  const Program step = add_twice(InputKind::state);
  ir::StoragePtr state = put({0, 1});
  void* address = state->address();
  for (int i = 0; i < 50; ++i) state = step(std::move(state), 1);
  EXPECT_EQ(state->address(), address);
  EXPECT_EQ(get(step(state, 1)), (Numbers{5151, 5152}));
  EXPECT_EQ(get(state), (Numbers{5050, 5051}));
}

TEST_F(CudaRuntime, ABadIndexIsRaisedByAllThatIsComputedFromIt) {
  const Program plain = add_twice(InputKind::argument);
  const ir::StoragePtr input = put({1, 2});
  ir::StoragePtr bad;
  ir::StoragePtr good;
  {
    const Program checking = add_twice(InputKind::argument, blame_gather);
    bad = checking(input, -2);
    good = checking(input, 2);
  }
  EXPECT_EQ(error_from([&] { get(plain(plain(bad, 0), 0)); }), "take: an index is out of range");
  EXPECT_EQ(error_from([&] { get(bad); }), "take: an index is out of range");
  EXPECT_EQ(get(plain(good, 0)), (Numbers{203, 204}));
  EXPECT_EQ(get(input), (Numbers{1, 2}));
}

TEST_F(CudaRuntime, AReplayedRunReportsOnlyItsOwnBadIndex) {
  const Program checking = add_twice(InputKind::argument, blame_gather);
  const std::int64_t replayed = stats().plans_replayed;
  for (int i = 0; i < 12; ++i) {
    const bool is_bad = i % 3 == 2;
    EXPECT_EQ(error_from([&] { get(checking(put({is_bad ? -1 : 1}), 0)); }),
              is_bad ? "take: an index is out of range" : "nothing was thrown");
  }
  EXPECT_GT(stats().plans_replayed, replayed);
}

TEST_F(CudaRuntime, StateRemembersABadIndex) {
  const Program step = add_twice(InputKind::state, blame_gather);
  ir::StoragePtr state = put({0});
  for (int i = 0; i < 3000; ++i) state = step(std::move(state), i % 2 == 0 ? 0 : -100);
  EXPECT_EQ(get(state), Numbers{150000});
  state = step(std::move(state), -150001);
  for (int i = 0; i < 3000; ++i) state = step(std::move(state), 0);
  EXPECT_EQ(error_from([&] { get(state); }), "take: an index is out of range");
}

TEST_F(CudaRuntime, ThreadsShareAnExecutableAndItsInputs) {
  const Program function = add_twice(InputKind::argument, blame_gather);
  const ir::StoragePtr shared = function(put(Numbers(5000, 0)), 0);
  std::vector<std::jthread> threads(8);
  for (int id = 0; id < 8; ++id) {
    threads[id] = std::jthread([&, id] {
      for (int i = 0; i < 100; ++i) {
        ASSERT_EQ(get(function(function(shared, id % 2), 0)), Numbers(5000, 300 + id % 2));
      }
    });
  }
}

/// Made before the driver starts, and so destroyed after it has shut down.
std::pair<std::shared_ptr<const Executable>, ir::StoragePtr> left_behind;

TEST_F(CudaRuntime, ExitIsCleanWithWorkLeftBehind) {
  if (is_child_process()) {
    const Program step = add_twice(InputKind::state, blame_gather);
    ir::StoragePtr state = put({0});
    for (int i = 0; i < 100; ++i) state = step(std::move(state), 1);
    left_behind = {step.executable, state};
    return;
  }
  const Exit exit = run_in_child_process();
  EXPECT_EQ(exit.status, 0) << exit.output;
  EXPECT_THAT(exit.output, HasSubstr("[  PASSED  ] 1 test"));
}

}  // namespace
}  // namespace sinter::targets
