#pragma once

#include <cstdint>
#include <span>

#include "graph/types/tensor_type.h"

/// What every reader holds a file to. docs/formats.md states the figures.
namespace sinter::ir {

/// The most that deflate can pack into one byte.
inline constexpr std::uint64_t greatest_expansion = 1032;

/// The type that a file gives a tensor. Throws for too many axes, a negative extent, or a size or
/// strides that do not fit in 64 bits.
TensorType checked_type(DType dtype, std::span<const std::int64_t> extents);

/// The memory that a file may unfold to. Compression, repeated references, strides of 0 and sparse
/// tensors all let a few bytes ask for any amount.
class Allowance {
 public:
  explicit Allowance(std::uint64_t file_bytes) { add_file(file_bytes); }

  /// For a further file that belongs to the first.
  void add_file(std::uint64_t bytes) { file_bytes_ += bytes; }
  /// Call it before taking the memory. Throws if there is not that much left.
  void spend(std::uint64_t bytes);

 private:
  std::uint64_t file_bytes_ = 0;
  std::uint64_t spent_ = 0;
};

}  // namespace sinter::ir
