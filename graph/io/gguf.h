#pragma once

#include <array>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/io/stored_tensor.h"

namespace sinter::ir {

struct GgufType {
  int number;  ///< In a file, or -1 if only ONNX models hold it.
  std::string_view name;
  /// Of a block.
  int elements;
  int bytes;
  DType dtype = u8;  ///< If a block is one element.
};

inline constexpr auto gguf_types = std::to_array<GgufType>({
    {0, "f32", 1, 4, f32},  {1, "f16", 1, 2, f16},  {30, "bf16", 1, 2, bf16},
    {28, "f64", 1, 8, f64}, {24, "i8", 1, 1, i8},   {25, "i16", 1, 2, i16},
    {26, "i32", 1, 4, i32}, {27, "i64", 1, 8, i64}, {41, "q1_0", 128, 18},
    {-1, "q2_0", 64, 18},   {2, "q4_0", 32, 18},    {3, "q4_1", 32, 20},
    {6, "q5_0", 32, 22},    {7, "q5_1", 32, 24},    {8, "q8_0", 32, 34},
    {9, "q8_1", 32, 36},    {10, "q2_k", 256, 84},  {11, "q3_k", 256, 110},
    {12, "q4_k", 256, 144}, {13, "q5_k", 256, 176}, {14, "q6_k", 256, 210},
    {15, "q8_k", 256, 292}, {20, "iq4_nl", 32, 18}, {23, "iq4_xs", 256, 136},
    {34, "tq1_0", 256, 54}, {35, "tq2_0", 256, 66}, {39, "mxfp4", 32, 17},
    {40, "nvfp4", 64, 36},
});

struct GgufTensor {
  const GgufType* type = nullptr;
  Shape shape;
  /// For blocks, their bytes as u8 of rank 1.
  StoredTensor stored;
};

using GgufValue = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                               std::vector<double>, std::vector<std::string>>;

struct GgufFile {
  std::map<std::string, GgufValue> metadata;
  std::map<std::string, GgufTensor> tensors;
};

/// Checks the whole header, and gives storage that points into the mapped file, for `own_mapped`.
GgufFile map_gguf(const std::filesystem::path& path);

}  // namespace sinter::ir
