#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <thread>

#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "graph/io/file.h"
#include "graph/memory_account.h"
#include "schedulers/rules/submission.h"
#include "targets/cache/compiling_target.h"
#include "targets/vulkan/driver/hardware.h"
#include "targets/vulkan/vulkan_target.h"
#include "tests/support/compare.h"
#include "tests/support/planned.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets::vulkan {
namespace {

using namespace sinter::tests;
using ::testing::HasSubstr;

/// Calls of the driver, counted on their way to it.
struct Calls {
  int barriers = 0;
  int dispatches = 0;
  int recordings = 0;
  int submissions = 0;
  int allocations = 0;
  int cached_pipelines = 0;
  bool is_lost = false;
} calls;

template <auto function, auto count, class... Arguments>
auto counted(Arguments... arguments) {
  ++(calls.*count);
  return (system_api().*function)(arguments...);
}

class Vulkan : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!sinter::is_available(Device::vulkan()))
      GTEST_SKIP() << error_from([] { describe(Device::vulkan()); });
    calls = {};
    hardware = usable_hardware(0);
    Api& api = hardware.api;
    api.vkCmdPipelineBarrier = counted<&Api::vkCmdPipelineBarrier, &Calls::barriers>;
    api.vkCmdDispatch = counted<&Api::vkCmdDispatch, &Calls::dispatches>;
    api.vkBeginCommandBuffer = counted<&Api::vkBeginCommandBuffer, &Calls::recordings>;
    api.vkAllocateMemory = counted<&Api::vkAllocateMemory, &Calls::allocations>;
    api.vkQueueSubmit = [](auto... arguments) {
      return calls.is_lost ? VK_ERROR_DEVICE_LOST
                           : counted<&Api::vkQueueSubmit, &Calls::submissions>(arguments...);
    };
    api.vkCreatePipelineCache = [](VkDevice device, const VkPipelineCacheCreateInfo* info,
                                   auto... rest) {
      if (info->initialDataSize > 0) ++std::atomic_ref(calls.cached_pipelines);
      return system_api().vkCreatePipelineCache(device, info, rest...);
    };
  }

  /// For the device as `hardware` now describes it. Another number keeps its memory out of the real
  /// one's account.
  Target& new_target() const { return make_target(hardware, Device::vulkan(7), cache.path()); }

  /// Traces `f`, and uploads `inputs`. The result runs it once.
  static auto prepare(Target& target, const std::function<Tensors(const Tensors&)>& f,
                      const Tensors& inputs) {
    std::vector<TensorSpec> specs;
    std::vector<Argument> arguments;
    for (const Tensor& input : inputs) {
      specs.push_back({"x" + std::to_string(specs.size()), input.dtype(), input.shape()});
      const ir::StoragePtr host = frontend::storage_of(input);
      arguments.push_back(
          {target.upload({static_cast<const std::byte*>(host->address()), host->bytes()})});
    }
    const ir::Graph graph = frontend::GraphAccess::get(trace(f, specs));
    return [=, executable = target.executable_for(graph)] {
      return executable->run(graph, arguments, {});
    };
  }

  Hardware hardware;
  TemporaryFolder cache;
  DefaultDevice host{Device::reference()};
};

TEST_F(Vulkan, TheValidationLayerIsWatching) {
  if (hardware.is_gpu() &&
      !std::filesystem::exists(
          "/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json"))
    GTEST_SKIP() << "it is not installed";
  EXPECT_THAT(run_program({"/bin/grep", "-c", "libVkLayer_khronos_validation",
                           "/proc/" + std::to_string(getpid()) + "/maps"})
                  .output,
              ::testing::Ne("0\n"));
}

TEST_F(Vulkan, APlanIsRecordedOnceWithBarriersOnlyWhereDataFlows) {
  Target& target = new_target();
  const auto f = [](const Tensors& in) {
    const Tensor rows = sum(in[0], 1);
    return Tensors{rows - sum(in[1], 1)[0] + cumsum(in[2], 0)[3]};
  };
  const auto once = prepare(target, f, {ones({5, 7}), ones({3, 9}), ones({4})});
  target.synchronize();
  calls = {};
  const std::vector<ir::StoragePtr> first = once();
  // One before all, one before the last kernel, and one for the host.
  EXPECT_GE(calls.dispatches, 3);
  EXPECT_EQ(calls.barriers, 3);
  EXPECT_EQ(calls.submissions, 1);

  // Other addresses need no other recording.
  const auto again = prepare(target, f, {full({5, 7}, 2.0F), ones({3, 9}), ones({4})});
  target.synchronize();
  calls = {};
  const std::int64_t replayed = stats().plans_replayed;
  const std::vector<ir::StoragePtr> second = again();
  EXPECT_EQ(calls.recordings, 0);
  EXPECT_EQ(stats().plans_replayed, replayed + 1);
  EXPECT_EQ(download<float>(target, first[0]), std::vector<float>(5, 2));
  EXPECT_EQ(download<float>(target, second[0]), std::vector<float>(5, 9));
}

TEST_F(Vulkan, ProductsTakeInTheirViewsAndEpilogues) {
  Target& target = new_target();
  const auto kernels_of = [&](const auto& f, const Tensors& inputs) {
    const auto run = prepare(target, f, inputs);
    calls = {};
    run();
    return calls.dispatches;
  };
  const Tensor x = ones({2, 3, 9, 8});
  EXPECT_EQ(kernels_of([](const Tensors& in) { return Tensors{relu(conv2d(in[0], in[1], in[2]))}; },
                       {x, ones({4, 3, 3, 3}), ones({4})}),
            1);
  EXPECT_EQ(kernels_of(
                [](const Tensors& in) {
                  return Tensors{matmul(softmax(matmul(in[0], swapaxes(in[0], 2, 3)) * 2), in[0])};
                },
                {x}),
            1);
  EXPECT_EQ(
      kernels_of(
          [](const Tensors& in) {
            return Tensors{scaled_dot_product_attention(in[0], in[0], in[0], {.mask = in[1]})};
          },
          {x, ones({9, 9}, boolean)}),
      1);
}

TEST_F(Vulkan, WorkBeyondTheDevicesLimitsIsSplit) {
  VkPhysicalDeviceLimits& limits = hardware.properties.limits;
  limits.maxComputeWorkGroupCount[0] = 3;
  limits.maxComputeSharedMemorySize = 16 << 10;
  Target& target = new_target();
  const auto f = [](const Tensors& in) {
    return Tensors{in[0] + transpose(in[1]) * transpose(in[2]),
                   matmul(softmax(matmul(in[0], in[1])), in[0])};
  };
  const Tensors inputs{small_integers({150, 70}), small_integers({70, 150}, f32, 2),
                       small_integers({70, 150}, f32, 3)};
  const std::vector<ir::StoragePtr> results = prepare(target, f, inputs)();
  EXPECT_GT(calls.dispatches, 10);
  for (int i = 0; const Tensor& expected : f(inputs)) {
    EXPECT_TRUE(is_close(tensor(download<float>(target, results[i++]), expected.shape()), expected,
                         {1e-5, 1e-5}));
  }
}

TEST(VulkanSubmissions, HoldAsMuchAsOneMultiprocessorHasTimeFor) {
  schedulers::SubmissionLoad load(8);
  EXPECT_EQ(load.piece_of(1000, 10), 80);
  EXPECT_EQ(load.piece_of(79, 10), 79);
  EXPECT_TRUE(load.has_room_for(1000, 10));
  // One block takes as long as eight.
  load.add(1, 2);
  EXPECT_TRUE(load.has_room_for(8, 2));
  EXPECT_FALSE(load.has_room_for(9, 2));
}

/// How many submissions' worth of work the first launch of `f` is for one multiprocessor.
double submissions_for(const TensorsFunction& f, const std::vector<TensorSpec>& inputs) {
  const BuiltPlan built = build_plan(frontend::GraphAccess::get(trace(f, inputs)),
                                     {schedulers::Architecture::vulkan, 8});
  const auto& launch = std::get<KernelLaunch>(built.plan.steps.at(0));
  return static_cast<double>(ir::estimate(launch.tasks)) /
         static_cast<double>(ir::estimate(launch.grain));
}

TEST(VulkanSubmissions, EstimatesFollowTheWorkAndNotTheBytes) {
  const auto product = [](const Tensors& in) { return Tensors{matmul(in[0], in[0])}; };
  EXPECT_LT(submissions_for(product, {{"x", f32, {512, 512}}}), 0.5);
  // 2^39 terms.
  const double large = submissions_for(product, {{"x", f32, {8192, 8192}}});
  EXPECT_THAT(large, ::testing::AllOf(::testing::Ge(256), ::testing::Le(1024)));
  EXPECT_GT(submissions_for(product, {{"x", f64, {8192, 8192}}}), 4 * large);
  const Dim side = Dim("n") * 32;
  EXPECT_NEAR(submissions_for(product, {{"x", f32, {side, side}}}), large, large / 10);
  const auto attention = [](const Tensors& in) {
    return Tensors{scaled_dot_product_attention(in[0], in[0], in[0])};
  };
  EXPECT_GT(submissions_for(attention, {{"x", f32, {1, 1, 65536, 64}}}), 256);
}

TEST_F(Vulkan, LongDispatchesAndLoopsAreCutIntoSubmissions) {
  hardware.multiprocessors = 1;
  Target& target = new_target();
  const auto submissions_of = [&](const TensorsFunction& f, const Tensors& inputs,
                                  const Tensor& expected) {
    const auto run = prepare(target, f, inputs);
    calls = {};
    const ir::StoragePtr result = run()[0];
    const int submissions = calls.submissions;
    EXPECT_TRUE(is_equal(tensor(download<float>(target, result), expected.shape()), expected));
    return submissions;
  };
  // Threads that go through long columns in order wait for memory, whatever else they do.
  const auto scatter = [](const Tensor& sums, const Tensors& in) {
    return scatter_add(sums, broadcast_to(in[0], {in[0].shape(0), sums.shape(1)}),
                       broadcast_to(in[1], {in[0].shape(0), sums.shape(1)}), 0);
  };
  const auto wide = [&](const Tensors& in) { return Tensors{scatter(in[2], in)}; };
  const Tensor row = astype(reshape(arange(8192), {1, 8192}), f32);
  EXPECT_GT(submissions_of(wide, {zeros({2048, 1}, i32), row, zeros({1, 8192})}, row * 2048), 1);

  const auto looped = [&](const Tensors& in) {
    const auto step = [&](const Tensor& sums, const Tensor&) {
      return std::pair(scatter(sums, in), std::tuple());
    };
    return Tensors{scan(step, in[2], zeros({1500})).first};
  };
  EXPECT_THAT(submissions_of(looped, {zeros({1000, 1}, i32), ones({1, 1}), zeros({1, 1})},
                             full({1, 1}, 1.5e6F)),
              ::testing::AllOf(::testing::Gt(1), ::testing::Lt(10)));
}

TEST_F(Vulkan, ARowOfSizesIsReadInOneSubmission) {
  constexpr int reads = 200;
  const ir::Graph graph = graph_of_inputs({{ir::InputKind::argument, {i64, {2 * reads}}}});
  Plan plan{.outputs = {input_buffer(0)}};
  for (int i = 0; i < reads; ++i)
    plan.steps.emplace_back(ReadSize{Dim("size" + std::to_string(i)), input_buffer(0, 16 * i)});
  auto& target = dynamic_cast<CompilingTarget&>(new_target());
  const std::vector<Argument> arguments{{upload(target, std::vector<std::int64_t>(2 * reads))}};
  calls = {};
  target.make_executable(graph, plan, {})->run(graph, arguments, {});
  EXPECT_EQ(calls.submissions, 1);
}

TEST_F(Vulkan, ADtypeThatTheDeviceLacksIsNamed) {
  hardware.has_bytes = hardware.has_halves = hardware.has_f64 = false;
  Target& target = new_target();
  const auto f = [](const Tensors& in) { return Tensors{maximum(in[0], flip(in[0], 0))}; };
  for (const DType dtype : {boolean, i8, u16, f16, bf16, f64}) {
    EXPECT_THAT(error_from([&] { prepare(target, f, {ones({3}, dtype)}); }),
                ::testing::AllOf(HasSubstr("lacks"), HasSubstr(to_string(dtype))));
  }
  // Math in f32 needs none of them.
  const auto g = [](const Tensors& in) {
    return Tensors{where(in[0] > 1, pow(in[0], in[0]), sin(in[0]))};
  };
  EXPECT_THAT(download<float>(target, prepare(target, g, {tensor({0.0F, 2.0F})})()[0]),
              ::testing::ElementsAre(0, ::testing::FloatEq(4)));
}

TEST_F(Vulkan, MemoryIsSharedOutAndRunningOutOfItIsAnError) {
  for (VkMemoryHeap& heap : hardware.memory.memoryHeaps) heap.size = 200 << 20;
  hardware.largest_allocation = 150 << 20;
  Target& target = new_target();
  std::vector<ir::StoragePtr> small(5000);
  for (int i = 0; ir::StoragePtr& storage : small) storage = upload(target, std::vector{i++});
  EXPECT_LE(calls.allocations, 3);
  EXPECT_EQ(download<int>(target, small[4321]), std::vector{4321});

  const std::vector<char> large(140 << 20, 7);
  EXPECT_THAT(error_from([&] { upload(target, large); }), HasSubstr("out of memory on vulkan:7"));
  EXPECT_THAT(error_from([&] { upload(target, std::vector<char>(151 << 20)); }),
              HasSubstr("at most"));
  small.clear();
  EXPECT_TRUE(download<char>(target, upload(target, large)) == large);
  ir::MemoryAccount& account = ir::memory_account(Device::vulkan(7));
  EXPECT_GE(account.kept_bytes(), large.size());
  account.release();
  EXPECT_EQ(account.kept_bytes(), 0);
}

TEST_F(Vulkan, ALostDeviceIsAnError) {
  Target& target = new_target();
  const auto run = prepare(target, [](const Tensors& in) { return Tensors{-in[0]}; }, {ones({3})});
  calls.is_lost = true;
  EXPECT_THAT(error_from(run), HasSubstr("device was lost"));
  EXPECT_THAT(error_from([&] { upload(target, std::vector{1}); }), HasSubstr("device was lost"));
}

TEST_F(Vulkan, PipelinesAreKeptOnDisk) {
  const auto f = [](const Tensors& in) { return Tensors{-in[0]}; };
  prepare(new_target(), f, {ones({3})});
  EXPECT_EQ(calls.cached_pipelines, 0);
  prepare(new_target(), f, {ones({3})});
  EXPECT_EQ(calls.cached_pipelines, 1);
}

TEST_F(Vulkan, ALoopThatIsCutShortGivesNoResult) {
  const DefaultDevice vulkan(Device::vulkan());
  constexpr int count = 1 << 22;
  const Tensor total = mean(matmul(ones({2, count}), ones({count, 2})));
  if (hardware.cuts_loops) {
    EXPECT_TRUE(fails_with([&] { (total + 1).item<float>(); }, {"lavapipe"}));
  } else {
    EXPECT_EQ(total.item<float>(), count);
  }
}

TEST_F(Vulkan, ThreadsShareTheQueueAndTensorsMoveBetweenAnyDevices) {
  const DefaultDevice vulkan(Device::vulkan());
  std::vector<float> totals(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (float& total : totals) {
      threads.emplace_back([&total] {
        Tensor x = zeros({1000});
        for (int step = 0; step < 50; ++step) eval({x = x + 1});
        total = sum(x).item<float>();
      });
    }
  }
  EXPECT_EQ(totals, std::vector<float>(4, 50'000));
  const Tensor x = small_integers({33, 5});
  for (const DeviceInfo& other : list_devices()) {
    if (!other.is_available) continue;
    EXPECT_TRUE(is_equal((x.to(other.device) * 2).to(Device::vulkan()), x * 2));
  }
  EXPECT_TRUE(fails_with([&] { to_dlpack(x); }, {"vulkan:0"}));
}

void print_error_of_absent_device() {
  std::cout << error_from([] { ones({1}).to(Device::vulkan(99)); }) << '\n';
}

TEST(VulkanAbsent, NoLoaderIsAnError) {
  if (is_child_process()) return print_error_of_absent_device();
  const TemporaryFolder folder;
  ir::write_file(folder / "libvulkan.so.1", "", ir::Durability::unflushed);
  const char* path = std::getenv("LD_LIBRARY_PATH");
  EXPECT_THAT(
      run_in_child_process({"LD_LIBRARY_PATH=" + folder.path().string() + ":" + (path ? path : "")})
          .output,
      HasSubstr("cannot load the Vulkan loader"));
}

TEST(VulkanAbsent, NoDriverAndNoSuchDeviceAreErrors) {
  if (is_child_process()) return print_error_of_absent_device();
  if (!sinter::is_available(Device::vulkan())) GTEST_SKIP() << "vulkan is not available";
  const TemporaryFolder folder;
  EXPECT_THAT(run_in_child_process({"VK_DRIVER_FILES=" + (folder / "none.json").string()}).output,
              HasSubstr("no Vulkan driver"));
  EXPECT_THAT(run_in_child_process().output,
              HasSubstr("cannot use device vulkan:99: the Vulkan devices are numbered"));
}

}  // namespace
}  // namespace sinter::targets::vulkan
