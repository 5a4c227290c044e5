#include "tests/frontend/op_table/table_test.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

/// Halide has another back end for each processor, so each must be held to the table.
class OpTableAheadOfTime : public PlatformTest {};
INSTANTIATE_TEST_SUITE_P(Platforms, OpTableAheadOfTime,
                         ::testing::Values(Platform::aarch64(), Platform::wasm32(),
                                           Platform::windows(), Platform::cuda(),
                                           Platform::vulkan()),
                         [](const auto& test) { return test.param.name; });

struct Row {
  const OpCase* op_case;
  DType dtype;
  std::string function;
};

/// A quick run takes one case in eight; a full one takes each in two dtypes.
std::vector<Row> choose_rows(bool is_full) {
  std::vector<Row> rows;
  for (const OpCase* op_case : op_cases()) {
    const std::vector<DType>& dtypes = op_case->dtypes;
    const auto add = [&](DType dtype) {
      rows.push_back({op_case, dtype, "case" + std::to_string(rows.size())});
    };
    if (is_full || sample_for(*op_case, 8) == 0) add(dtypes[0]);
    if (is_full && dtypes.size() > 1) add(dtypes[1 + sample_for(*op_case, dtypes.size() - 1)]);
  }
  return rows;
}

TEST_P(OpTableAheadOfTime, MatchesTheReference) {
  const DefaultDevice reference(Device::reference());
  const Device device = GetParam().options.device;
  const std::vector<Row> rows = choose_rows(is_full_run() && !is_software(device));
  std::vector<EntryPoint> entry_points;
  for (const Row& row : rows) {
    const Graph graph = trace(row.op_case->apply, input_specs(*row.op_case, row.dtype));
    entry_points.push_back(
        {row.function, graph.symbols().empty()
                           ? graph
                           : graph.with_dims({{"n", Dim("n", 1, case_extents.back())}})});
  }
  CProgram program(GetParam(), entry_points);

  std::vector<std::function<void(const Tensor&)>> checks;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const OpCase& op_case = *rows[i].op_case;
    for (const int extent : {7, static_cast<int>(case_extents.back())}) {
      const bool has_specials = extent > 7 && op_case.accuracy != cases::summed;
      const Tensors inputs = make_inputs(op_case, rows[i].dtype, extent, Device::reference(),
                                         has_specials ? specials_for(device) : Specials::left_out);
      std::vector<std::pair<std::string, int>> sizes;
      if (!entry_points[i].graph.symbols().empty()) sizes.emplace_back("n", extent);
      program.call(rows[i].function, sizes, inputs);
      checks.emplace_back(
          [&op_case, inputs, extent, device, dtype = rows[i].dtype](const Tensor& actual) {
            const Tensor expected = op_case.apply(inputs);
            EXPECT_TRUE(is_close(as_kept_by(device, actual), as_kept_by(device, expected),
                                 tolerance_for(op_case.accuracy, expected, extent)))
                << op_case.name << " in " << describe_run(dtype, extent);
          });
    }
  }
  const std::vector<Tensors> results = program.run();
  ASSERT_GT(results.size(), 10);
  for (std::size_t i = 0; i < results.size(); ++i) checks[i](results[i][0]);
}

}  // namespace
}  // namespace sinter::tests
