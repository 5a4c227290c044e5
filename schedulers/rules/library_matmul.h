#pragma once

#include <variant>

#include "passes/fusion/lowered_group.h"

namespace sinter::schedulers {

/// A group that is a bare, batched matrix product in a layout that vendor libraries take.
struct LibraryMatmul {
  /// The offset and the strides are in elements.
  struct Operand {
    int buffer = 0;
    Dim offset;
    Dim row_stride;
    Dim column_stride;
    Dim batch_stride;
  };
  DType dtype = f32;
  Dim batches;
  Dim rows;
  Dim columns;
  Dim depth;
  Operand left;
  Operand right;
  int result = 0;
};

/// `group` must hold a matrix product.
std::variant<LibraryMatmul, passes::Refusal> match_library_matmul(
    const passes::LoweredGroup& group);

}  // namespace sinter::schedulers
