#include <sinter/sinter.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/support/planned.h"

namespace sinter::tests {
namespace {

using linalg::Triangle;

Tensor flipped_over(const Tensor& x) {
  return matrix_transpose(x);
}

/// Seeded, and stored on the default device.
Tensor some_matrices(const Shape& shape, DType dtype = f64, unsigned seed = 1) {
  std::mt19937 generator(seed);
  std::vector<double> values(shape.elements().value());
  for (double& value : values) value = static_cast<double>(generator()) / (1U << 31) - 1;
  return tensor(values, shape, dtype);
}

/// Each result is 0 if the factors are right.
Tensors errors_of_systems(const Tensors& in) {
  const Tensor& a = in[0];
  const Tensor& b = in[1];
  const Tensor definite = matmul(a, flipped_over(a)) + eye(a.shape(-1));
  const Tensor root = linalg::cholesky(tril(definite));
  return {matmul(a, linalg::solve(a, b)) - b, matmul(root, flipped_over(root)) - definite,
          matmul(definite, linalg::cholesky_solve(root, b)) - b};
}

Tensor beside_identity(const Tensor& columns) {
  return matmul(flipped_over(columns), columns) - eye(columns.shape(-1));
}

Tensors errors_of_factors(const Tensors& in) {
  const Tensor& a = in[0];
  const auto [p, l, u] = linalg::lu(a);
  const auto [q, r] = linalg::qr(a, linalg::QrMode::complete);
  return {matmul(p, matmul(l, u)) - a, relu(abs(l) - 1), matmul(q, r) - a, beside_identity(q)};
}

Tensors errors_of_singular_vectors(const Tensors& in) {
  const auto [u, s, vt] = linalg::svd(in[0], linalg::SvdMode::complete);
  const Dim count = s.shape(-1);
  return {matmul(narrow(u, -1, 0, count) * expand_dims(s, -2), narrow(vt, -2, 0, count)) - in[0],
          beside_identity(u), beside_identity(vt), s - sort(abs(s), -1, Order::descending)};
}

Tensors errors_of_eigenvectors(const Tensors& in) {
  const Tensor symmetric = in[0] + flipped_over(in[0]);
  const auto [values, vectors] = linalg::eigh(triu(symmetric), Triangle::upper);
  return {matmul(symmetric, vectors) - vectors * expand_dims(values, -2), beside_identity(vectors),
          values - sort(values)};
}

::testing::AssertionResult all_vanish(const Tensors& errors, double bound = 1e-10) {
  eval(errors);
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const std::vector<double> values = errors[i].to_vector<double>();
    ::testing::AssertionResult result =
        are_close(values, std::vector<double>(values.size()), {0, bound});
    if (!result) return result << ", in error " << i << " of shape " << errors[i].shape();
  }
  return ::testing::AssertionSuccess();
}

bool is_all_nan(const Tensor& x) {
  return std::ranges::all_of(x.to_vector<double>(), [](double value) { return std::isnan(value); });
}

class Factorizations : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped() && is_software(device()) && !is_full_run())
      GTEST_SKIP() << "they compile slowly in software";
  }
  /// The sizes are symbols, so these are the loops for large matrices, in two stages.
  static Graph for_any(Tensors (*f)(const Tensors&), const Dim& rows, const Dim& columns) {
    return trace(f, {{"a", f64, {Dim("batch"), rows, columns}}});
  }
};
SINTER_ON_EVERY_DEVICE(Factorizations);

TEST_P(Factorizations, SystemsOfSeveralPanelsAreSolved) {
  const Dim n("n");
  const Graph graph = trace(errors_of_systems, {{"a", f64, {n, n}}, {"b", f64, {n, Dim("k")}}});
  for (const auto& [size, columns] : {std::pair(0, 2), {1, 1}, {5, 0}, {67, 3}})
    EXPECT_TRUE(
        all_vanish(graph({some_matrices({size, size}), some_matrices({size, columns})}), 1e-9));
}

TEST_P(Factorizations, FactorsOfAnyShapeGiveTheMatrixBack) {
  const Graph graph = for_any(errors_of_factors, Dim("m"), Dim("n"));
  for (const Shape& shape : std::vector<Shape>{{0, 3, 3}, {2, 0, 3}, {2, 3, 0}, {2, 33, 35}})
    EXPECT_TRUE(all_vanish(graph({some_matrices(shape)})));
  EXPECT_TRUE(all_vanish(graph({ones({1, 35, 33}, f64)})));
}

TEST_P(Factorizations, SingularVectorsAreOrthonormalAtAnyRank) {
  const Graph graph = for_any(errors_of_singular_vectors, Dim("m"), Dim("n"));
  for (const Shape& shape :
       std::vector<Shape>{{0, 3, 3}, {2, 0, 3}, {2, 3, 0}, {2, 4, 7}, {1, 9, 6}})
    EXPECT_TRUE(all_vanish(graph({some_matrices(shape)})));
  EXPECT_TRUE(
      all_vanish(graph({stack({ones({5, 4}, f64), zeros({5, 4}, f64), eye(5, 4, 0, f64)})})));
}

TEST_P(Factorizations, EigenvectorsAreOrthonormalWhereValuesRepeat) {
  const Graph graph = for_any(errors_of_eigenvectors, Dim("n"), Dim("n"));
  for (const Shape& shape : std::vector<Shape>{{0, 3, 3}, {2, 0, 0}, {1, 1, 1}, {2, 9, 9}})
    EXPECT_TRUE(all_vanish(graph({some_matrices(shape)})));
  EXPECT_TRUE(all_vanish(graph({stack({ones({6, 6}, f64), zeros({6, 6}, f64), eye(6, f64)})})));
}

TEST_P(Factorizations, ABadMatrixSpoilsOnlyItsOwnResults) {
  for (const int size : {3, 18}) {
    const Tensor good = 4 * eye(size, f64);
    const Tensor indefinite = index_put(good, {size - 1, size - 1}, -1);
    const Tensor batch = stack({good, indefinite, index_put(good, {2, 1}, NAN), 0 * good});
    const Tensor roots = linalg::cholesky(batch);
    EXPECT_TRUE(is_equal(roots[0], good / 2));
    EXPECT_TRUE(is_equal(roots[Slice{1}], tril(full({3, size, size}, NAN, f64))));
    const double whole = std::pow(4, size);
    EXPECT_TRUE(holds(linalg::det(batch), {4}, {whole, -whole / 4, NAN, 0}));
    EXPECT_FALSE(all(isfinite(linalg::inv(batch)[3])).item<bool>());
    if (size == 3 && device() == Device::cpu()) continue;
    const auto [values, vectors] = linalg::eigh(batch);
    EXPECT_TRUE(is_close(values[0], full({size}, 4, f64)));
    EXPECT_TRUE(is_all_nan(values[2]) && is_all_nan(vectors[2]));
    const Tensor inverses = linalg::pinv(batch);
    EXPECT_TRUE(is_close(inverses[0], good / 16));
    EXPECT_TRUE(is_all_nan(inverses[2]));
    EXPECT_TRUE(is_equal(inverses[3], 0 * good));
  }
}

TEST_P(Factorizations, BatchesOfSmallSystemsAreSolved) {
  for (const int columns : {1, 3}) {
    EXPECT_TRUE(all_vanish(
        errors_of_systems({some_matrices({9, 18, 18}), some_matrices({9, 18, columns})})));
    if (!is_thorough_on(device()) || device() == Device::reference()) break;
  }
}

TEST_P(Factorizations, RunsRepeatBesideEachOther) {
  if (device() == Device::reference()) GTEST_SKIP() << "it is too slow for matrices this large";
  const auto solve = compile([](const Tensor& a) { return linalg::inv(a); });
  // Those of one batch share OpenBLAS's threads, and those of the other do not.
  const Tensors inputs{some_matrices({1, 280, 280}, f32), some_matrices({8, 40, 40}, f32)};
  const Tensors first{solve(inputs[0]), solve(inputs[1])};
  EXPECT_TRUE(all_vanish({matmul(inputs[0], first[0]) - eye(280)}, 1e-2));
  std::vector<std::jthread> threads;
  for (const int which : {0, 1, 0}) {
    threads.emplace_back([&, which] {
      for (int run = 0; run < 4; ++run) EXPECT_TRUE(is_equal(solve(inputs[which]), first[which]));
    });
  }
}

TEST(FactorizationsOnTheCpu, AChildOfForkGoesOnWhileAnotherThreadSolves) {
  const DefaultDevice cpu(Device::cpu());
  const auto solve = compile([](const Tensor& a) { return linalg::inv(a); });
  const Tensor a = some_matrices({1, 280, 280}, f32);
  const Tensor first = solve(a);
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) solve(a);
  });
  for (int time = 0; time < 4; ++time) {
    const pid_t child = fork();
    if (child == 0) _exit(is_equal(solve(a), first) ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

using FactorizationRules = ReferenceTest;

TEST_F(FactorizationRules, EmptyAxesAndOtherDtypesWork) {
  for (const Shape& shape : std::vector<Shape>{{0, 3, 3}, {0, 3}, {3, 0}, {0, 0}}) {
    const Tensor a = some_matrices(shape);
    EXPECT_TRUE(all_vanish(errors_of_factors({a})));
    EXPECT_TRUE(all_vanish(errors_of_singular_vectors({a})));
    EXPECT_EQ(linalg::pinv(a).shape(), flipped_over(a).shape());
  }
  EXPECT_TRUE(all_vanish(errors_of_systems({zeros({0, 0}), zeros({0, 2})})));
  EXPECT_TRUE(all_vanish(errors_of_eigenvectors({zeros({0, 0})})));
  EXPECT_TRUE(holds(linalg::det(zeros({2, 0, 0})), {2}, {1, 1}));
  EXPECT_TRUE(holds(linalg::lstsq(zeros({0, 2}), zeros({0})), {2}, {0, 0}));
  EXPECT_TRUE(is_equal(linalg::svdvals(tensor({{0, 2}, {-3, 0}})), tensor({3.0F, 2.0F})));
  EXPECT_TRUE(is_equal(linalg::eigvalsh(tensor({{2, 1}, {1, 2}}, bf16)), tensor({1, 3}, bf16)));
}

TEST_F(FactorizationRules, VeryLargeAndSmallMatricesKeepTheirDigits) {
  const Tensor a = some_matrices({4, 4}, f32);
  for (const double scale : {0x1p100, 0x1p-100}) {
    EXPECT_TRUE(is_close(linalg::svdvals(a * scale) / scale, linalg::svdvals(a)));
    EXPECT_TRUE(is_close(linalg::eigvalsh(a * scale) / scale, linalg::eigvalsh(a)));
    EXPECT_TRUE(is_close(linalg::qr(a * scale).first, linalg::qr(a).first));
  }
}

TEST_F(FactorizationRules, TiesGoToTheFirstRowAsExchangedSoFar) {
  // The first step moves row 0 behind row 1, which then wins their tie.
  const Tensor p = std::get<0>(linalg::lu(tensor({{0, 1, 0}, {0, 1, 1}, {2, 0, 0}})));
  EXPECT_TRUE(holds(p, {3, 3}, {0, 0, 1, 0, 1, 0, 1, 0, 0}));
}

TEST_F(FactorizationRules, LstsqIsPinvTimesTheRightSide) {
  const Tensor a = some_matrices({5, 3});
  for (const Tensor& matrix : {a, flipped_over(a), index_put(a, {Slice{}, 1}, 0)}) {
    for (const int columns : {1, 6}) {
      const Tensor b = some_matrices({matrix.shape(0), columns}, f64, 2);
      EXPECT_TRUE(is_close(linalg::lstsq(matrix, b), matmul(linalg::pinv(matrix), b)));
    }
  }
  const Tensor x = linalg::lstsq(a, index_put(ones({5, 2}, f64), {4, 0}, NAN));
  EXPECT_TRUE(is_all_nan(x[{Slice{}, 0}]));
  EXPECT_TRUE(is_close(x[{Slice{}, 1}], sum(linalg::pinv(a), 1)));
  EXPECT_TRUE(is_all_nan(linalg::lstsq(index_put(a, {4, 2}, INFINITY), ones({5}))));
}

TEST_F(FactorizationRules, RtolSaysWhichValuesCount) {
  const Tensor a = diag(tensor({2.0, 0.01}));
  EXPECT_TRUE(holds(linalg::pinv(a), {2, 2}, {0.5, 0, 0, 100}, {1e-12}));
  EXPECT_TRUE(holds(linalg::pinv(a, {.rtol = 0.1}), {2, 2}, {0.5, 0, 0, 0}));
  EXPECT_TRUE(
      holds(linalg::lstsq(a, ones({3, 2, 1}), {.rtol = 0.1}), {3, 2, 1}, {0.5, 0, 0.5, 0, 0.5, 0}));
  EXPECT_TRUE(fails_with([&] { linalg::pinv(a, {.rtol = -1}); }, {"pinv", "rtol"}));
  EXPECT_TRUE(fails_with([&] { linalg::lstsq(a, ones({3})); }, {"lstsq", "[..., m, k]", "[3]"}));
  EXPECT_TRUE(fails_with([] { linalg::eigh(ones({2, 3})); }, {"eigh", "square", "[2, 3]"}));
  EXPECT_TRUE(fails_with([] { linalg::svd(ones({2})); }, {"svd", "matrices", "[2]"}));
}

TEST_F(FactorizationRules, ValuesHaveGradientsWhereTheyRepeat) {
  const Tensor a = 2 * eye(3, f64);
  const auto of_eigenvalues = [](const Tensor& x) { return sum(square(linalg::eigh(x).first)); };
  const auto of_singular_values = [](const Tensor& x) { return sum(square(linalg::svdvals(x))); };
  EXPECT_TRUE(is_close(grad(of_eigenvalues)(a), 2 * a));
  EXPECT_TRUE(is_close(grad(of_singular_values)(a), 2 * a));
}

TEST_F(FactorizationRules, PinvHasTheDerivativeOfItsRank) {
  const Tensor row = some_matrices({1, 3});
  const Tensor weights = some_matrices({3, 4}, f64, 2);
  const auto by_pinv = [&](const Tensor& column) {
    return sum(weights * linalg::pinv(column * row));
  };
  const auto written_out = [&](const Tensor& column) {
    return sum(weights * flipped_over(column * row)) / sum(square(column * row));
  };
  const Tensor column = some_matrices({4, 1}, f64, 3);
  EXPECT_TRUE(is_close(grad(by_pinv)(column), grad(written_out)(column), {1e-11, 1e-11}));
}

TEST_F(FactorizationRules, NoDerivativeGoesThroughTheSteps) {
  const auto f = [](const Tensor& x) {
    return sum(square(linalg::solve(x, x[0]))) + sum(linalg::cholesky(x)) +
           sum(linalg::solve_triangular(x, x, Triangle::upper));
  };
  const Tensor x = some_matrices({3, 3}) + 4 * eye(3);
  const Tensor direction = some_matrices({3, 3}, f64, 2);
  const Tensor forward = jvp(grad(f), x, direction).second;
  const Tensor backward = grad([&](const Tensor& y) { return sum(grad(f)(y) * direction); })(x);
  EXPECT_TRUE(is_close(forward, backward, {1e-11, 1e-11}));

  // The only loops are those within the algorithms.
  const Graph graph =
      trace([&](const Tensor& y) { return jvp(grad(f), y, y).second; }, {{"x", f32, {3, 3}}});
  EXPECT_EQ(
      std::ranges::count(frontend::GraphAccess::get(graph).nodes, ir::Op::scan, &ir::Node::op), 0);
}

TEST_F(FactorizationRules, GradientsHoldForWideAndTallMatrices) {
  const auto weighed = [](const auto& factors) {
    return std::apply(
        [](const auto&... each) { return (sum(each * some_matrices(each.shape(), f64, 2)) + ...); },
        factors);
  };
  const std::vector<std::function<Tensor(const Tensor&)>> functions{
      [&](const Tensor& x) { return weighed(linalg::lu(x)); },
      [&](const Tensor& x) { return weighed(linalg::qr(x, linalg::QrMode::complete)); },
      [&](const Tensor& x) { return weighed(linalg::svd(x)); },
      [&](const Tensor& x) { return weighed(std::tuple(linalg::pinv(x))); }};
  constexpr double step = 1e-6;
  for (const auto& f : functions) {
    for (const Shape& shape : {Shape{2, 4}, Shape{4, 2}}) {
      const Tensor x = some_matrices(shape);
      const Tensor along = some_matrices(shape, f64, 3);
      EXPECT_TRUE(is_close(sum(grad(f)(x) * along),
                           (f(x + step * along) - f(x - step * along)) / (2 * step), {1e-6, 1e-6}))
          << "function " << &f - functions.data() << " at " << shape;
    }
  }
}

TEST_F(FactorizationRules, SymbolicPanelsSuitTheProductsOfAGpu) {
  for (const auto f : {errors_of_factors, errors_of_singular_vectors}) {
    const Graph graph = trace(f, {{"a", f32, {Dim("batch"), Dim("m"), Dim("n")}}});
    EXPECT_GT(count_groups(plan_for_gpu(graph), "scan"), 0);
  }
}

}  // namespace
}  // namespace sinter::tests
