#include <sinter/sinter.h>

#include <numeric>

#include "frontend/core/graph_access.h"
#include "graph/found_sizes.h"
#include "tests/support/changed_settings.h"
#include "tests/support/found_size_cases.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class FoundSizes : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(FoundSizes);

using VectorFunction = std::function<Tensors(const Tensor&)>;

/// Compares with what `f` gives when each size is read at once, on the reference device.
void expect_as_eager(const VectorFunction& f, const VectorFunction& other, std::int64_t length) {
  for (const Tensor& x : found_size_inputs(length)) {
    const Tensors actual = other(x);
    const DefaultDevice reference(Device::reference());
    const Tensors expected = f(x.to(Device::reference()));
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(is_close(actual[i], expected[i], {1e-5, 1e-5})) << "result " << i << " for " << x;
  }
}

Graph traced_at(const VectorFunction& f, const Dim& length) {
  return trace([&](const Tensors& in) { return f(in[0]); }, {{"x", f32, {length}}});
}

Tensor sum_of_squares(const Tensors& results) {
  Tensor total = zeros({});
  for (const Tensor& result : results) {
    if (is_floating(result.dtype())) total = total + sum(square(result));
  }
  return total;
}

TEST_P(FoundSizes, ASavedGraphGivesWhatEagerCodeDoesAtAnyLength) {
  const TemporaryFolder folder;
  for (const FoundSizeCase& each : found_size_cases()) {
    SCOPED_TRACE(each.name);
    save_graph(traced_at(each.f, Dim("n")), folder / "graph.json");
    const Graph graph = load_graph(folder / "graph.json");
    EXPECT_EQ(graph.symbols(), std::vector{Dim("n")});
    EXPECT_FALSE(graph.found_sizes().empty());
    for (const std::int64_t length : {0, 1, 7, 19})
      expect_as_eager(each.f, [&](const Tensor& x) { return graph({x}); }, length);
  }
}

TEST_P(FoundSizes, GradientsPassThroughThem) {
  for (const FoundSizeCase& each : found_size_cases()) {
    if (!each.has_gradient) continue;
    SCOPED_TRACE(each.name);
    const auto slope = [&](const Tensor& x) {
      return Tensors{grad([&](const Tensor& y) { return sum_of_squares(each.f(y)); })(x)};
    };
    const auto compiled = compile(slope, {.dims = {{0, 0, Dim("n")}}});
    expect_as_eager(slope, compiled, 7);
  }
}

class FoundSizesOnTheHost : public ReferenceTest {};

TEST_F(FoundSizesOnTheHost, AGraphCanBeDifferentiatedOutsideATrace) {
  for (const FoundSizeCase& each : found_size_cases()) {
    SCOPED_TRACE(each.name);
    const Graph graph = traced_at(each.f, 7);
    const auto slope_of = [](const VectorFunction& f) {
      return [f](const Tensor& x) {
        return Tensors{grad([&](const Tensor& y) { return sum_of_squares(f(y)); })(x)};
      };
    };
    expect_as_eager(slope_of(each.f), slope_of([&](const Tensor& x) { return graph({x}); }), 7);
  }
}

TEST_P(FoundSizes, ForwardDerivativesPassThroughLoopsThatGrow) {
  for (const FoundSizeCase& each : found_size_cases()) {
    if (each.has_gradient) continue;
    SCOPED_TRACE(each.name);
    const auto slope = [&](const Tensor& x) {
      const auto loss = [&](const Tensor& y) { return sum_of_squares(each.f(y)); };
      return Tensors{jvp(loss, x, ones_like(x)).second};
    };
    expect_as_eager(slope, compile(slope), 7);
  }
}

TEST_P(FoundSizes, EachCallOfAGraphInATraceHasSizesOfItsOwn) {
  const Graph graph = traced_at([](const Tensor& x) { return Tensors{positives(x)}; }, Dim("n"));
  const auto both = [&](const Tensor& x) {
    return Tensors{graph({x})[0], graph({-x})[0], graph({graph({x})[0] - 2})[0]};
  };
  expect_as_eager(both, compile(both), 9);
}

TEST_P(FoundSizes, LargeValuesGetTheirMemoryOnceTheirSizeIsKnown) {
  const auto f = [](const Tensor& x) {
    const Tensor some = x[x > 3];
    return Tensors{
        sum(softmax(expand_dims(some, 1) * some[Slice{0, 40}], 1) * some[Slice{0, 40}], 0)};
  };
  const Tensor x = small_integers({3000});
  EXPECT_TRUE(matches_reference([&](const Tensors& in) { return compile(f)(in[0]); }, {x}, {1e-4}));
  // At its bound, the square would take 400 GB.
  const auto square_of = compile([](const Tensor& y) {
    const Tensor some = y[y > 0];
    return sort(expand_dims(some, 1) * some, 1);
  });
  EXPECT_TRUE(holds(square_of(pad(tensor({2.0F, 1.0F}), {{0, 320'000}})), {2, 2}, {2, 4, 1, 2}));
}

TEST_P(FoundSizes, ASizeThatDoesNotSuitIsAnErrorThatNamesTheOperation) {
  const Tensor x = tensor({1.0F, -2.0F, 3.0F});
  const auto fails = [&](const std::function<Tensor(const Tensor&)>& f,
                         const std::vector<std::string>& parts) {
    return fails_with([&] { eval({compile(f)(x)}); }, parts);
  };
  EXPECT_TRUE(fails([](const Tensor& y) { return y[y > 0] + y[y < 0]; },
                    {"add at found_sizes_test.cpp", "expected"}));
  EXPECT_TRUE(fails([](const Tensor& y) { return index_put(y, y > 0, ones({3})); },
                    {"index_put at", "expected 3 to be"}));
  EXPECT_TRUE(fails([](const Tensor& y) { return max(y[y > 5]); }, {"max at", "at least one"}));
  const auto extent = [](const Tensor& y, const ToDimOptions& options) {
    return to_dim(astype(y, i32), options);
  };
  EXPECT_TRUE(fails([&](const Tensor& y) { return zeros({extent(y[1], {.name = "rows"})}); },
                    {"to_dim at", "rows", "-2"}));
  EXPECT_TRUE(fails([&](const Tensor& y) { return zeros({extent(y[2], {.most = 2})}); },
                    {"to_dim at", "3"}));
  EXPECT_TRUE(fails([&](const Tensor& y) { return narrow(y, 0, 1, extent(y[2], {})); },
                    {"narrow at", "within axis 0"}));
  EXPECT_TRUE(fails([&](const Tensor& y) { return reshape(y, {extent(y[0], {}), 2}); },
                    {"reshape at", "as many elements"}));
  EXPECT_TRUE(fails([](const Tensor& y) { return vmap(positives)(stack({y, -y})); },
                    {"vmap", "a shape of its own"}));
}

TEST_P(FoundSizes, ABoundThatAUserGivesIsChecked) {
  const Graph graph = traced_at([](const Tensor& x) { return Tensors{positives(x)}; }, 4);
  ASSERT_EQ(graph.found_sizes().size(), 1U);
  EXPECT_EQ(graph.found_sizes()[0].upper_bound(), 4);
  const Graph bounded = graph.with_dims({{to_string(graph.found_sizes()[0]), Dim("few", 0, 2)}});
  EXPECT_TRUE(holds(bounded({tensor({1.0F, 0.0F, 2.0F, 0.0F})})[0], {2}, {1, 2}));
  EXPECT_TRUE(fails_with([&] { bounded({ones({4})}); }, {"few", "4", "0..2"}));
}

TEST_P(FoundSizes, AFourierTransformTakesAnyLength) {
  const auto spectra = [](const Tensor& x) {
    const auto loss = [](const Tensor& y) { return sum(imag(fft::rfft(y))); };
    const Tensor half = fft::rfft(x, {.norm = fft::Norm::ortho});
    return Tensors{half, fft::irfft(half, {.length = x.shape(0)}), grad(loss)(x)};
  };
  const auto compiled = compile(spectra, {.dims = {{0, 0, Dim("n", 1)}}});
  for (const std::int64_t length : {1, 2, 8, 13}) expect_as_eager(spectra, compiled, length);
}

TEST_F(FoundSizesOnTheHost, NoneTakesTheNameOfAGivenSymbol) {
  const auto f = [](const Tensor& x) {
    return Tensors{zeros({to_dim(sum(x > 0), {.name = "n"})})};
  };
  EXPECT_EQ(to_string(traced_at(f, Dim("n")).found_sizes().at(0)), "n_1");
}

TEST_P(FoundSizes, StateIsKeptBesideThem) {
  Tensor total = zeros({});
  const auto step = compile(
      [&](const Tensor& x) {
        total = total + sum(positives(x));
        return positives(x);
      },
      {.state = State(total)});
  EXPECT_TRUE(holds(step(tensor({1.0F, -1.0F, 2.0F})), {2}, {1, 2}));
  EXPECT_TRUE(holds(step(tensor({-1.0F, -1.0F, 4.0F})), {1}, {4}));
  EXPECT_EQ(total.item<float>(), 7);
}

TEST_P(FoundSizes, TheDebugSwitchesAndTheProfilerFollowThem) {
  const ChangedSettings changed([](Settings& wanted) {
    wanted.check_kernels = true;
    wanted.check_finite = true;
  });
  const Profiler profiler;
  for (const FoundSizeCase& each : found_size_cases()) {
    if (!each.name.starts_with("branch_that") && each.name != "loop_that_grows") continue;
    SCOPED_TRACE(each.name);
    ::testing::internal::CaptureStderr();
    expect_as_eager(each.f, compile(each.f), 5);
    EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
    EXPECT_NE(explain(traced_at(each.f, 5)).find("kernel"), std::string::npos);
  }
}

TEST_F(FoundSizesOnTheHost, TheirLimitsFollowFromTheOperations) {
  const Dim n("n", 0, 100);
  const auto greatest = [&](const std::string& name) {
    const std::vector<FoundSizeCase> cases = found_size_cases();
    const Graph graph = traced_at(std::ranges::find(cases, name, &FoundSizeCase::name)->f, n);
    return ir::SizeLimits(frontend::GraphAccess::get(graph)).greatest(graph.outputs()[0].shape[0]);
  };
  EXPECT_EQ(greatest("select"), n);
  EXPECT_EQ(greatest("select_from_selection"), 3 * n);
  EXPECT_EQ(greatest("branches_of_two_lengths"), max(2 * n, 2));
  EXPECT_EQ(greatest("suppression"), n);
  EXPECT_EQ(greatest("repeat"), std::nullopt);
  EXPECT_EQ(greatest("loop_that_grows"), std::nullopt);
}

/// Plain greedy suppression of one list.
std::vector<std::int64_t> greedy(const float* boxes, const float* scores, int count, float overlap,
                                 float least, std::size_t most) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return scores[i]; });
  std::vector<std::int64_t> kept;
  for (const std::int64_t i : order) {
    const auto suppresses = [&](std::int64_t j) {
      const float* a = boxes + 4 * i;
      const float* b = boxes + 4 * j;
      const float shared = std::max(std::min(a[2], b[2]) - std::max(a[0], b[0]), 0.0F) *
                           std::max(std::min(a[3], b[3]) - std::max(a[1], b[1]), 0.0F);
      const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
      return shared / (area(a) + area(b) - shared) > overlap;
    };
    if (scores[i] > least && kept.size() < most && std::ranges::none_of(kept, suppresses))
      kept.push_back(i);
  }
  return kept;
}

TEST_P(FoundSizes, SuppressionKeepsWhatTheGreedyMethodDoes) {
  const int count = device() == Device::reference() ? 140 : 700;
  // Whole numbers, so that each area is exact, and many scores are equal.
  const Tensor corners =
      small_integers({2, count, 2}, f32, 1) * 9 + small_integers({2, count, 2}, f32, 2);
  const Tensor boxes =
      concatenate({corners, corners + small_integers({2, count, 2}, f32, 3) + 12}, 2);
  const Tensor scores =
      small_integers({2, 2, count}, f32, 4) * 9 + small_integers({2, 2, count}, f32, 5);
  const std::vector<float> numbers = boxes.to_vector<float>();
  const std::vector<float> marks = scores.to_vector<float>();
  const auto compiled =
      compile([](const Tensor& b, const Tensor& s, const Tensor& most, const Tensor& least) {
        return non_max_suppression(b, s, 0.3001, {.most = most, .least_score = least});
      });
  for (const auto& [most, least] : {std::pair(1000, -50.0F), {9, 0.0F}, {1000, 50.0F}, {0, 0.0F}}) {
    std::vector<double> rows;
    for (int list = 0; list < 4; ++list) {
      const std::size_t image = list / 2;
      for (const std::int64_t kept :
           greedy(&numbers[image * count * 4], &marks[std::size_t{1} * list * count], count,
                  0.3001F, least, most))
        rows.insert(rows.end(),
                    {static_cast<double>(image), list % 2 * 1.0, static_cast<double>(kept)});
    }
    EXPECT_TRUE(
        holds(compiled(boxes, scores, tensor(most), tensor(least)), {rows.size() / 3, 3}, rows));
  }
}

}  // namespace
}  // namespace sinter::tests
