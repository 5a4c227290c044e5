#pragma once

#include <cstddef>
#include <span>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// True if keeping the op's result saves work. Sources and views of one tensor are free to repeat,
/// and may be far larger than what they are made from.
constexpr bool is_computation(ir::Op op) {
  return ir::info(op).op_class != ir::OpClass::source && op != ir::Op::view_as_real &&
         op != ir::Op::view_as_complex &&
         (!ir::is_view(op) || op == ir::Op::concatenate || op == ir::Op::pad);
}

/// Throws, naming the cause, if `node` has no value to read.
void check_readable(const LazyNode& node);

/// Gives each tensor its storage. Intermediates that are still held are kept too if they have at
/// most `keep_bytes`. If it throws, every tensor still means what it meant.
void evaluate(std::span<const Tensor> tensors, std::size_t keep_bytes = 0);

/// The storage of an evaluated node, copied if it is not usable on `device`.
ir::StoragePtr storage_on(const LazyNode& node, Device device);

/// Evaluates a tensor of one element, unless it is a literal.
ir::Scalar read_scalar(const Tensor& tensor);

/// Outside a trace, evaluates those of `recorded` that take the other ranks, together with
/// `others` if there are any. Left pending, they would run when and as often as each rank happened
/// to read them. Those that print are run too, in order. Empty handles are skipped.
void keep_in_step(std::span<const Tensor> recorded, std::span<const Tensor> others = {});

}  // namespace sinter::frontend
