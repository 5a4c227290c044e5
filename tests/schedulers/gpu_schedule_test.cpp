#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "tests/support/changed_settings.h"
#include "tests/support/planned.h"

/// Each test checks that a recent GPU would get the schedule, and then runs it on any that is here.
namespace sinter::tests {
namespace {

using schedulers::Activation;
using schedulers::gpu::Columns;
using schedulers::gpu::Rows;
using testing::AnyOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

class GpuSchedule : public DeviceTest {
 protected:
  template <class Template>
  static bool has_schedule(const targets::BuiltPlan& built,
                           const std::function<bool(const Template&)>& test) {
    return std::ranges::any_of(built.sources, [&](const schedulers::KernelSource& source) {
      const auto* schedule = std::get_if<Template>(&source.schedule);
      return schedule != nullptr && test(*schedule);
    });
  }
  /// The CPU is the yardstick, as the reference would take minutes at these sizes.
  static void expect_same_as_cpu(const TensorsFunction& f, const Tensors& inputs,
                                 Tolerance tolerance = {}) {
    if (device() == Device::cpu()) return;
    const Tensors actual = f(inputs);
    eval(actual);
    const DefaultDevice cpu(Device::cpu());
    Tensors moved;
    for (const Tensor& input : inputs) moved.push_back(input.to(Device::cpu()));
    const Tensors expected = f(moved);
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_close(actual[i], expected[i], tolerance)) << "result " << i;
  }
};
SINTER_ON_COMPILING_DEVICES(GpuSchedule);

TEST_P(GpuSchedule, RowsAndColumnsAreSummedInOnePass) {
  const auto f = [](const Tensors& in) {
    const Tensor centred = in[0] - max(in[0], -1, keep_dims);
    return Tensors{centred * sum(in[1] * centred, -1, keep_dims), sum(centred * in[1], 0),
                   sum(in[1], 0)};
  };
  for (const auto& [dtype, width] :
       {std::pair(f32, 1000), std::pair(bf16, 768), std::pair(f32, 515)}) {
    const Tensors inputs{small_integers({8192, width}, dtype),
                         small_integers({8192, width}, dtype, 2)};
    const targets::BuiltPlan built = plan_for_gpu(f, inputs);
    EXPECT_EQ(count_groups(built, "row_reduction"), 1);
    EXPECT_EQ(built.report.groups.size(), 3U) << width;
    expect_same_as_cpu(f, inputs);
  }
}

TEST_P(GpuSchedule, LongRowsGetWideBlocks) {
  const auto f = [](const Tensors& in) {
    return Tensors{in[0] - max(in[0], -1, keep_dims), argmin(in[0], -1)};
  };
  const Tensors inputs{small_integers({3, 30011})};
  EXPECT_TRUE(has_schedule<Rows>(plan_for_gpu(f, inputs),
                                 [](const Rows& s) { return s.block.threads == 1024; }));
  expect_same_as_cpu(f, inputs);
}

TEST_P(GpuSchedule, AThreadTakesSeveralRowsThatShareLoads) {
  const auto f = [](const Tensors& in) {
    return Tensors{sum(abs(expand_dims(in[0], 1) - in[1]), -1)};
  };
  const Tensors inputs{small_integers({20003, 16}), small_integers({61, 16}, f32, 2)};
  EXPECT_TRUE(has_schedule<Rows>(plan_for_gpu(f, inputs),
                                 [](const Rows& s) { return s.rows_together > 1; }));
  expect_same_as_cpu(f, inputs);
}

TEST_P(GpuSchedule, RowsOfAnyLengthGetThreadsToSuit) {
  const auto f = [](const Tensors& in) {
    const Tensor centred = in[0] - max(in[0], -1, keep_dims);
    return Tensors{centred + sum(centred, -1, keep_dims), argmin(in[0], -1)};
  };
  for (const std::int64_t most : {std::int64_t{600}, std::int64_t{20000}, Dim::unbounded}) {
    const Graph graph = trace(f, {{"x", f32, {Dim("rows"), Dim("length", 1, most)}}});
    EXPECT_TRUE(has_schedule<Rows>(plan_for_gpu(graph), [](const Rows& s) {
      return s.team_in_call.exists() && !s.short_bodies.empty();
    }));
    for (const int length :
         {1, 4, 17, 20, 33, 131, 388, 599, 600, 4095, 4096, 4100, 16383, 17001}) {
      if (length > most) break;
      SCOPED_TRACE(testing::Message() << length << " of at most " << most);
      expect_same_as_cpu(graph, {small_integers({length < 1000 ? 301 : 5, length})});
    }
  }
}

TEST_P(GpuSchedule, RowsOfAnyLengthShareLoads) {
  const auto f = [](const Tensors& in) {
    return Tensors{sum(abs(expand_dims(in[0], 1) - in[1]), -1)};
  };
  const Dim width("width");
  const Graph graph = trace(f, {{"x", f32, {Dim("rows"), width}}, {"y", f32, {7, width}}});
  EXPECT_TRUE(has_schedule<Rows>(plan_for_gpu(graph), [](const Rows& s) {
    return s.rows_together > 1 && !s.short_bodies.empty();
  }));
  for (const int length : {0, 3, 16, 19, 1000, 1001, 4100}) {
    SCOPED_TRACE(length);
    expect_same_as_cpu(graph, {small_integers({43, length}), small_integers({7, length}, f32, 2)});
  }
}

TEST_P(GpuSchedule, ColumnsOfAnyWidthArePackedWhenTheyCanBe) {
  const auto f = [](const Tensors& in) { return Tensors{sum(in[0] * in[0], 0), argmax(in[0], 0)}; };
  const Graph graph = trace(f, {{"x", f32, {1024, Dim("width")}}});
  EXPECT_TRUE(has_schedule<Columns>(plan_for_gpu(graph),
                                    [](const Columns& s) { return s.is_aligned.exists(); }));
  for (const int width : {0, 1, 4, 67, 1000, 5000, 5001}) {
    SCOPED_TRACE(width);
    expect_same_as_cpu(graph, {small_integers({1024, width})});
  }
}

TEST_P(GpuSchedule, ColumnsOfAnyLengthHaveFewPartialSums) {
  const auto f = [](const Tensors& in) {
    const Tensor centred = in[0] - max(in[0], -1, keep_dims);
    return Tensors{centred, sum(centred, 0)};
  };
  const Graph graph = trace(f, {{"x", f32, {Dim("rows"), 2048}}});
  const targets::BuiltPlan built = plan_for_gpu(graph);
  for (const targets::FusionReport::Group& group : built.report.groups) {
    for (const ir::NodeId node : group.writes)
      EXPECT_LE(built.report.graph[node].type.bytes().lower_bound(), 1 << 20);
  }
  expect_same_as_cpu(graph, {small_integers({1001, 2048})});
}

TEST_P(GpuSchedule, UnalignedRowsJustPastAPowerOfTwoTakeOneMoreStep) {
  const auto f = [](const Tensors& in) { return Tensors{in[0] / (max(in[0], -1, keep_dims) + 7)}; };
  const Tensors inputs{small_integers({600, 1031})};
  EXPECT_TRUE(has_schedule<Rows>(plan_for_gpu(f, inputs), [](const Rows& s) {
    return s.resident_steps == 5 && s.block.least_blocks > 0;
  }));
  expect_same_as_cpu(f, inputs);
}

TEST_P(GpuSchedule, HalvesMoveEightAtATime) {
  const auto f = [](const Tensors& in) {
    return Tensors{in[0] * 3 - transpose(in[1]), sum(in[1] * in[1], 0),
                   in[0] / (max(in[0], -1, keep_dims) + 7)};
  };
  for (const DType dtype : {bf16, f16}) {
    const Tensors inputs{small_integers({72, 200}, dtype), small_integers({200, 72}, dtype, 2)};
    const targets::BuiltPlan built = plan_for_gpu(f, inputs);
    for (const auto& group : built.report.groups) {
      EXPECT_THAT(group.parameters,
                  Contains(AnyOf(Pair("lanes", "8"), Pair("vectors", HasSubstr("lanes 8")))));
    }
    expect_same_as_cpu(f, inputs);
  }
}

TEST_P(GpuSchedule, AnEmbeddingsGradientIsAddedUpInRuns) {
  const auto f = [](const Tensors& in) {
    return Tensors{
        grad([&](const Tensor& table) { return sum(embedding(in[1], table) * in[2]); })(in[0])};
  };
  const Tensors inputs{small_integers({700, 24}), astype(arange(9001) * 37 % 611, i32),
                       small_integers({9001, 24})};
  EXPECT_EQ(count_groups(plan_for_gpu(f, inputs), "stepwise"), 3);
  expect_same_as_cpu(f, inputs);
}

TEST_P(GpuSchedule, UpdatesOfManyTensorsShareLaunches) {
  const auto f = [](const Tensors& in) {
    Tensors updated;
    for (const Tensor& x : in) updated.push_back(x * static_cast<float>(updated.size() + 3) + 1);
    return updated;
  };
  Tensors inputs;
  for (int i = 0; i < 150; ++i) inputs.push_back(small_integers({2 + i * 37}, f32, i));
  const targets::BuiltPlan built = plan_for_gpu(f, inputs);
  EXPECT_EQ(std::ranges::count_if(built.plan.steps,
                                  [](const targets::Step& step) {
                                    return std::get<targets::KernelLaunch>(step).table !=
                                           targets::Table::continues;
                                  }),
            1);
  const std::int64_t before = stats().kernels_launched;
  eval(f(inputs));
  if (device() == Device::cuda()) {
    EXPECT_LE(stats().kernels_launched - before, 6);
  }
  expect_same_as_cpu(f, inputs);
}

TEST_P(GpuSchedule, TheLibraryAddsAndActivates) {
  const std::vector<std::pair<Activation, TensorsFunction>> functions{
      {Activation::none,
       [](const Tensors& in) { return Tensors{in[3] + linear(in[0], in[1], in[2])}; }},
      {Activation::relu,
       [](const Tensors& in) { return Tensors{relu(linear(in[0], in[1], in[2]) + in[3])}; }},
      {Activation::gelu, [](const Tensors& in) {
         return Tensors{gelu(linear(in[0], in[1], in[2]), GeluForm::tanh)};
       }}};
  for (const DType dtype : {bf16, f16, f32}) {
    const Tensor with_nan =
        where(expand_dims(arange(96), 1) == 5, std::nan(""), small_integers({96, 128}, dtype) / 4);
    const Tensors inputs{with_nan, small_integers({40, 128}, dtype, 2) / 4,
                         small_integers({40}, dtype, 3), small_integers({96, 40}, dtype, 4)};
    eval(inputs);
    for (const auto& [activation, f] : functions) {
      const std::vector<targets::Step> steps = plan_for_gpu(f, inputs).plan.steps;
      const bool is_fused = dtype != f32 || activation != Activation::gelu;
      ASSERT_EQ(steps.size(), is_fused ? 1U : 2U);
      EXPECT_EQ(std::get<targets::MatmulCall>(steps[0]).activation,
                is_fused ? activation : Activation::none);
      expect_same_as_cpu(f, inputs, rounding_of(dtype));
    }
  }
}

TEST_P(GpuSchedule, CrossEntropyOverAnOddVocabularyStoresNoProbabilities) {
  const auto f = [](const Tensors& in) {
    const auto loss = [&](const Tensors& w) { return cross_entropy(linear(w[0], w[1]), in[2]); };
    return grad(loss)(Tensors{in[0], in[1]});
  };
  const Tensors inputs{small_integers({256, 128}, bf16) / 8,
                       small_integers({1001, 128}, bf16, 2) / 8, arange(256) * 3};
  const targets::BuiltPlan built = plan_for_gpu(f, inputs);
  for (const targets::FusionReport::Group& group : built.report.groups) {
    for (const ir::NodeId node : group.writes)
      EXPECT_LE(built.report.graph[node].type.bytes().value(), 256 * 1008 * 2);
  }
  for (const targets::Step& step : built.plan.steps) {
    if (const auto* call = std::get_if<targets::MatmulCall>(&step)) {
      EXPECT_EQ(call->columns % 8 + call->depth % 8, 0);
    }
  }
  expect_same_as_cpu(f, inputs, {1.6e-2, 1e-4});
}

TEST_P(GpuSchedule, AResultWithOddRowsIsWrittenInAlignedParts) {
  if (device() != Device::cuda()) GTEST_SKIP() << "needs cuBLASLt";
  for (const int columns : {1025, 1030, 1031}) {
    expect_same_as_cpu(
        [](const Tensors& in) { return Tensors{linear(in[0], in[1])}; },
        {small_integers({1029, 128}, bf16), small_integers({columns, 128}, bf16, 2)});
  }
}

TEST_P(GpuSchedule, Tf32IsUsedOnlyWhileItIsSet) {
  if (device() != Device::cuda()) GTEST_SKIP() << "needs cuBLASLt";
  const Tensor x = full({512, 512}, 1 + 0x1p-13F);
  const auto f = compile([](const Tensor& a, const Tensor& b) { return max(matmul(a, b)); });
  for (const bool tf32 : {false, false, true, true, false}) {
    const ChangedSettings changed([&](Settings& settings) { settings.tf32 = tf32; });
    EXPECT_EQ(f(x, ones({512, 512})).item<float>(), tf32 ? 512 : 512 + 0x1p-4F);
  }
}

}  // namespace
}  // namespace sinter::tests
