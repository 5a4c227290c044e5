#include <gtest/gtest.h>
#include <sinter/stats.h>

#include <cmath>

#include "targets/cache/compiling_target.h"
#include "targets/runtime/cuda/product.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

TEST(CudaMatmulLayout, LeadingDimensionsAreAlwaysValid) {
  using runtime::cuda::ColumnMajor;
  using runtime::cuda::transpose_of;
  EXPECT_EQ(transpose_of(3, 5, 8, 1), (ColumnMajor{5, 3, 8, false}));
  EXPECT_EQ(transpose_of(3, 5, 1, 4), (ColumnMajor{3, 5, 4, true}));
  EXPECT_EQ(transpose_of(1, 5, 0, 1), (ColumnMajor{5, 1, 5, false}));
  EXPECT_EQ(transpose_of(1, 5, 1, 7), (ColumnMajor{1, 5, 7, true}));
  EXPECT_EQ(transpose_of(3, 1, 1, 0), (ColumnMajor{1, 3, 1, false}));
  EXPECT_EQ(transpose_of(3, 1, 6, 1), (ColumnMajor{1, 3, 6, false}));
  EXPECT_EQ(transpose_of(1, 1, 0, 0), (ColumnMajor{1, 1, 1, false}));
  EXPECT_EQ(transpose_of(3, 5, 2, 1).leading, 0);
}

struct Extents {
  std::int64_t batches, rows, columns, depth;
};

/// How a test stores one operand.
struct Layout {
  bool is_transposed = false;
  std::int64_t padding = 0;  ///< Elements before the matrix, and after each row or column.
  bool is_shared = false;    ///< By all batches.
};

struct StoredMatrix {
  StoredMatrix(DType dtype, std::int64_t batches, std::int64_t rows, std::int64_t columns,
               const Layout& layout, int seed)
      : dtype(dtype),
        offset(layout.padding),
        row_stride(layout.is_transposed ? 1 : columns + layout.padding),
        column_stride(layout.is_transposed ? rows + layout.padding : 1),
        batch_stride(layout.is_shared ? 0 : (rows + offset) * (columns + offset)),
        bytes(small_numbers(dtype, offset + batches * (rows + offset) * (columns + offset), seed)) {
  }

  double at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const std::int64_t i =
        offset + batch * batch_stride + row * row_stride + column * column_stride;
    return ir::Scalar::load(dtype, &bytes[i * size_of(dtype)]).to_double();
  }
  Matrix as_input(int index) const {
    return {input_buffer(index, offset * size_of(dtype)), row_stride, column_stride, batch_stride};
  }

  DType dtype;
  std::int64_t offset, row_stride, column_stride, batch_stride;
  std::vector<std::byte> bytes;
};

class CudaMatmul : public GpuTest {
 protected:
  /// Runs the call three times, so that the last is a replay, and compares the bits of each result.
  static void check(const Extents& size, const StoredMatrix& left, const StoredMatrix& right) {
    const DType dtype = left.dtype;
    std::vector<std::byte> expected(size.batches * size.rows * size.columns * size_of(dtype));
    for (std::int64_t i = 0; i < size.batches * size.rows * size.columns; ++i) {
      const std::int64_t batch = i / size.columns / size.rows;
      double sum = 0;
      for (std::int64_t k = 0; k < size.depth; ++k) {
        sum +=
            left.at(batch, i / size.columns % size.rows, k) * right.at(batch, k, i % size.columns);
      }
      ir::Scalar::of(sum, dtype).store(&expected[i * size_of(dtype)]);
    }

    const ir::Graph graph =
        graph_of_inputs({{ir::InputKind::argument, {u8, {left.bytes.size()}}},
                         {ir::InputKind::argument, {u8, {right.bytes.size()}}}});
    const Plan plan{.steps = {MatmulCall{dtype, size.batches, size.rows, size.columns, size.depth,
                                         left.as_input(0), right.as_input(1), arena_buffer()},
                              Copy{arena_buffer(), result_buffer(0), expected.size()},
                              Copy{arena_buffer(), result_buffer(0), expected.size()}},
                    .arena_bytes = expected.size(),
                    .results = {expected.size()},
                    .outputs = {result_buffer(0)}};
    const auto executable = dynamic_cast<CompilingTarget&>(gpu()).make_executable(graph, plan, {});
    const std::vector<Argument> arguments{{gpu().upload(left.bytes)}, {gpu().upload(right.bytes)}};
    const std::int64_t replayed = stats().plans_replayed;
    for (int run = 0; run < 3; ++run) {
      // Spoils the blocks that the last run used, so that a run that does nothing cannot pass.
      std::vector<ir::StoragePtr> spoiled;
      for (const std::size_t extra : {0, 0, 264, 264}) {
        spoiled.push_back(upload(gpu(), std::vector<char>(expected.size() + extra, 0x55)));
      }
      spoiled.clear();
      // Blocks that are still being written are not taken, and a product that moves is not
      // replayed.
      gpu().synchronize();
      ASSERT_TRUE(download<std::byte>(gpu(), executable->run(graph, arguments, {})[0]) == expected)
          << text("{}[{}, {}, {}] by [{}, {}], strides {} {} and {} {}, run {}", dtype,
                  size.batches, size.rows, size.depth, size.depth, size.columns, left.row_stride,
                  left.column_stride, right.row_stride, right.column_stride, run);
    }
    EXPECT_EQ(stats().plans_replayed > replayed, !expected.empty());
  }

  static void check(DType dtype, const Extents& size, const Layout& left = {},
                    const Layout& right = {}) {
    check(size, {dtype, size.batches, size.rows, size.depth, left, 1},
          {dtype, size.batches, size.depth, size.columns, right, 2});
  }
};

TEST_F(CudaMatmul, EveryLayoutAndDtype) {
  const std::vector<Extents> sizes{{1, 16, 24, 32}, {3, 5, 7, 9}, {2, 1, 7, 9},
                                   {2, 5, 1, 9},    {2, 5, 7, 1}, {1, 1, 1, 1}};
  for (const DType dtype : {f16, bf16, f32, f64}) {
    for (const Extents& size : sizes) {
      for (int turned = 0; turned < 4; ++turned) {
        for (const int padding : {0, 1}) {
          check(dtype, size, {turned % 2 == 1, padding}, {turned / 2 == 1, padding});
        }
      }
    }
  }
}

TEST_F(CudaMatmul, BatchesMayShareAnOperandAndBeMany) {
  check(f32, {4, 5, 7, 9}, {.is_shared = true}, {});
  check(bf16, {4, 8, 8, 16}, {}, {.is_transposed = true, .is_shared = true});
  check(f32, {70001, 2, 1, 2});
}

TEST_F(CudaMatmul, AnyExtentMayBeZero) {
  for (const Extents& size : {Extents{0, 2, 3, 4}, {2, 0, 3, 4}, {2, 2, 0, 4}, {2, 2, 3, 0}}) {
    check(f32, size);
  }
}

TEST_F(CudaMatmul, HalfTypesRoundOnlyOnce) {
  for (const DType dtype : {f16, bf16}) check(dtype, {1, 8, 8, 16384});
}

TEST_F(CudaMatmul, SinglePrecisionKeepsTheBitsThatTf32Drops) {
  constexpr Extents size{1, 64, 64, 64};
  StoredMatrix left(f32, 1, size.rows, size.depth, {}, 1);
  for (std::size_t i = 0; i < left.bytes.size(); i += sizeof(float)) {
    ir::Scalar::of(1 + std::ldexp(1.0F, -13)).store(&left.bytes[i]);
  }
  check(size, left, {f32, 1, size.depth, size.columns, {}, 2});
}

}  // namespace
}  // namespace sinter::targets
