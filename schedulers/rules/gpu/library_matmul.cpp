#include "schedulers/rules/gpu/library_matmul.h"

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu/library_epilogue.h"

namespace sinter::schedulers {
namespace {

using passes::Instruction;
using passes::none;

std::optional<LibraryMatmul::Operand> match_operand(const passes::LoweredGroup& group,
                                                    passes::ValueId value, int row_axis,
                                                    int column_axis) {
  const Instruction& load = group.kernel[value];
  if (!load.is_plain_load()) return std::nullopt;

  const passes::Address& address = load.address;
  LibraryMatmul::Operand operand{
      load.argument, address.offset == none ? Dim(0) : group.dim(address.offset),
      group.stride_along(address, row_axis), group.stride_along(address, column_axis),
      group.kernel.outer_axes > 2 ? group.stride_along(address, 0) : Dim(0)};
  const Dim rows = group.dim(row_axis);
  const Dim columns = group.dim(column_axis);
  // The stride of an axis of extent 1 is ours to choose.
  if (columns == 1) operand.column_stride = 1;
  if (rows == 1) operand.row_stride = operand.column_stride == 1 ? columns : Dim(1);
  const bool is_row_major =
      operand.column_stride == 1 && ir::known_at_most(columns, operand.row_stride);
  const bool is_column_major =
      operand.row_stride == 1 && ir::known_at_most(rows, operand.column_stride);
  // Extents are never negative, though their expressions may not show that.
  const bool goes_forwards =
      operand.batch_stride == rows * columns || ir::known_at_most(0, operand.batch_stride);
  if ((!is_row_major && !is_column_major) || !goes_forwards) return std::nullopt;
  return operand;
}

bool add_epilogue(const passes::LoweredGroup& group, LibraryMatmul& matmul) {
  const passes::Kernel& kernel = group.kernel;
  const std::optional<Epilogue> epilogue = match_epilogue(group);
  if (!epilogue || matmul.dtype == f64 || !ir::exact_quotient(matmul.columns, 8) ||
      !ir::known_at_most(1, matmul.depth))
    return false;
  matmul.activation = epilogue->activation;
  const passes::Address by_column{{{.axis = kernel.outer_axes - 1}}};
  for (const passes::ValueId term : epilogue->terms) {
    const Instruction& load = kernel[term];
    int& buffer = load.address == by_column ? matmul.bias : matmul.addend;
    if (buffer != none || (load.address != by_column && load.address != kernel.stores[0].address))
      return false;
    buffer = load.argument;
  }
  return true;
}

}  // namespace

std::variant<LibraryMatmul, passes::Refusal> match_library_matmul(
    const passes::LoweredGroup& group) {
  const passes::Kernel& kernel = group.kernel;
  const passes::ValueId dot = passes::find_dot(kernel);
  passes::Refusal no_epilogue{"the matrix product runs in cuBLASLt, which has no such epilogue"};
  if (kernel.stores.size() != 1) return no_epilogue;
  const int depth_axis = kernel.outer_axes;
  const int column_axis = depth_axis - 1;
  const int row_axis = depth_axis - 2;
  const auto left = match_operand(group, kernel[dot].operands[0], row_axis, depth_axis);
  const auto right = match_operand(group, kernel[dot].operands[1], depth_axis, column_axis);
  if (row_axis > 1 || !left || !right)
    return passes::Refusal{"cuBLASLt does not take the layout of an operand"};
  const passes::Address& result = kernel.stores[0].address;
  for (int axis = 0; axis < column_axis; ++axis) {
    if (result.is_computed() || (group.dim(axis) != 1 && group.stride_along(result, axis) !=
                                                             group.points(axis + 1, depth_axis)))
      return no_epilogue;
  }
  LibraryMatmul matmul{kernel[dot].dtype,
                       group.points(0, row_axis),
                       group.dim(row_axis),
                       group.dim(column_axis),
                       group.dim(depth_axis),
                       *left,
                       *right,
                       kernel.stores[0].buffer};
  if (kernel.stores[0].value != dot && !add_epilogue(group, matmul)) return no_epilogue;
  return matmul;
}

}  // namespace sinter::schedulers
