#pragma once

#include <variant>

#include "passes/fusion/lowered_group.h"
#include "schedulers/rules/device_description.h"

namespace sinter::schedulers {

enum class Activation : std::uint8_t { none, relu, gelu };

/// A group that is activation(left * right + addend + bias), batched, in a layout that vendor
/// libraries take.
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
  /// Buffers, or `none`: one element for each column, and a matrix laid out like the result.
  int bias = passes::none;
  int addend = passes::none;
  Activation activation = Activation::none;

  bool has_epilogue() const {
    return bias != passes::none || addend != passes::none || activation != Activation::none;
  }
  LibraryMatmul without_epilogue() const {
    return {dtype, batches, rows, columns, depth, left, right, result};
  }
};

/// `group` must hold a matrix product.
std::variant<LibraryMatmul, passes::Refusal> match_library_matmul(
    const passes::LoweredGroup& group);

}  // namespace sinter::schedulers
