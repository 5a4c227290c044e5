#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "tests/frontend/kernels/pipelines.h"
#include "tests/frontend/op_table/table_test.h"
#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Symbols = std::map<std::string, int>;

Tensor in_halide(const Graph& graph, const Tensors& inputs, const Tensor& like,
                 const Symbols& symbols = {}, bool doubles = false) {
  Tensors results{like};
  from_pipelines<void(const Graph&, const Tensors&, const Symbols&, bool, Tensors&)>(
      "run_in_halide")(graph, inputs, symbols, doubles, results);
  return results[0];
}

class HalideOps : public ::testing::TestWithParam<const OpCase*> {
  DefaultDevice device_{Device::reference()};
};

TEST_P(HalideOps, MatchTheReferenceOrAreRefusedByName) {
  const OpCase& row = *GetParam();
  constexpr int extent = 67;
  const DType dtype = row.dtypes[sample_for(row, row.dtypes.size())];
  SCOPED_TRACE(describe_run(dtype, extent));
  const Tensors inputs =
      make_inputs(row, dtype, extent, Device::reference(),
                  row.accuracy == cases::summed ? Specials::left_out : Specials::included);
  const Tensor expected = row.apply(inputs);
  try {
    const Tensor actual =
        in_halide(trace(row.apply, input_specs(row, dtype)), inputs, expected, {{"n", extent}});
    EXPECT_TRUE(is_close(actual, expected, tolerance_for(row.accuracy, expected, extent)));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(),
                ContainsRegex("to_halide: .* needs `(sort|fourier|scan|while_loop|cond)`"));
    RecordProperty("refused", error.what());
  }
}

std::vector<const OpCase*> cases_for_halide() {
  std::vector<const OpCase*> rows;
  for (const OpCase* row : op_cases()) {
    if (is_full_run() || seeded_choice("halide " + row->name, 6) == 0) rows.push_back(row);
  }
  return rows;
}

INSTANTIATE_TEST_SUITE_P(OpTable, HalideOps, ::testing::ValuesIn(cases_for_halide()), name_of_case);

using ToHalide = ReferenceTest;

TEST_F(ToHalide, TakesAUsersFuncAndSchedule) {
  const Tensor weight = small_integers({5, 8, 3, 3}, f32, 2);
  const auto model = [&](const Tensor& x) {
    return max_pool2d(relu(conv2d(x, weight, {}, {.padding = 1})), 2);
  };
  const Graph graph = trace(model, {{"x0", f32, {1, 8, Dim("h", 2), Dim("w", 2)}}});
  const Tensor x = small_integers({1, 8, 9, 22});
  const Tensor expected = model(2 * x);
  EXPECT_TRUE(is_close(in_halide(graph, {x}, expected, {{"h", 9}, {"w", 22}}, true), expected, {}));
}

TEST_F(ToHalide, KeepsLongSumsAccurate) {
  const Tensor x = tensor(0.1F);
  const auto total = [](const Tensor& term) { return sum(broadcast_to(term, {1 << 25})); };
  EXPECT_TRUE(is_close(in_halide(trace(total, {{"x", f32, {}}}), {x}, x), x * (1 << 25), {1e-6}));
}

TEST_F(ToHalide, ReportsBadIndicesAndSizes) {
  const Graph taking = trace([](const Tensor& x, const Tensor& i) { return take(x, i, 0); },
                             {{"x", f32, {3}}, {"i", i32, {2}}});
  const Tensor x = tensor({1.F, 2.F, 3.F});
  EXPECT_TRUE(
      is_close(in_halide(taking, {x, tensor({-1, 0})}, zeros({2})), tensor({3.F, 1.F}), {}));
  EXPECT_THAT([&] { in_halide(taking, {x, tensor({0, 3})}, zeros({2})); },
              ThrowsMessage<Error>(HasSubstr("out of range")));

  const Graph pairing = trace([](const Tensor& y) { return sum(reshape(y, {Dim("n") / 2, 2})); },
                              {{"y", f32, {Dim("n")}}});
  EXPECT_THAT([&] { in_halide(pairing, {x}, zeros({}), {{"n", 3}}); },
              ThrowsMessage<Error>(HasSubstr("reshape")));
  EXPECT_THAT([&] { in_halide(pairing, {x}, zeros({}), {{"n", 2}}); },
              ThrowsMessage<Error>(HasSubstr("y.extent.0")));
}

TEST_F(ToHalide, RefusesByName) {
  const Tensor x = zeros({4});
  const auto refusal_of = [&](auto f) {
    return [=] { in_halide(trace(f, {{"x", f32, {4}}}), {x}, x); };
  };
  EXPECT_THAT(refusal_of([](const Tensor& y) { return sort(y); }),
              ThrowsMessage<Error>(ContainsRegex("sort at .*to_halide_test.cpp")));
  EXPECT_THAT(refusal_of([](const Tensor& y) { return y + random::uniform({4}); }),
              ThrowsMessage<Error>(HasSubstr("random_position is state")));
  const auto printing = [](const Tensor& y) {
    debug_print("y", y);
    return y;
  };
  EXPECT_THAT(refusal_of(printing), ThrowsMessage<Error>(HasSubstr("debug_print")));
}

}  // namespace
}  // namespace sinter::tests
