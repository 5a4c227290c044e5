#include <gmock/gmock.h>

#include "graph/support/fail.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

constexpr int columns = 1024;

/// Sums of signs stay small enough to be exact in any type.
Tensor layer(const Tensors& in) {
  return relu(matmul(in[0], in[1]) + in[2]);
}

Graph traced_layer(DType dtype, int depth) {
  return trace([](const Tensors& in) { return Tensors{layer(in)}; },
               {{"x", dtype, {Dim("rows", 1, 300), depth}},
                {"weights", dtype, {depth, columns}},
                {"bias", dtype, {columns}}});
}

TEST(CudaLibrary, LeavesAnEpilogueToCublasLt) {
  if (!SINTER_HAS_CUDA) GTEST_SKIP() << "built without CUDA";
  const DefaultDevice host(Device::cpu());
  const TemporaryFolder folder;
  const std::string archive = ir::read_file(
      write_library(traced_layer(f32, 512), folder.path(), "model", {.device = Device::cuda()})
          .archive);
  EXPECT_NE(archive.find("cublasLtMatmul"), std::string::npos);
  EXPECT_EQ(archive.find(".entry"), std::string::npos) << "it has a kernel of its own";
}

TEST(CudaLibrary, EpiloguesServeEachTypeAtAnyAlignment) {
  if (const std::string lack = Platform::cuda().missing(); !lack.empty()) GTEST_SKIP() << lack;
  const DefaultDevice host(Device::cpu());
  std::vector<EntryPoint> entry_points;
  std::vector<std::pair<DType, int>> cases;
  for (const DType dtype : {f32, f16, bf16}) {
    for (const int depth : {511, 512}) {
      entry_points.push_back({text("case{}", cases.size()), traced_layer(dtype, depth)});
      cases.emplace_back(dtype, depth);
    }
  }
  CProgram program(Platform::cuda(), entry_points);
  Tensors expected;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto [dtype, depth] = cases[i];
    for (const int rows : {1, 33, 300}) {
      const Tensors in{sign(small_integers({rows, depth}, dtype)),
                       sign(small_integers({depth, columns}, dtype, 2)),
                       small_integers({columns}, dtype, 3)};
      program.call(entry_points[i].name, {{"rows", rows}}, in);
      expected.push_back(layer(in));
    }
  }
  const std::vector<Tensors> results = program.run();
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(is_equal(results[i][0], expected[i]));
}

}  // namespace
}  // namespace sinter::tests
