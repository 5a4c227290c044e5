#include "tests/frontend/op_table/table_test.h"

#include "tests/frontend/onnx/export/other_runtime.h"

namespace sinter::tests {
namespace {

constexpr int table_parts = 4;

/// NumPy has no bf16, so it goes in and out as f32.
DType in_files(DType dtype) {
  return dtype == bf16 ? f32 : dtype;
}

/// The limits that docs/onnx-export.md lists. An error of ONNX's checker is none of them.
bool is_beyond_the_runtime(const std::string& error, const std::string& nodes, DType dtype,
                           std::int64_t extent, Specials specials) {
  const auto has_any = [](const std::string& text, std::initializer_list<const char*> parts) {
    return std::ranges::any_of(parts,
                               [&](const char* part) { return text.find(part) != text.npos; });
  };
  if (error.empty()) return specials != Specials::left_out && has_any(nodes, {"MaxPool "});
  if (dtype == f64) return has_any(error, {"implementation for Erf(", "implementation for Atan("});
  return extent == 0 && has_any(error, {"while running"}) &&
         has_any(nodes, {"Attention ", "Pool ", "LayerNormalization ", "GroupNormalization "});
}

class ExportedOps : public ExportTest, public ::testing::WithParamInterface<int> {
 protected:
  void compare(const OpCase& op_case, DType dtype) {
    const std::string model = op_case.name + "-" + to_string(dtype);
    const std::vector<TensorSpec> own = input_specs(op_case, dtype);
    std::vector<TensorSpec> specs = own;
    for (TensorSpec& spec : specs) spec.dtype = in_files(spec.dtype);
    const Graph graph = trace(
        [&](Tensors inputs) {
          for (std::size_t i = 0; i < own.size(); ++i) inputs[i] = astype(inputs[i], own[i].dtype);
          const Tensor result = op_case.apply(inputs);
          return astype(result, in_files(result.dtype()));
        },
        specs);
    save_onnx(graph, model_file(model));
    for (const std::int64_t extent : {0, 1, 7, 67}) {
      if (extent >= std::max(op_case.least_extent, op_case.least_symbolic_extent))
        compare_at(op_case, dtype, model, graph, extent, Specials::left_out);
    }
    if (is_floating(dtype) && op_case.accuracy != cases::summed)
      compare_at(op_case, dtype, model, graph, 67, Specials::without_subnormals);
  }

  void compare_at(const OpCase& op_case, DType dtype, const std::string& model, const Graph& graph,
                  std::int64_t extent, Specials specials) {
    Tensors inputs = make_inputs(op_case, dtype, extent, Device::reference(), specials);
    const Tensor expected = op_case.apply(inputs);
    for (Tensor& input : inputs) input = astype(input, in_files(input.dtype()));
    Arrays arguments = by_name(graph, inputs);
    const auto has_extent = [](const TensorSpec& spec) { return !spec.shape.is_constant(); };
    if (!graph.symbols().empty() && std::ranges::none_of(graph.inputs(), has_extent))
      arguments.emplace("n", tensor(extent));
    ask(model, arguments, [=, this, accuracy = op_case.accuracy](const Answer& answer) {
      SCOPED_TRACE(describe_run(dtype, extent) +
                   (specials != Specials::left_out ? ", with special values" : ""));
      if (is_beyond_the_runtime(answer.error, nodes_of(model), dtype, extent, specials)) return;
      ASSERT_EQ(answer.error, "");
      EXPECT_TRUE(is_close(astype(answer.outputs.at("output"), expected.dtype()), expected,
                           tolerance_for(accuracy, expected, extent)));
    });
  }
};

TEST_P(ExportedOps, GiveTheSameUnderOnnxRuntime) {
  for (const OpCase* row : op_cases()) {
    // A quick run takes one part of the rows, and shares that out.
    const std::size_t choice = sample_for(*row, std::size_t{table_parts} * table_parts);
    if (std::cmp_not_equal(choice % table_parts, GetParam())) continue;
    if (is_full_run()) {
      for (const DType dtype : row->dtypes) compare(*row, dtype);
    } else if (choice < table_parts) {
      compare(*row, row->dtypes[0]);
      if (row->dtypes.size() > 1)
        compare(*row, row->dtypes[1 + sample_for(*row, row->dtypes.size() - 1)]);
    }
  }
  run_all();
}

INSTANTIATE_TEST_SUITE_P(OpTable, ExportedOps, ::testing::Range(0, table_parts));

}  // namespace
}  // namespace sinter::tests
