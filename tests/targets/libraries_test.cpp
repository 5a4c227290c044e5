#include "schedulers/rules/libraries.h"

#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "frontend/core/record.h"
#include "frontend/viewer/explain.h"
#include "targets/cache/compiling_target.h"
#include "targets/cuda/compatibility.h"
#include "tests/support/planned.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

using schedulers::LibraryMatmul;
using schedulers::SizedClaim;
using tests::count_groups;
using tests::graph_for;
using tests::small_integers;
using tests::Tensors;
using Routine = ir::Claim::Routine;

/// Libraries that take all but what a test says.
struct PickyLibraries final : schedulers::Libraries {
  Hash identity() const override { return hash_of(version); }
  std::vector<std::string> absences() const override { return absent; }
  Objection objection_to(const LibraryMatmul& matmul) const override {
    return takes_product(matmul) ? Objection() : "it has no algorithm";
  }
  std::vector<Objection> objections_to(std::span<const SizedClaim> claims) const override {
    std::vector<Objection> objections;
    for (const SizedClaim& each : claims) {
      asked.push_back(each);
      objections.push_back(
          std::ranges::count(declined, each.claim.routine) == 0 ? Objection() : "it has no engine");
    }
    return objections;
  }

  int version = 1;
  std::vector<std::string> absent;
  std::vector<Routine> declined;
  bool (*takes_product)(const LibraryMatmul&) = [](const LibraryMatmul&) { return true; };
  mutable std::vector<SizedClaim> asked;
};

tests::TensorsFunction with_its_gradients(Tensor (*f)(const Tensors&)) {
  return [f](const Tensors& in) {
    const Tensor result = f(in);
    const Tensor cotangent = small_integers(result.shape(), result.dtype()) / 4;
    auto [value, all] = vjp([f](const Tensors& x) { return f(x); }, in, Tensors{cotangent});
    all.push_back(value[0]);
    return all;
  };
}

Tensor attend(const Tensors& in) {
  return scaled_dot_product_attention(in[0], in[1], in[2], {.causal = true});
}

Tensor convolve(const Tensors& in) {
  return conv2d(in[0], in[1], {}, {.padding = 1});
}

Tensors operands_of(DType dtype, const std::vector<Shape>& shapes) {
  Tensors made;
  for (const Shape& shape : shapes)
    made.push_back(small_integers(shape, dtype, static_cast<int>(made.size()) + 1) / 4);
  eval(made);
  return made;
}

Tensors attention_operands() {
  return operands_of(bf16, std::vector<Shape>(3, {2, 2, 128, 32}));
}

Tensors convolution_operands() {
  return operands_of(f32, {{2, 16, 16, 16}, {16, 16, 3, 3}});
}

/// Half types are rounded inside, so errors follow the largest result.
void expect_all_close(const Tensors& actual, const Tensors& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const DType dtype = expected[i].dtype();
    const double share = dtype == f32 ? 1e-6 : 2 * tests::rounding_of(dtype).relative;
    EXPECT_TRUE(
        tests::is_close(actual[i], expected[i], {0, share * max(abs(expected[i])).item<double>()}))
        << "result " << i;
  }
}

class AskingLibraries : public testing::Test {
 protected:
  AskingLibraries() { gpu.libraries = &libraries; }

  BuiltPlan plan(const sinter::Graph& graph) const {
    return build_plan(frontend::GraphAccess::get(graph), gpu);
  }
  std::string said_of(const BuiltPlan& built) const {
    return viewer::library_text(built.report, gpu);
  }

  PickyLibraries libraries;
  schedulers::DeviceDescription gpu = tests::recent_gpu;
  tests::DefaultDevice host{Device::cpu()};
};

TEST_F(AskingLibraries, TheyAreAskedWhatTheyWillBeGiven) {
  const auto f = [](const Tensors& in) {
    const Tensor heads = permute(in[0], {2, 0, 3, 1, 4});
    return Tensors{attend({heads[0], heads[1], heads[2]})};
  };
  const BuiltPlan built = plan(trace(f, {{"packed", bf16, {2, 128, 3, 2, 64}}}));
  EXPECT_EQ(count_groups(built, "library_attention"), 1);
  EXPECT_EQ(said_of(built), "");
  ASSERT_EQ(libraries.asked.size(), 1);
  EXPECT_TRUE(libraries.asked[0].claim.is_causal);
  EXPECT_THAT(libraries.asked[0].tensors[0].extents, testing::ElementsAre(2, 2, 128, 64));
  EXPECT_THAT(libraries.asked[0].tensors[0].strides, testing::ElementsAre(128 * 384, 64, 384, 1));
}

TEST_F(AskingLibraries, DeclinedAttentionRunsInOurKernels) {
  const Tensors inputs = attention_operands();
  const sinter::Graph graph = graph_for(with_its_gradients(attend), inputs);
  libraries.declined = {Routine::attention_gradient};
  const BuiltPlan partly = plan(graph);
  EXPECT_EQ(count_groups(partly, "library_attention"), 1);
  EXPECT_THAT(said_of(partly),
              testing::MatchesRegex("a gradient of [^\n]* runs in Sinter's kernels, because it has "
                                    "no engine\n"));

  libraries.declined.push_back(Routine::attention);
  const BuiltPlan built = plan(graph);
  EXPECT_EQ(count_groups(built, "library_attention"), 0);
  EXPECT_EQ(built.report.declined.size(), 2);
  expect_all_close(frontend::GraphAccess::make(built.report.graph)(inputs), graph(inputs));
}

TEST_F(AskingLibraries, DeclinedConvolutionsRunInOurKernelsInLoopsToo) {
  const Tensors inputs = convolution_operands();
  libraries.declined = {Routine::convolution, Routine::image_gradient, Routine::weight_gradient};
  const sinter::Graph graph = graph_for(with_its_gradients(convolve), inputs);
  const BuiltPlan built = plan(graph);
  EXPECT_EQ(built.report.declined.size(), 3);
  expect_all_close(frontend::GraphAccess::make(built.report.graph)(inputs), graph(inputs));

  const auto repeated = [](const Tensors& in) {
    const auto step = [&](const Tensor& x, const Tensor&) {
      return std::pair(convolve({x, in[1]}), std::tuple());
    };
    return Tensors{scan(step, in[0], zeros({20})).first};
  };
  const BuiltPlan looped = plan(graph_for(repeated, inputs));
  EXPECT_THAT(said_of(looped), testing::HasSubstr("no engine"));
  for (const Step& step : looped.plan.steps) EXPECT_FALSE(std::holds_alternative<ClaimCall>(step));
}

TEST_F(AskingLibraries, AProductLosesItsEpilogueBeforeItsLibrary) {
  const sinter::Graph graph =
      trace([](const Tensors& in) { return Tensors{relu(matmul(in[0], in[1]) + in[2])}; },
            {{"x", bf16, {Dim("n"), 256}}, {"w", bf16, {256, 256}}, {"b", bf16, {256}}});
  const auto schedules = [&] {
    std::vector<std::string> all;
    const BuiltPlan built = plan(graph);
    all.reserve(built.report.groups.size());
    for (const auto& group : built.report.groups) all.push_back(group.schedule);
    return all;
  };
  EXPECT_THAT(schedules(), testing::ElementsAre("library_matmul"));
  libraries.takes_product = [](const LibraryMatmul& matmul) { return !matmul.has_epilogue(); };
  EXPECT_THAT(schedules(), testing::ElementsAre("library_matmul", "pointwise"));
  libraries.takes_product = [](const LibraryMatmul&) { return false; };
  EXPECT_THAT(schedules(), testing::ElementsAre("tensor_matmul"));
  libraries.absent = {"cuDNN is not used: it is old"};
  EXPECT_THAT(said_of(plan(graph)),
              testing::MatchesRegex("cuDNN is not used: it is old\nmatmul.* no algorithm\n"));
}

/// It plans and compiles, but runs nothing.
class PlanningTarget final : public CompilingTarget {
 public:
  using CompilingTarget::CompilingTarget;
  ir::StoragePtr upload(std::span<const std::byte> /*bytes*/) override { return nullptr; }
  void download(const ir::Storage& /*storage*/, std::span<std::byte> /*bytes*/) override {}
  void synchronize() override {}
  std::shared_ptr<const LoadedKernel> load_kernel(const std::string& /*code*/) override {
    return std::make_shared<LoadedKernel>();
  }
  std::shared_ptr<const Executable> make_executable(const ir::Graph& /*graph*/,
                                                    const Plan& /*plan*/,
                                                    LoadedKernels /*kernels*/) override {
    return nullptr;
  }
};

TEST_F(AskingLibraries, AStoredPlanDoesNotOutliveTheAnswer) {
  const tests::TemporaryFolder cache;
  const sinter::Graph graph =
      trace([](const Tensor& x) { return matmul(x, x); }, {{"x", f32, {256, 256}}});
  const auto is_planned_again = [&] {
    const std::int64_t before = stats().plans_built;
    PlanningTarget(gpu, cache.path()).executable_for(frontend::GraphAccess::get(graph));
    return stats().plans_built > before;
  };
  EXPECT_TRUE(is_planned_again());
  EXPECT_FALSE(is_planned_again());
  ++libraries.version;
  libraries.takes_product = [](const LibraryMatmul&) { return false; };
  EXPECT_TRUE(is_planned_again());
  EXPECT_TRUE(is_planned_again());
}

TEST(CudaCompatibility, ALibrarySuitsTheDriverAndTheGpu) {
  const auto chosen = [](const cuda::Platform& platform, const std::vector<int>& installed) {
    return cuda::open_suitable(platform, [&](int toolkit) {
      if (std::ranges::count(installed, toolkit) == 0) fail("{} is not installed", toolkit);
      return toolkit;
    });
  };
  EXPECT_EQ(chosen({13000, 75}, {12, 13}), 13);
  EXPECT_EQ(chosen({13020, 90}, {12}), 12);
  EXPECT_EQ(chosen({12090, 90}, {12, 13}), 12);
  EXPECT_EQ(chosen({13000, 70}, {12, 13}), 12);
  EXPECT_EQ(error_from([&] { chosen({12020, 80}, {13}); }),
            "CUDA 13 needs a newer driver than this one, which is for CUDA 12.2; 12 is not "
            "installed");
  EXPECT_THAT(error_from([&] { chosen({13000, 70}, {13}); }),
              testing::HasSubstr("needs compute capability 7.5, and this GPU has 7.0"));
  EXPECT_FALSE(cuda::captures_dependent_launches(12020));
  EXPECT_TRUE(cuda::captures_dependent_launches(12030));
}

class CudaLibraries : public GpuTest {};

TEST_F(CudaLibraries, TakeWhatIsUsualAndSayWhyNotOtherwise) {
  const schedulers::DeviceDescription device = describe(Device::cuda());
  if (!device.has_cudnn || !device.has_matmul_library)
    GTEST_SKIP() << testing::PrintToString(device.libraries->absences());
  const auto f = [](const Tensors& in) {
    return Tensors{relu(matmul(reshape(in[0], {128, 128}), reshape(in[1], {128, 128})))};
  };
  EXPECT_THAT(explain(graph_for(f, attention_operands()), {.device = Device::cuda()}),
              testing::AllOf(testing::HasSubstr("library_matmul"),
                             testing::Not(testing::HasSubstr("declines"))));

  // No version takes rows of 7 halves.
  const SizedClaim::Tensor rows{bf16, {1, 1, 64, 7}, {448, 448, 7, 1}};
  const SizedClaim::Tensor result{bf16, {1, 64, 1, 7}, {448, 7, 7, 1}};
  const std::array claims{SizedClaim{{.routine = Routine::attention}, {rows, rows, rows, result}}};
  EXPECT_THAT(device.libraries->objections_to(claims)[0],
              testing::Optional(testing::ContainsRegex("cuDNN 9.* declines it: .")));
  const LibraryMatmul::Operand matrix{0, 0, 64, 1, 0};
  EXPECT_EQ(device.libraries->objection_to({f32, 1, 64, 64, 64, matrix, matrix}), std::nullopt);
}

TEST_F(CudaLibraries, PlansWithoutWhatTheyDeclineGiveTheSameResults) {
  auto& target = dynamic_cast<CompilingTarget&>(gpu());
  PickyLibraries libraries;
  schedulers::DeviceDescription device = target.description();
  device.libraries = &libraries;
  const tests::DefaultDevice host(Device::cpu());
  const auto check = [&](Tensor (*f)(const Tensors&), const Tensors& inputs) {
    const sinter::Graph graph = graph_for(with_its_gradients(f), inputs);
    const ir::Graph& traced = frontend::GraphAccess::get(graph);
    const BuiltPlan built = build_plan(traced, device);
    std::vector<Argument> arguments;
    for (const Tensor& input : inputs)
      arguments.push_back({transfer(frontend::storage_of(input), Device::cuda())});
    // The cotangent is stored in the graph.
    arguments.push_back({transfer(traced.inputs.back().value, Device::cuda())});
    const Tensors expected = graph(inputs);
    Tensors actual;
    const auto executable = target.make_executable(traced, built.plan, target.kernels_of(built));
    for (const ir::StoragePtr& result : executable->run(traced, arguments, {})) {
      const Tensor& like = expected[actual.size()];
      actual.push_back(frontend::from_storage({like.dtype(), like.shape()},
                                              transfer(result, Device::cpu()), Device::cpu()));
    }
    expect_all_close(actual, expected);
  };
  libraries.declined = {Routine::attention_gradient, Routine::convolution, Routine::image_gradient,
                        Routine::weight_gradient};
  check(attend, attention_operands());
  check(convolve, convolution_operands());
  libraries.declined.push_back(Routine::attention);
  libraries.takes_product = [](const LibraryMatmul&) { return false; };
  check(attend, attention_operands());
  check([](const Tensors& in) { return relu(matmul(in[0], in[1]) + in[2]); },
        operands_of(bf16, {{200, 256}, {256, 128}, {128}}));
}

}  // namespace
}  // namespace sinter::targets
