#include "tests/frontend/lazy_support.h"

namespace sinter::tests {
namespace {

using Derivatives = ReferenceTest;

Tensor sum_of_cubes(const Tensor& x) {
  return sum(x * x * x);
}

TEST_F(Derivatives, Nest) {
  const Tensor x = tensor(2.0F);
  EXPECT_EQ(grad(sum_of_cubes)(x).item<float>(), 12);
  EXPECT_EQ(grad(grad(sum_of_cubes))(x * 2).item<float>(), 24);
  EXPECT_EQ(grad(grad(grad(sum_of_cubes)))(x).item<float>(), 6);
  const auto [slope, curvature] = jvp(grad(sum_of_cubes), floats({1, 2}), floats({1, 10}));
  EXPECT_TRUE(holds(slope, {2}, {3, 12}));
  EXPECT_TRUE(holds(curvature, {2}, {6, 120}));
}

TEST_F(Derivatives, IgnoreACapturedAliasOfTheArgument) {
  const Tensor x = tensor(3.0F);
  EXPECT_EQ(grad([&](const Tensor& v) { return v * x; })(x).item<float>(), 3);
  // d/dv [v * d/dw (v + w)] is 1; confusing the two variables gives 2.
  const auto outer = [](const Tensor& v) {
    return v * grad([&](const Tensor& w) { return v + w; })(v);
  };
  EXPECT_EQ(grad(outer)(x).item<float>(), 1);
  const auto through = [](const Tensor& v) {
    return grad([&](const Tensor& w) { return v * v * w; })(tensor(1.0F));
  };
  EXPECT_EQ(grad(through)(x).item<float>(), 6);
}

TEST_F(Derivatives, ChooseArgumentsAndPassTheRest) {
  const auto f = [](const Tensor& a, const std::string& mode, const Tensor& b, int& calls) {
    ++calls;
    return mode == "product" ? sum(a * b * b) : sum(a);
  };
  const Tensor x = floats({2, 3});
  int calls = 0;
  EXPECT_TRUE(holds(grad<2>(f)(x, "product", x, calls), {2}, {8, 18}));
  const auto [by_b, by_a] = grad<2, 0>(f)(x, "first", x, calls);
  EXPECT_TRUE(holds(by_a, {2}, {1, 1}));
  EXPECT_TRUE(holds(by_b, {2}, {0, 0}));
  EXPECT_EQ(by_b.device(), x.device());
  EXPECT_EQ(calls, 2);
}

TEST_F(Derivatives, FollowTheFormOfATreeAndReturnExtras) {
  const auto f = [](const std::vector<Tensor>& w) {
    return std::tuple(sum(w[0] * w[1], {0}, KeepDims::yes), argmax(w[0]), "note");
  };
  const auto [value, slopes] = value_and_grad(f)(std::vector{floats({1, 2}), floats({3, 4})});
  EXPECT_TRUE(holds(std::get<0>(value), {1}, {11}));
  EXPECT_EQ(std::get<1>(value).item<int>(), 1);
  EXPECT_TRUE(holds(slopes[0], {2}, {3, 4}));
  EXPECT_TRUE(holds(slopes[1], {2}, {1, 2}));
}

TEST_F(Derivatives, MultiplyByTheJacobianOnEitherSide) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::pair(a * b, a - b); };
  const Tensor a = floats({2});
  const Tensor b = floats({5});
  const auto [outputs, pulled] = vjp(f, {a, b}, {floats({1}), floats({10})});
  EXPECT_TRUE(holds(outputs.first, {1}, {10}));
  EXPECT_TRUE(holds(pulled[0], {1}, {15}));
  EXPECT_TRUE(holds(pulled[1], {1}, {-8}));
  const auto pushed = jvp(f, std::tuple(a, b), std::tuple(floats({1}), floats({10}))).second;
  EXPECT_TRUE(holds(pushed.first, {1}, {25}));
  EXPECT_TRUE(holds(pushed.second, {1}, {-9}));
}

TEST_F(Derivatives, AllowReadsAndThenLetGoOfTheHistory) {
  Tensor seen;
  const auto f = [&](const Tensor& x) {
    seen = x * x;
    return seen.item<float>() > 1 ? seen * x : seen;
  };
  EXPECT_EQ(grad(f)(tensor(0.5F)).item<float>(), 1);
  EXPECT_EQ(grad(grad(f))(tensor(2.0F)).item<float>(), 12);
  EXPECT_TRUE(frontend::node_of(seen).operands.empty());
}

TEST_F(Derivatives, SeeWhatAnotherThreadComputedAndRead) {
  const auto twice = compile([](const Tensor& x) { return x * 2; });
  const auto f = [&](const Tensor& x) {
    Tensor y;
    on_threads(1, [&](int) {
      y = twice(x * x);
      eval({y});
    });
    return y;
  };
  EXPECT_EQ(grad(f)(tensor(3.0F)).item<float>(), 12);
}

TEST_F(Derivatives, RunOnManyThreads) {
  const Tensor shared = floats({1, 2}) + 1;
  on_threads(8, [&](int i) {
    const auto f = [&](const Tensor& x) { return sum_of_cubes(x) * i; };
    EXPECT_TRUE(holds(grad(f)(shared), {2}, {12.0 * i, 27.0 * i}));
  });
}

TEST_F(Derivatives, WorkOnSymbolicShapes) {
  const Graph graph =
      trace(grad([](const Tensor& x) { return mean(x * x); }), {{"x", f32, {Dim("n", 1)}}});
  EXPECT_TRUE(holds(graph({floats({1, 3})})[0], {2}, {1, 3}));
  EXPECT_TRUE(holds(graph({floats({2, 2, 4, 4})})[0], {4}, {1, 1, 2, 2}));
}

TEST_F(Derivatives, NeverTakeAMoveBetweenDevicesForAConstant) {
  const auto round_trip = [](const Tensor& x) {
    return x.to(Device::cpu()).to(Device::reference());
  };
  const Tensor x = tensor(3.0F);
  EXPECT_TRUE(fails_with([&] { grad([&](const Tensor& v) { return round_trip(v * v); })(x); },
                         {"to", "cannot differentiate"}));
  const auto stopped = [&](const Tensor& v) { return v * round_trip(stop_gradient(v) + 1); };
  EXPECT_EQ(grad(stopped)(x).item<float>(), 4);
  EXPECT_EQ(grad([](const Tensor& v) { return v.to(v.device()) * 2; })(x).item<float>(), 2);
}

TEST_F(Derivatives, NameWhatTheyCannotTake) {
  const auto same = [](const Tensor& x) { return x; };
  const Tensor x = floats({1, 2});
  EXPECT_TRUE(fails_with([&] { grad(same)(x); }, {"grad", "one floating element", "f32[2]"}));
  EXPECT_TRUE(fails_with([&] { grad(same)(tensor(1)); }, {"grad", "floating", "i32[]"}));
  EXPECT_TRUE(fails_with([&] { grad(same)(Tensor()); }, {"grad", "got none"}));
  EXPECT_TRUE(fails_with([&] { vjp(same, x, floats({1})); }, {"cotangent 0", "f32[2]", "f32[1]"}));
  EXPECT_TRUE(fails_with([&] { jvp(same, {x}, {x, x}); }, {"jvp", "1 tangents, got 2"}));
  EXPECT_TRUE(fails_with([&] { jvp(same, x, x.to(Device::cpu())); }, {"tangent 0", "cpu"}));
  EXPECT_TRUE(holds(grad(sum_of_cubes)(x), {2}, {3, 12}));
}

}  // namespace
}  // namespace sinter::tests
