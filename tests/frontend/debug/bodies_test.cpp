#include <gmock/gmock.h>

#include <sstream>

#include "graph/support/fail.h"
#include "tests/frontend/lazy_support.h"
#include "tests/support/temporary_folder.h"

// What the tools and the errors say of the insides of loops, branches and routines.
namespace sinter::tests {
namespace {

class InsideBodies : public DeviceTest {
 protected:
  static std::string place(int line) { return text("{}:{}", __FILE_NAME__, line); }

  static constexpr int line_of_product = __LINE__ + 6;
  /// Multiplies at each of the `gates` that is positive.
  static Tensor recur(const Tensor& w, const Tensor& gates) {
    const auto step = [&](const Tensor& h, const Tensor& gate) {
      const auto multiply = [&] {
        const Scope scope("cell");
        return matmul(h, w);
      };
      return std::pair(cond(gate > 0, multiply, [&] { return h; }), std::tuple());
    };
    return sum(scan(step, ones({8, 8}), gates).first);
  }

  static std::vector<KernelTime> kernels_where(const Profile& profile, const auto& holds) {
    std::vector<KernelTime> found;
    std::ranges::copy_if(profile.kernels, std::back_inserter(found), holds);
    return found;
  }
  static KernelTime holder_of(const Profile& profile, const KernelTime& inner) {
    return kernels_where(profile,
                         [&](const KernelTime& kernel) {
                           return kernel.plan == inner.plan && kernel.number == inner.holder;
                         })
        .at(0);
  }

  Graph reloaded(const Graph& graph) const {
    save_graph(graph, folder_ / "graph.json");
    return load_graph(folder_ / "graph.json");
  }

 private:
  TemporaryFolder folder_;
};
SINTER_ON_EVERY_DEVICE(InsideBodies);

TEST_P(InsideBodies, ABadIndexNamesItsOwnLineAndAxis) {
  const Tensor table = ones({3, 5});
  const int line = __LINE__ + 2;
  const auto row = [&](const Tensor& i) {
    return sum(take_along_axis(table, broadcast_to(i, {1, 5}), 0));
  };
  const auto column = [&](const Tensor& i) {
    return sum(take_along_axis(table, broadcast_to(i, {3, 1}), 1));
  };
  const auto f = [&](const Tensor& indices) {
    const auto step = [&](const Tensor& total, const Tensor& i) {
      const Tensor term =
          cond(i < 5, [&] { return row(i); }, [&] { return checkpoint(column)(i); });
      return std::pair(total + term, std::tuple());
    };
    return scan(step, zeros({}), indices).first;
  };
  const Graph graph = reloaded(trace(f, {{"indices", i32, {2}}}));
  const auto mapped = [&](const Tensor& indices) { return vmap(f)(reshape(indices, {1, 2})); };
  const auto loaded = [&](const Tensor& indices) { return graph({indices})[0]; };
  for (const std::function<Tensor(const Tensor&)>& call :
       std::vector<std::function<Tensor(const Tensor&)>>{f, loaded}) {
    EXPECT_TRUE(fails_with(
        [&] { call(tensor({0, 4})).item<float>(); },
        {"take_along_axis at " + place(line), "index 4 is out of range for axis 0, of 3"}));
    EXPECT_TRUE(fails_with(
        [&] { call(tensor({0, 7})).item<float>(); },
        {"take_along_axis at " + place(line + 3), "index 7 is out of range for axis 1, of 5"}));
  }
  EXPECT_TRUE(fails_with(
      [&] { mapped(tensor({0, 4})).item<float>(); },
      {"take_along_axis at " + place(line), "index 4 is out of range for axis 0, of 3"}));
}

TEST_P(InsideBodies, EachKernelIsTimedUnderItsHolderAndInItsPass) {
  if (device() == Device::reference()) GTEST_SKIP() << "the reference device has no kernels";
  const Graph graph =
      reloaded(trace([](const Tensor& w, const Tensor& gates) { return grad(recur)(w, gates); },
                     {{"w", f32, {8, 8}}, {"gates", f32, {5}}}));
  const std::vector arguments{ones({8, 8}), floats({1, -1, 1, 1, -1})};
  eval(arguments);
  Profiler profiler;
  graph(arguments);
  const Profile profile = profiler.stop();

  const auto products = [&](bool is_backward) {
    return kernels_where(profile, [&](const KernelTime& kernel) {
      return kernel.schedule.ends_with("matmul") && kernel.is_backward == is_backward;
    });
  };
  ASSERT_EQ(products(false).size(), 1);
  ASSERT_EQ(products(true).size(), 2);
  for (const KernelTime& product : {products(false)[0], products(true)[0], products(true)[1]}) {
    EXPECT_EQ(product.scope, "cell");
    EXPECT_EQ(product.source, place(line_of_product));
    EXPECT_EQ(product.calls, 3);
    EXPECT_EQ(product.operations, 3 * 2 * 8 * 8 * 8);
    const KernelTime branch = holder_of(profile, product);
    EXPECT_EQ(branch.schedule, "cond");
    EXPECT_EQ(branch.calls, 5);
    const KernelTime loop = holder_of(profile, branch);
    EXPECT_EQ(loop.schedule, "scan");
    EXPECT_EQ(loop.calls, 1);
    EXPECT_EQ(loop.holder, -1);
    EXPECT_EQ(loop.is_backward, product.is_backward);
  }
  EXPECT_GT(profile.forward_seconds, 0);
  EXPECT_GT(profile.backward_seconds, 0);
  EXPECT_NEAR(profile.forward_seconds + profile.backward_seconds, profile.scopes[0].seconds, 1e-9);
  EXPECT_THAT(to_string(profile),
              ::testing::ContainsRegex(
                  "forward, .* backward\n.*[^ ]  scan \\(backward\\)[^\n]*\n.*[^ ]    cond "
                  "\\(backward\\)[^\n]*\n.*[^ ]      matmul \\(backward\\) in cell"));
  EXPECT_THAT(
      explain(graph),
      ::testing::AllOf(::testing::HasSubstr("in each of the 5 steps of kernel"),
                       ::testing::HasSubstr(
                           "takes the branch \"then\"\n          computes   matmul in cell at " +
                           place(line_of_product))));
}

TEST_P(InsideBodies, WhatACheckpointRunsAgainIsBackward) {
  if (device() == Device::reference()) GTEST_SKIP() << "the reference device has no kernels";
  const auto layer = checkpoint([](const Tensor& x) { return tanh(matmul(x, x)); });
  const auto step = compile(value_and_grad([&](const Tensor& x) { return sum(layer(x)); }));
  const Tensor x = ones({8, 8});
  eval({x});
  Profiler profiler;
  step(x);
  const Profile profile = profiler.stop();
  const std::vector<KernelTime> products = kernels_where(
      profile, [](const KernelTime& kernel) { return kernel.schedule.ends_with("matmul"); });
  ASSERT_EQ(products.size(), 4);
  EXPECT_EQ(std::ranges::count(products, true, &KernelTime::is_backward), 3);
  for (const KernelTime& product : products) {
    EXPECT_THAT(product.name, ::testing::StartsWith("matmul"));
    EXPECT_EQ(product.holder >= 0 ? holder_of(profile, product).schedule : "",
              product.is_backward ? "checkpoint" : "");
  }
}

TEST_F(CpuTest, ALoopInOneOfOurOperationsKeepsThatName) {
  const int line = __LINE__ + 1;
  const auto factor = [](const Tensor& x) { return linalg::cholesky(x); };
  std::istringstream lines(explain(trace(factor, {{"x", f32, {4, 4}}})));
  int within = 0;
  for (std::string words; std::getline(lines, words);) {
    if (!words.starts_with("      computes")) continue;
    ++within;
    EXPECT_THAT(words, ::testing::EndsWith(text("cholesky at {}:{}", __FILE_NAME__, line)));
  }
  EXPECT_GT(within, 0);
}

TEST_F(CpuTest, AnAttentionShowsItsKernelsAndTheirWork) {
  const auto loss = [](const Tensor& x) {
    return sum(scaled_dot_product_attention(x, x, x, {.causal = true}));
  };
  const Graph graph =
      trace([&](const Tensor& x) { return grad(loss)(x); }, {{"x", f32, {4, 8, 16, 8}}});
  const std::vector arguments{ones({4, 8, 16, 8})};
  eval(arguments);
  Profiler profiler;
  graph(arguments);
  std::map<bool, std::int64_t> operations;
  for (const KernelTime& kernel : profiler.stop().kernels) {
    if (kernel.schedule != "attention" || kernel.bytes == 0) continue;
    EXPECT_EQ(kernel.holder >= 0, kernel.is_backward);
    operations[kernel.is_backward] += kernel.operations;
  }
  // Each head has 16 * 17 / 2 scores. Two products go forward, and five back.
  constexpr std::int64_t of_a_product = 32 * 136 * 2 * 8;
  EXPECT_EQ(operations[false] / of_a_product, 2);
  EXPECT_EQ(operations[true] / of_a_product, 5);
  EXPECT_THAT(explain(graph), ::testing::AllOf(::testing::HasSubstr("attention, outer_loops"),
                                               ::testing::HasSubstr("as a part of kernel")));
}

}  // namespace
}  // namespace sinter::tests
