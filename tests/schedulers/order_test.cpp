#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <bit>
#include <numeric>

#include "graph/io/file.h"
#include "tests/support/planned.h"
#include "tests/support/temporary_folder.h"

// Sorts, selections, scans and scatters, at sizes that reach each of their forms.
namespace sinter::tests {
namespace {

class InOrder : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(InOrder);

constexpr float endless_f32 = std::numeric_limits<float>::infinity();

Tensor on_host(const Tensor& x) {
  return x.to(Device::reference());
}

Tensor random_indices(const Shape& shape, int below, unsigned seed = 1) {
  std::mt19937 generator(seed);
  std::vector<std::int64_t> values(shape.elements().value());
  for (std::int64_t& value : values) value = static_cast<std::int64_t>(generator() % below);
  return tensor(values, shape);
}

/// Many ties, both zeros, both infinities, and NaNs that differ.
Tensor awkward_floats(const Shape& shape) {
  std::mt19937 generator(shape.elements().value());
  std::vector<float> values(shape.elements().value());
  for (float& value : values) {
    const std::uint32_t bits = generator();
    const float nan = std::bit_cast<float>(bits | 0x7fc00000);
    const std::array odd{0.0F, -0.0F, endless_f32, -endless_f32, nan, 1.0F};
    const std::size_t choice = generator() % 40;
    value = choice < odd.size() ? odd[choice] : static_cast<float>(bits % 20001) / 8 - 1250;
  }
  return tensor(values, shape);
}

/// Any bits, but few values in each half of them.
Tensor awkward_integers(const Shape& shape) {
  const auto half = [&](unsigned seed) { return (random_indices(shape, 9, seed) - 4) * 536870911; };
  const Tensor values = (half(1) << 32) ^ half(2);
  eval({values});
  return values;
}

::testing::AssertionResult has_same_bits(const Tensor& actual, const Tensor& expected) {
  const auto bits = [](const Tensor& x) {
    return is_floating(x.dtype()) ? bitcast(on_host(x), x.dtype() == f64 ? i64 : i32) : x;
  };
  return is_equal(bits(actual), bits(expected));
}

/// Compiles `f` for any extents of its argument, and compares bits with the reference's.
void expect_same_at(const std::vector<Shape>& shapes, const std::function<Tensors(Tensor)>& f,
                    const std::function<Tensor(const Shape&)>& make) {
  const auto compiled = compile(f, {.dims = {{0, 0, Dim("rows")}, {0, 1, Dim("length")}}});
  for (const Shape& shape : shapes) {
    const Tensor x = make(shape);
    const Tensors actual = compiled(x);
    const Tensors expected = f(on_host(x));
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(has_same_bits(actual[i], expected[i])) << "result " << i << " of " << shape;
  }
}

TEST_P(InOrder, SortsAreStableAtAnySize) {
  const std::vector<Shape> shapes{{0, 5},   {3, 0},   {700, 1},  {300, 7},  {9, 33},
                                  {5, 256}, {3, 700}, {2, 4097}, {1, 37001}};
  expect_same_at(
      shapes, [](const Tensor& x) { return Tensors{sort(x), argsort(x, -1, Order::descending)}; },
      awkward_floats);
  expect_same_at(
      {{300, 7}, {1, 9001}},
      [](const Tensor& x) { return Tensors{sort(x, -1, Order::descending), argsort(x)}; },
      awkward_floats);
}

// CUDA sorts these by their digits.
TEST_P(InOrder, VeryLongRowsAreSorted) {
  const bool is_thorough = is_thorough_on(device());
  const Tensor x = awkward_floats({is_thorough ? 2 : 1, 1100001});
  const Tensor order = argsort(x, -1, Order::descending);
  const Tensor values = take_along_axis(x, order, -1);
  const auto later = [](const Tensor& row) { return narrow(row, 1, 1, row.shape(1) - 1); };
  const auto earlier = [](const Tensor& row) { return narrow(row, 1, 0, row.shape(1) - 1); };
  const Tensor is_tied = (earlier(values) == later(values)) | isnan(later(values));
  const Tensor falls = (earlier(values) > later(values)) | isnan(earlier(values));
  // No position comes twice, since that would be a tie that does not rise.
  EXPECT_TRUE(
      all(where(is_tied, (earlier(order) < later(order)) & (falls | ~isnan(later(values))), falls))
          .item<bool>());
  if (!is_thorough) return;
  EXPECT_TRUE(has_same_bits(sort(x, -1, Order::descending), values));
  const Tensor wide = awkward_integers({4300001});
  EXPECT_TRUE(is_equal(sort(wide), sort(wide.to(Device::cpu()))));
}

TEST_P(InOrder, SortsTakeEveryDtype) {
  const auto f = [](const Tensor& x) {
    return Tensors{sort(x, -1, Order::descending), argsort(x)};
  };
  expect_same_at({{40, 9}, {1, 9001}}, f, awkward_integers);
  if (!is_full_run()) return;
  expect_same_at({{40, 9}, {1, 20001}}, f,
                 [](const Shape& shape) { return astype(awkward_floats(shape), f64); });
  for (const DType dtype : {u64, u32, i32, i8, u16, boolean, bf16, f16}) {
    const Tensor x = is_floating(dtype) ? awkward_floats({3, 5000}) : awkward_integers({3, 5000});
    EXPECT_TRUE(matches_reference([&](const Tensors& in) { return f(astype(in[0], dtype)); }, {x}))
        << to_string(dtype);
  }
}

TEST_P(InOrder, ShortRowsAreSortedAlongAnyAxis) {
  for (const int length :
       is_full_run() ? std::vector{2, 3, 8, 17, 64, 100, 300} : std::vector{3, 50}) {
    const Tensor x = awkward_floats({length, 301});
    EXPECT_TRUE(has_same_bits(sort(x, 0), sort(on_host(x), 0))) << length;
  }
}

TEST_P(InOrder, TheFirstFewAreSelected) {
  const auto top = [](const Tensor& x, const Dim& count, Order order) {
    const auto [values, positions] = topk(x, count, -1, order);
    return Tensors{values, positions};
  };
  const auto f = [&](const Tensor& x) { return top(x, min(x.shape(1), 40), Order::ascending); };
  expect_same_at({{2, 0}, {3, 5}, {3, 41}, {2, 9001}}, f, awkward_floats);
  // All are tied, and the padding of the last chunk with them.
  expect_same_at({{1, 2001}}, f, [](const Shape& shape) { return full(shape, NAN); });
  // Too many to select: merging only stops early.
  expect_same_at(
      {{1, 20001}}, [&](const Tensor& x) { return top(x, x.shape(1) / 3, Order::descending); },
      awkward_floats);

  const auto first = [](const Tensors& in) {
    return Tensors{narrow(sort(in[0], -1, Order::descending), 1, 0, 5)};
  };
  const Tensor x = awkward_floats({2, 9001});
  EXPECT_TRUE(has_same_bits(first({x})[0], first({on_host(x)})[0]));
  const targets::BuiltPlan built = plan_for_gpu(first, {x});
  for (const ir::Node& node : built.report.graph.nodes) {
    if (node.op != ir::Op::sort) continue;
    EXPECT_LT(built.report.graph[node.operands[0]].type.shape[1].value(), 1000);
  }
}

TEST_P(InOrder, AFewRanksAreSelected) {
  const auto f = [](const Tensor& x) {
    return take(sort(x, -1, Order::descending),
                floor_divide((arange(2, x.device()) + 1) * x.shape(0), 4), 0);
  };
  const Dim length("length", 1);
  const Graph graph = trace([](const Tensor& x) { return median(x); }, {{"x", f32, {length}}});
  EXPECT_EQ(count_groups(plan_for_gpu(graph), "sort"), 0);
  const auto compiled = compile(f, {.dims = {{0, 0, length}}});
  // The middle of these is among the zeros.
  for (const int count : {1, 2, 9001}) {
    const Tensor x = awkward_floats({count});
    EXPECT_TRUE(has_same_bits(compiled(x), f(on_host(x)))) << count;
  }
}

TEST_P(InOrder, ScansRunAlongRowsOfAnyLength) {
  const auto f = [](const Tensor& x) {
    return Tensors{cumsum(x, 1) * 2 + x, cummax(astype(x, i64) * arange(x.shape(1)), 1)};
  };
  const auto make = [](const Shape& shape) { return small_integers(shape); };
  expect_same_at({{2, 0}, {500, 3}, {70, 37}, {3, 2049}, {2, 9001}}, f, make);
  // Even a CPU does this one in parts.
  const Tensor x = small_integers({270001});
  std::vector<double> sums = x.to_vector<double>();
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  EXPECT_TRUE(holds(cumsum(x, 0), x.shape(), sums));
  EXPECT_TRUE(matches_reference(
      [](const Tensors& in) { return Tensors{cummin(in[0], 1), cummax(in[0] > 1240, 1)}; },
      {awkward_floats({5, 100})}));
}

TEST_P(InOrder, LongScansKeepTheirAccuracy) {
  constexpr int count = 1 << 21;
  const Tensor sums = cumsum(full({count}, 0.1F), 0);
  const Tensor exact = astype(arange(count) + 1, f32) * 0.1F;
  EXPECT_LT(max(abs(sums / exact - 1)).item<float>(), 1e-6);
}

TEST(InOrderOnCpu, AProductOverflowsOnlyWhereARunningOneDoes) {
  const Tensor x = where(arange(300000, Device::cpu()) == 0, 0, 1e30F);
  EXPECT_EQ(max(cumprod(x, 0)).item<float>(), 0);
}

/// Half of them are one index, so that its run is far longer than any piece.
Tensor skewed_indices(const Shape& shape, int extent) {
  return where(random_indices(shape, 2, 5) == 0, 3, random_indices(shape, 2 * extent) - extent);
}

TEST_P(InOrder, CollidingRowsAreAddedUp) {
  const auto f = [](const Tensor& base, const Tensor& indices, const Tensor& rows) {
    return index_add(base, indices, rows, 0);
  };
  const auto compiled = compile(f, {.dims = {{1, 0, Dim("count")}, {2, 0, Dim("count")}}});
  const Tensor base = small_integers({70, 12});
  for (const int count : {0, 1, 128, 3001}) {
    const Tensor indices = skewed_indices({count}, 70);
    const Tensor rows = small_integers({count, 12}, f32, 2);
    EXPECT_TRUE(
        is_equal(compiled(base, indices, rows), f(on_host(base), on_host(indices), on_host(rows))))
        << count;
  }
  // More rows than updates.
  const Tensors few{small_integers({900, 9}), skewed_indices({333}, 40), small_integers({333, 9})};
  EXPECT_TRUE(
      matches_reference([&](const Tensors& in) { return Tensors{f(in[0], in[1], in[2])}; }, few));
  EXPECT_TRUE(fails_with([&] { compiled(base, arange(100), ones({100, 12})).to_vector<float>(); },
                         {"index_add", "out of range", "70 elements"}));
}

TEST_P(InOrder, CollidingElementsAreCombined) {
  const Tensor indices = skewed_indices({2, 3001}, 50);
  const auto expect_same = [&](DType dtype, ScatterReduction kind, const Tensor& updates) {
    const auto f = [&](const Tensors& in) {
      return Tensors{scatter_reduce(astype(in[0], dtype), in[1], astype(in[2], dtype), 1, kind)};
    };
    EXPECT_TRUE(matches_reference(f, {small_integers({2, 50}), indices, updates}))
        << to_string(dtype) << " " << static_cast<int>(kind);
  };
  const Tensor small = small_integers({2, 3001}, f32, 2);
  expect_same(f32, ScatterReduction::sum, small);
  expect_same(f32, ScatterReduction::max, awkward_floats({2, 3001}));
  expect_same(f32, ScatterReduction::product, where(small < 0, -1, 1));
  expect_same(i64, ScatterReduction::sum, awkward_integers({2, 3001}));
  expect_same(i16, ScatterReduction::min, small);
  EXPECT_TRUE(matches_reference(
      [](const Tensors& in) { return Tensors{put_along_axis(in[0], in[1], in[2], 1)}; },
      {small_integers({2, 50}), indices, reshape(arange(6002, f32), {2, 3001})}));
}

TEST_P(InOrder, HistogramsAreAccurateAndRepeat) {
  constexpr int count = 100003;
  constexpr int bins = 40;
  const std::vector<std::int64_t> places =
      random_indices({count}, bins - 1).to_vector<std::int64_t>();
  std::vector<float> weights(count);
  std::vector<double> counts(bins);
  std::vector<double> sums(bins);
  const std::vector<float> sizes = random_indices({count}, 100000, 3).to_vector<float>();
  for (int i = 0; i < count; ++i) {
    const auto bin = static_cast<int>(places[i]);
    // Each bin has a size of its own. The first four also have terms that are not finite.
    weights[i] = std::ldexp(sizes[i] + 1, 5 * bin - 110);
    if (bin < 4 && i % 50 == 0)
      weights[i] = std::array{endless_f32, -endless_f32, i % 100 == 0 ? endless_f32 : -endless_f32,
                              NAN}[bin];
    ++counts[bin];
    sums[bin] += weights[i];
  }
  const Tensor indices = tensor(places);
  const Tensor terms = tensor(weights);
  const auto histogram = [&] { return scatter_add(full({bins}, -0.0F), indices, terms, 0); };
  EXPECT_TRUE(holds(histogram(), {bins}, sums, {.relative = 2e-5}));
  EXPECT_TRUE(is_equal(histogram(), histogram()));
  EXPECT_TRUE(std::signbit(histogram().to_vector<float>().back()));
  EXPECT_TRUE(holds(bincount(indices, {.length = bins}), {bins}, counts));
  EXPECT_TRUE(holds(scatter_add(zeros({bins}), indices, 0.5, 0) * 2, {bins}, counts));
  // Too many bins for shared memory.
  EXPECT_TRUE(holds(take(bincount(indices * 1000, {.length = bins * 1000}), arange(bins) * 1000),
                    {bins}, counts));
  EXPECT_TRUE(fails_with([&] { scatter_add(zeros({30}), indices, terms, 0).to_vector<float>(); },
                         {"scatter_add", "out of range", "30 elements"}));
}

struct Table {
  Tensor weight;
  void visit_state(StateVisitor& visit) { visit("weight", weight); }
};

/// Trains a table twice over: as it is, and with a step that also gives the whole gradient.
void expect_sparse_steps(const optim::Rule& rule, const optim::OptimizerOptions& options = {}) {
  // A GPU passes over any smaller one sooner than it sorts.
  const int rows = default_device() == Device::cpu() ? 1 << 13 : 1 << 18;
  const Tensor indices = skewed_indices({2, 20}, 50) + 50;
  const auto loss = [&](const Table& table) {
    return sum(
        square(embedding(indices[0], table.weight) - embedding(indices[1], table.weight) * 2));
  };
  std::vector<Tensor> trained;
  for (const bool shows_gradient : {false, true}) {
    Table table{broadcast_to(small_integers({1, 40}), {rows, 40}) + 0.5};
    optim::Optimizer optimizer(table, rule, options);
    const auto step = compile(
        [&] {
          const Table gradient = grad(loss)(table);
          optimizer.update(table, gradient);
          return shows_gradient ? gradient.weight : sum(indices);
        },
        State{table, optimizer});
    step();
    Profiler profiler;
    step();
    std::int64_t bytes = 0;
    for (const KernelTime& kernel : profiler.stop().kernels) bytes += kernel.bytes;
    EXPECT_EQ(bytes > std::int64_t{rows} * 40 * 4, shows_gradient) << bytes;
    trained.push_back(table.weight);
  }
  EXPECT_LT(max(abs(trained[0] - trained[1])).item<float>(), 1e-6);
}

TEST_P(InOrder, SgdAndAdagradTouchOnlyTheRowsThatWereRead) {
  expect_sparse_steps(optim::SGD{.learning_rate = 1.0 / 128}, {.clip_norm = 1});
  if (!is_software(device())) expect_sparse_steps(optim::Adagrad{.learning_rate = 0.1});
}

TEST_P(InOrder, ALazyStepChangesRowsInPlaceUnlessTheOldTableIsHeld) {
  const int rows = device() == Device::cpu() ? 8191 : 262143;
  Tensor table = ones({rows, 41}) + 0;
  const auto step = [&](const Tensor& indices) {
    table -= 0.25 * grad([&](const Tensor& x) { return sum(take(x, indices, 0)); })(table);
    eval({table});
  };
  const Tensor indices = tensor({2, -1, 2});
  step(indices);
  Profiler profiler;
  step(indices);
  for (const KernelTime& kernel : profiler.stop().kernels) EXPECT_LT(kernel.bytes, rows);
  const Tensor held = table;
  step(indices);
  EXPECT_TRUE(holds(transpose(take(held, indices, 0))[0], {3}, {0, 0.5, 0}));
  EXPECT_TRUE(holds(transpose(take(table, indices, 0))[0], {3}, {-0.5, 0.25, -0.5}));
  EXPECT_EQ(sum(table != 1).item<int>(), 2 * 41);
}

TEST_P(InOrder, ASparseStepThatIsNotFiniteReachesEveryRow) {
  const int rows = device() == Device::cpu() ? 8191 : 262143;
  Tensor table = ones({rows, 41});
  const auto step = compile(
      [&](const Tensor& indices, const Tensor& rate) {
        table -= rate * grad([&](const Tensor& x) { return sum(take(x, indices, 0)); })(table);
      },
      State{table});
  const Tensor indices = tensor({2, -1, 2});
  step(indices, 0.25F);
  EXPECT_EQ(sum(table != 1).item<int>(), 2 * 41);
  EXPECT_TRUE(holds(transpose(take(table, indices, 0))[0], {3}, {0.5, 0.75, 0.5}));
  step(indices, endless_f32);
  EXPECT_EQ(sum(isnan(table)).item<int>(), (rows - 2) * 41);
  EXPECT_EQ(sum(table == -endless_f32).item<int>(), 2 * 41);
  EXPECT_TRUE(fails_with(
      [&] {
        step(tensor({2, rows, 2}), 0.25F);
        sum(table).item<float>();
      },
      {"take", "out of range"}));
}

TEST(InOrderOnCpu, WhatAGpuPlansMeansTheSameOnceSavedAndLoaded) {
  const DefaultDevice reference(Device::reference());
  const auto f = [](const Tensors& in) {
    return Tensors{index_add(in[0], in[1], in[2], 0), cumsum(tile(flatten(in[2]), {4}), 0)};
  };
  const Tensors inputs{small_integers({20, 9}), skewed_indices({300}, 20),
                       small_integers({300, 9})};
  const ir::Graph planned = plan_for_gpu(f, inputs).report.graph;
  for (const ir::Op op : {ir::Op::scatter_runs, ir::Op::run_in_parts})
    EXPECT_GT(std::ranges::count(planned.nodes, op, &ir::Node::op), 0);
  const TemporaryFolder folder;
  save_graph(frontend::GraphAccess::make(planned), folder / "planned.json");
  const Graph loaded = load_graph(folder / "planned.json");
  const Tensors expected = f(inputs);
  for (const Device device : {Device::reference(), Device::cpu()}) {
    const Tensors actual =
        loaded({inputs[0].to(device), inputs[1].to(device), inputs[2].to(device)});
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_equal(actual[i], expected[i]));
  }
}

TEST(InOrderOnCpu, ASortOfVersion1HasNoAttributes) {
  const TemporaryFolder folder;
  ir::write_file(folder / "old.json", R"({"format": "sinter-graph", "version": 1,
      "inputs": [{"name": "x", "kind": "argument", "node": 0}],
      "outputs": [{"name": "y", "node": 1}],
      "nodes": [{"id": 0, "op": "input", "dtype": "u64", "shape": [3], "attributes": {"index": 0}},
                {"id": 1, "op": "sort", "operands": [0], "dtype": "u64", "shape": [3]}]})",
                 ir::Durability::unflushed);
  const Tensors words{astype(tensor({7, 2, 5}), u64)};
  EXPECT_TRUE(holds(load_graph(folder / "old.json")(words)[0], {3}, {2, 5, 7}));
}

TEST(SparseUpdates, LeaveAloneWhatChangesOtherRows) {
  const auto is_sparse = [](const std::function<Tensor(Tensor, Tensor)>& update) {
    const Graph graph = trace(
        [&](const Tensor& table, const Tensor& indices, const Tensor& rows) {
          return update(table, index_add(zeros_like(table), indices, rows, 0));
        },
        {{"table", f32, {1 << 20, 16}}, {"indices", i64, {8}}, {"rows", f32, {8, 16}}});
    return std::ranges::count(plan_for_gpu(graph).report.graph.nodes, ir::Op::sort, &ir::Node::op) >
           0;
  };
  using X = const Tensor&;
  EXPECT_TRUE(is_sparse([](X p, X g) { return p - 0.1 * clip(g, -1, 1); }));
  EXPECT_TRUE(is_sparse([](X p, X g) { return p - g / sqrt(p + g * g + 1e-8); }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return p - 0.1 * (g + 0.01 * p); }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return p - (g + 1); }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return p - g * p; }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return p - g / sqrt(p + g * g); }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return g - p; }));
  EXPECT_FALSE(is_sparse([](X p, X g) { return p - maximum(g, 1); }));
}

}  // namespace
}  // namespace sinter::tests
