#pragma once

#include <sinter/dtype.h>

/// Processors and GPUs multiply bytes four at a time, and add the products to an i32. So planning
/// gathers four bytes along a product's depth into a *word*, and treats that as it would an f32.
///
/// `pack_bytes` makes words along an axis, with the first byte lowest: u32 from u8, and i32 from
/// i8. A `matmul` or a forward convolution of one u32 and one i32 operand multiplies their bytes,
/// and gives i32. `dot_bytes` is one such term. Its operands are i32, and the first has unsigned
/// bytes.
namespace sinter::ir {

inline constexpr int word_bytes = 4;

constexpr bool are_words(DType left, DType right) {
  return (left == u32 && right == i32) || (left == i32 && right == u32);
}

}  // namespace sinter::ir
