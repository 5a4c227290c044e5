#include <gmock/gmock.h>

#include <functional>

#include "graph/io/file.h"
#include "targets/cache/code_generator.h"
#include "targets/plan/build_plan.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

using ir::Graph;
using ir::NodeId;
using ir::Op;
using ir::Reduction;

/// One graph for each kind of schedule. On `small_numbers`, all of them give exact results.
struct Sample {
  const char* name;
  std::vector<ir::TensorType> inputs;
  std::function<NodeId(Graph&)> body;

  Graph graph() const {
    Graph graph;
    for (const ir::TensorType& type : inputs) {
      graph.add_input("input" + std::to_string(graph.size()), ir::InputKind::argument, type);
    }
    graph.add_output("result", body(graph));
    return graph;
  }
};

void PrintTo(const Sample& sample, std::ostream* stream) {
  *stream << sample.name;
}

Sample pointwise(const char* name, const ir::TensorType& type) {
  return {name, {type, type}, [](Graph& graph) {
            return graph.add(Op::maximum, {graph.add(Op::multiply, {0, 1}), 1});
          }};
}

Sample reduction(const char* name, const ir::TensorType& type, Reduction kind, int axis) {
  return {name, {type}, [=](Graph& graph) {
            return graph.add(Op::reduce, {0}, ir::ReduceAttributes{kind, {axis}});
          }};
}

Sample histogram(const char* name, DType dtype, int bins, int width) {
  const Shape updates{10000, width};
  return {name, {{dtype, {bins, width}}, {i32, {10000, 1}}, {dtype, updates}}, [=](Graph& graph) {
            const NodeId indices = graph.add(Op::broadcast, {1}, ir::ShapeAttributes{updates});
            return graph.add(Op::scatter, {0, indices, 2}, ir::ScatterAttributes{0, true});
          }};
}

std::vector<Sample> samples() {
  return {pointwise("pointwise_f32", {f32, {64, 1024}}),
          pointwise("pointwise_bf16", {bf16, {4097}}),
          pointwise("pointwise_f16", {f16, {64, 64}}),
          pointwise("pointwise_i8", {i8, {7, 33}}),
          {"cast_and_compare",
           {{f64, {1000}}, {u8, {1000}}},
           [](Graph& graph) {
             const NodeId root = graph.add(Op::sqrt, {0});
             return graph.add(Op::less, {root, graph.add(Op::cast, {1}, ir::CastAttributes{f64})});
           }},
          {"transposing",
           {{f32, {257, 129}}, {f32, {129, 257}}},
           [](Graph& graph) {
             return graph.add(Op::add,
                              {0, graph.add(Op::permute, {1}, ir::PermuteAttributes{{1, 0}})});
           }},
          reduction("row_reduction", {f32, {300, 1024}}, Reduction::sum, 1),
          reduction("short_rows", {i64, {3000, 7}}, Reduction::argmax, 1),
          reduction("column_reduction", {f16, {300, 1025}}, Reduction::max, 0),
          reduction("split_reduction", {f32, {1000003}}, Reduction::sum, 0),
          {"gather",
           {{bf16, {4, 100}}, {i64, {33, 100}}},
           [](Graph& graph) { return graph.add(Op::gather, {0, 1}, ir::AxisAttributes{0}); }},
          {"scatter",
           {{f32, {4, 100}}, {i32, {33, 100}}, {f32, {33, 100}}},
           [](Graph& graph) {
             return graph.add(Op::scatter, {0, 1, 2}, ir::ScatterAttributes{0, true});
           }},
          histogram("histogram_f32", f32, 4, 1),
          histogram("histogram_i64", i64, 100000, 1),
          histogram("colliding_rows", f32, 4, 16),
          {"scan",
           {{f32, {100001}}},
           [](Graph& graph) { return graph.add(Op::cumulative, {0}, ir::CumulativeAttributes{}); }},
          {"sort",
           {{f32, {2, 5000}}},
           [](Graph& graph) { return graph.add(Op::sort, {0}, ir::SortAttributes{}); }},
          {"sort_by_digits",
           {{f32, {1100001}}},
           [](Graph& graph) { return graph.add(Op::sort, {0}, ir::SortAttributes{false, true}); }},
          {"matmul", {{f32, {2, 33, 17}}, {f32, {2, 17, 9}}}, [](Graph& graph) {
             return graph.add(Op::negate, {graph.add(Op::matmul, {0, 1})});
           }}};
}

/// Empty if the CUDA Toolkit is not installed.
std::string find_ptxas() {
  for (const char* program : {"ptxas", "/usr/local/cuda/bin/ptxas"}) {
    if (run_program({program, "--version"}).status == 0) return program;
  }
  return "";
}

class CudaKernels : public testing::TestWithParam<Sample> {};

TEST_P(CudaKernels, Assemble) {
  static const std::string ptxas = find_ptxas();
  if (ptxas.empty()) GTEST_SKIP() << "needs ptxas from the CUDA Toolkit";
  const BuiltPlan built = build_plan(GetParam().graph(), {schedulers::Architecture::cuda, 100});
  ASSERT_FALSE(built.sources.empty());
  run_on_large_stacks(built.sources.size(), [&](std::size_t i) {
    const std::string ptx = code_generator().generate(&built.sources[i]);
    EXPECT_THAT(ptx, testing::HasSubstr(std::string(".entry ") + schedulers::kernel_symbol + "("));
    // Shared memory is reached through its declaration, and never from address 0.
    EXPECT_THAT(ptx, testing::Not(testing::ContainsRegex("(ld|st)\\.shared[^;]*\\[(%rd|[0-9])")));
    const tests::TemporaryFolder folder;
    ir::write_file(folder / "kernel.ptx", ptx, ir::Durability::unflushed);
    const Exit exit = run_program(
        {ptxas, "--gpu-name=sm_90", "-o", folder / "kernel.cubin", folder / "kernel.ptx"});
    EXPECT_EQ(exit.status, 0) << exit.output;
  });
}

TEST_P(CudaKernels, MatchTheReference) {
  if (!is_available(Device::cuda())) GTEST_SKIP() << "needs an NVIDIA GPU";
  const Graph graph = GetParam().graph();
  const auto result_on = [&](Device device) {
    Target& target = target_for(device);
    std::vector<Argument> arguments;
    for (const ir::TensorType& type : GetParam().inputs) {
      const int seed = static_cast<int>(arguments.size());
      arguments.push_back(
          {target.upload(small_numbers(type.dtype, type.shape.elements().value(), seed))});
    }
    return download<std::byte>(target, target.executable_for(graph)->run(graph, arguments, {})[0]);
  };
  EXPECT_EQ(result_on(Device::cuda()), result_on(Device::reference()));
}

INSTANTIATE_TEST_SUITE_P(Sample, CudaKernels, testing::ValuesIn(samples()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sinter::targets
