#pragma once

#include <sinter/quantize.h>

#include <span>
#include <string_view>

namespace sinter::frontend {

struct GgufBlocks;

/// One of GGUF's formats, and the one of ours that holds the same values.
struct BlockLayout {
  std::string_view name;
  Quantization format;
  /// Each part has a row for each block. Codes and grouped factors are plain i32.
  QuantizedMatrix::Parts (*decode)(const GgufBlocks&);
};

std::span<const BlockLayout> block_layouts();

/// `bytes` are the blocks of that type, one row after another. Throws if there is no such type.
QuantizedMatrix matrix_from_blocks(std::string_view type, const Tensor& bytes, const Dim& rows,
                                   std::int64_t columns);

}  // namespace sinter::frontend
