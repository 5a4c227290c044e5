#include <sinter/sinter.h>

#include "frontend/core/graph_access.h"
#include "targets/plan/build_plan.h"
#include "targets/target.h"
#include "tests/support/compare.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class ControlFlow : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(ControlFlow);

constexpr Tolerance summed{1e-4, 1e-5};

Tensor collatz_steps(const Tensor& start) {
  using Carry = std::pair<Tensor, Tensor>;
  return while_loop([](const Carry& now) { return now.first != 1; },
                    [](const Carry& now) {
                      const Tensor& n = now.first;
                      return Carry(cond(
                                       n % 2 == 0, [&] { return floor_divide(n, 2); },
                                       [&] { return 3 * n + 1; }),
                                   now.second + 1);
                    },
                    Carry(start, zeros_like(start)))
      .second;
}

struct Lstm {
  using Carry = std::pair<Tensor, Tensor>;
  static std::pair<Carry, Tensor> step(const Tensor& weight, const Carry& carry,
                                       const Tensor& input) {
    const Tensors gates = split(matmul(concatenate({input, carry.first}, 1), weight), 4, 1);
    const Tensor cell = sigmoid(gates[0]) * carry.second + sigmoid(gates[1]) * tanh(gates[2]);
    const Tensor hidden = sigmoid(gates[3]) * tanh(cell);
    return {{hidden, cell}, hidden};
  }
  static Tensor scanned(const Tensor& weight, const Tensor& inputs) {
    return scan([&](const Carry& carry, const Tensor& input) { return step(weight, carry, input); },
                Carry(zeros({2, 4}), zeros({2, 4})), inputs)
        .second;
  }
  static Tensor unrolled(const Tensor& weight, const Tensor& inputs) {
    Carry carry(zeros({2, 4}), zeros({2, 4}));
    Tensors outputs;
    for (const Tensor& input : unstack(inputs))
      std::tie(carry, outputs.emplace_back()) = step(weight, carry, input);
    return stack(outputs);
  }
};

TEST_P(ControlFlow, LoopsAndBranchesNestAndRunAsLongAsTheirValuesSay) {
  const auto compiled = compile(collatz_steps);
  EXPECT_EQ(compiled(tensor(27)).item<int>(), 111);
  EXPECT_EQ(compiled(tensor(1)).item<int>(), 0);
  EXPECT_TRUE(holds(vmap(collatz_steps)(tensor({6, 1, 27})), {3}, {8, 0, 111}));
}

TEST_P(ControlFlow, OnlyTheChosenBranchRuns) {
  const Tensor table = tensor({5.0F, 6.0F});
  const auto look_up = [&](const Tensor& index, int limit) {
    return cond(index < limit, [&] { return table[index]; }, [] { return full({}, -1.0); });
  };
  EXPECT_EQ(look_up(tensor(1), 2).item<float>(), 6);
  EXPECT_EQ(look_up(tensor(7), 2).item<float>(), -1);
  EXPECT_TRUE(
      fails_with([&] { look_up(tensor(7), 9).item<float>(); }, {"index 7 is out of range"}));
}

TEST_P(ControlFlow, AnLstmIsOneSmallPlanForEveryLengthAndSoIsItsGradient) {
  const Tensor weight = small_integers({7, 16}) / 8;
  const auto slope_of = [](auto model) {
    return grad([model](const Tensor& w, const Tensor& x) { return sum(square(model(w, x))); });
  };
  const auto both = [&](const Tensor& x) {
    return Tensors{Lstm::scanned(weight, x), slope_of(Lstm::scanned)(weight, x)};
  };
  const TemporaryFolder folder;
  save_graph(trace(both, {{"x", f32, {Dim("length"), 2, 3}}}), folder / "lstm.json");
  const Graph graph = load_graph(folder / "lstm.json");
  EXPECT_LT(graph.op_count(), 30);
  EXPECT_TRUE(holds(graph({zeros({0, 2, 3})})[1], {7, 16}, std::vector<double>(112)));
  for (const int length : {1, 9}) {
    const Tensor x = small_integers({length, 2, 3}, f32, 2) / 4;
    eval({x});
    const Stats before = stats();
    const Tensors results = graph({x});
    EXPECT_EQ(stats().plans_built, before.plans_built);
    const DefaultDevice reference(Device::reference());
    const Tensor w = weight.to(Device::reference());
    EXPECT_TRUE(is_close(results[0], Lstm::unrolled(w, x.to(w.device())), summed));
    EXPECT_TRUE(is_close(results[1], slope_of(Lstm::unrolled)(w, x.to(w.device())), summed));
  }
}

TEST_P(ControlFlow, ScansNestRunBackwardsAndSwapTheirCarries) {
  const auto total = [](const Tensor& sum, const Tensor& x) { return std::pair(sum + x, sum + x); };
  const auto by_rows = [&](const Tensor& sum, const Tensor& row) {
    return scan(total, sum, row, {.reverse = true});
  };
  const auto [last, sums] = scan(by_rows, tensor(0), tensor({{1, 2}, {3, 4}}));
  EXPECT_EQ(last.item<int>(), 10);
  const std::int64_t launched = stats().kernels_launched;
  EXPECT_EQ(sums.to_vector<int>(), std::vector({3, 2, 10, 7}));
  EXPECT_EQ(stats().kernels_launched, launched) << "the loop ran again for its second result";

  using Pair = std::array<Tensor, 2>;
  const auto fibonacci = [](const Pair& now, const Tensor&) {
    return std::pair(Pair{now[1], now[0] + now[1]}, std::tuple());
  };
  EXPECT_EQ(scan(fibonacci, Pair{tensor(0), tensor(1)}, arange(30)).first[0].item<int>(), 832040);
}

TEST_P(ControlFlow, DerivativesOfAnyOrderGoThroughScanCondAndCheckpoint) {
  // x to the fifth, where x is positive.
  const auto power = [](const Tensor& x) {
    const auto step = [&](const Tensor& product, const Tensor&) {
      const auto times = checkpoint([&](const Tensor& y) { return y * x; });
      return std::pair(
          cond(x > 0, [&] { return times(product); }, [&] { return product; }), std::tuple());
    };
    return scan(step, ones({}), arange(5)).first;
  };
  EXPECT_EQ(grad(grad(grad(power)))(tensor(2.0F)).item<float>(), 240);
  EXPECT_EQ(jvp(grad(power), tensor(2.0F), tensor(1.0F)).second.item<float>(), 160);
  EXPECT_TRUE(holds(vmap(grad(power))(tensor({2.0F, -2.0F})), {2}, {80, 0}));
}

TEST_P(ControlFlow, AWhileLoopHasForwardDerivativesOnly) {
  const auto grow = [](const Tensor& x) {
    return while_loop([](const Tensor& y) { return y < 100; },
                      [&](const Tensor& y) { return y * x; }, ones({}));
  };
  EXPECT_EQ(jvp(grow, tensor(5.0F), tensor(1.0F)).second.item<float>(), 75);
  EXPECT_TRUE(fails_with([&] { grad(grow)(tensor(5.0F)); }, {"while_loop", "use scan"}));
}

TEST_P(ControlFlow, DrawsDifferAtEachStepAndLaneAndRepeatUnderCheckpoint) {
  const auto draw = [](const Tensor& carry, const Tensor&) {
    return std::pair(carry, random::bits({}, {.dtype = u64}));
  };
  const auto lane = [&](const Tensor& x) { return scan(draw, x, arange(3)).second; };
  const auto drawn = compile([&] { return vmap(lane)(zeros({2})); });
  EXPECT_EQ(unique(stack({drawn(), drawn()})).shape(), Shape{12});

  const auto dropped = checkpoint([](const Tensor& x) { return dropout(x, 0.5); });
  const auto [output, slopes] = vjp(dropped, ones({64}), ones({64}));
  EXPECT_TRUE(is_equal(slopes, output));
}

TEST_P(ControlFlow, CustomVjpServesEveryKindOfDerivative) {
  // The identity, which claims the slope 3x.
  const auto f = custom_vjp([](const Tensor& x, int /*unused*/) { return x; },
                            [](const Tensors& x, const Tensors& slopes, const Tensors&) {
                              return Tensors{3 * x[0] * slopes[0]};
                            });
  const auto g = [&](const Tensor& x) { return f(x, 0); };
  EXPECT_EQ(g(tensor(2.0F)).item<float>(), 2);
  EXPECT_EQ(grad(g)(tensor(2.0F)).item<float>(), 6);
  EXPECT_EQ(grad(grad(g))(tensor(2.0F)).item<float>(), 3);
  EXPECT_EQ(jvp(g, {tensor(2.0F)}, {tensor(1.0F)}).second.item<float>(), 6);
  EXPECT_TRUE(holds(grad([&](const Tensor& x) { return sum(vmap(g)(x)); })(tensor({1.0F, 2.0F})),
                    {2}, {3, 6}));

  const auto captures = [](const Tensor& w) {
    return custom_vjp(
        [&](const Tensor& x) { return x * w; },
        [](const Tensors&, const Tensors& slopes, const Tensors&) { return slopes; })(ones({}));
  };
  EXPECT_TRUE(fails_with([&] { grad(captures)(ones({})); }, {"captures"}));
}

TEST_P(ControlFlow, MistakesAreNamed) {
  Tensor x = ones({2});
  const auto same = [&] { return x; };
  EXPECT_TRUE(fails_with([&] { cond(x > 0, same, same); }, {"cond", "one boolean", "bool[2]"}));
  EXPECT_TRUE(fails_with([&] { cond(tensor(true), same, [] { return ones({3, 1}); }); },
                         {"f32[2]", "f32[3, 1]"}));
  const auto widen = [](const Tensor& carry, const Tensor&) {
    return std::pair(concatenate({carry, carry}), carry);
  };
  EXPECT_TRUE(fails_with([&] { scan(widen, x, x); }, {"scan", "the same at each step"}));
  EXPECT_TRUE(fails_with([&] { vmap([](const Tensor& y) { return y + y.item<float>(); })(x); },
                         {"cannot read"}));
  EXPECT_TRUE(fails_with([&] { vmap(std::plus<Tensor>())(x, ones({3})); }, {"2 lanes", "got 3"}));
  Tensor outside = x;
  EXPECT_TRUE(
      fails_with([&] { vmap([&](const Tensor& y) { return outside = y; })(x); }, {"captured"}));
}

TEST_P(ControlFlow, CheckpointsNeedLessMemory) {
  if (device() == Device::reference()) GTEST_SKIP() << "the reference plans no memory";
  const auto arena_for = [](bool recomputes) {
    const auto block = [](Tensor x) {
      for (int i = 0; i < 4; ++i) x = tanh(matmul(x, narrow(x, 0, 0, 8)));
      return x;
    };
    const auto loss = [&](Tensor x) {
      for (int i = 0; i < 6; ++i) x = recomputes ? checkpoint(block)(x) : block(x);
      return sum(x);
    };
    const Graph graph = trace(grad(loss), {{"x", f32, {1 << 20, 8}}});
    return targets::build_plan(frontend::GraphAccess::get(graph), targets::describe(device()))
        .plan.arena_bytes.value();
  };
  EXPECT_LT(arena_for(true), arena_for(false) * 6 / 10);
}

TEST_P(ControlFlow, VmapTakesAxesAndTreesAndGivesJacobians) {
  const Tensor a = small_integers({3, 4});
  const Tensor b = small_integers({4}, f32, 2);
  const auto f = [](const Tensors& columns, const Tensor& shared, double scale) {
    return std::pair(columns[0] * columns[1] * scale, sum(shared));
  };
  const auto [products, sums] =
      vmap(f, {.in_axes = {1, unmapped, unmapped}, .out_axes = {-1}})(Tensors{a, a}, b, 2.0);
  EXPECT_TRUE(is_equal(products, 2 * a * a));
  EXPECT_TRUE(is_equal(sums, broadcast_to(sum(b), {4})));

  const auto linear_map = [&](const Tensor& x) { return matmul(a, x); };
  EXPECT_TRUE(is_equal(jacrev(linear_map)(b), a));
  EXPECT_TRUE(is_equal(jacfwd(linear_map)(b), a));
  const auto quadratic = [&](const Tensor& x) { return sum(square(linear_map(x))); };
  EXPECT_TRUE(is_equal(compile(hessian(quadratic))(b), 2 * matmul(transpose(a), a)));
}

/// The expected values are those of JAX, in double precision.
TEST_P(ControlFlow, PerSampleGradientsAndAHessianVectorProductMatchJax) {
  const auto loss = [](const Tensor& w, const Tensor& x) { return logsumexp(tanh(matmul(w, x))); };
  const Tensor w = tensor({{0.5, -1.0}, {0.25, 0.75}});
  const Tensor samples = tensor({{1.0, 2.0}, {-0.5, 0.3}});
  EXPECT_TRUE(holds(vmap(grad(loss), {.in_axes = {unmapped, 0}})(w, samples), {2, 2, 2},
                    {0.024626982744, 0.049253965487, 0.098301605539, 0.196603211078,
                     -0.132770535143, 0.079662321086, -0.319642586946, 0.191785552168},
                    {0, 1e-11}));
  const auto slope = [&](const Tensor& at) { return grad(loss)(at, samples[0]); };
  EXPECT_TRUE(holds(jvp(slope, {w}, {samples}).second, {2, 2},
                    {0.241887472032, 0.483774944064, -0.030459634479, -0.060919268959},
                    {0, 1e-11}));
}

}  // namespace
}  // namespace sinter::tests
