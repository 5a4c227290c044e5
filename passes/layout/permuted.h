#pragma once

#include <optional>

#include "passes/rewriter.h"

namespace sinter::passes {

/// A value that is `permute(inner, axes)`, or a reshape of that.
struct Permuted {
  ir::NodeId inner = ir::no_node;
  std::vector<int> axes;

  ir::NodeId outer(Builder& builder) const { return builder.permute(inner, axes); }
  Shape shape(const Builder& builder) const;
};

/// Computes `node` in the order of axes that `like` has, if its op allows. `like` is one of its
/// `operands`, and has that operand's shape.
std::optional<Permuted> compute_permuted(Builder& builder, const ir::Node& node,
                                         std::span<const ir::NodeId> operands,
                                         const Permuted& like);

/// The same for any `like` that is the operand of that number, however it has been reshaped.
std::optional<Permuted> compute_reshaped(Builder& builder, const ir::Node& node,
                                         std::span<const ir::NodeId> operands, std::size_t number,
                                         const Permuted& like);

/// Whether the finest part of `axis` lies innermost, in a value of `shape`.
bool lies_innermost(const Builder& builder, const Permuted& value, const Shape& shape, int axis);

}  // namespace sinter::passes
