#pragma once

#include <optional>

#include "passes/rewriter.h"

namespace sinter::passes {

/// A value that is `(bytes - zero) * scale`.
struct Coded {
  ir::NodeId bytes = ir::no_node;
  /// These have its rank, and an extent of 1 wherever they are seen to stay the same. The zero is
  /// an i32 in the range of the bytes. Either may be `no_node`.
  ir::NodeId zero = ir::no_node;
  ir::NodeId scale = ir::no_node;

  bool varies_along(const Builder& builder, int axis) const {
    const auto varies = [&](ir::NodeId id) {
      return id != ir::no_node && builder.shape(id)[axis] != 1;
    };
    return varies(zero) || varies(scale);
  }
};

/// Whether all the elements of a node are values of `dtype`, which is u8 or i8.
bool is_in_range(const ir::Graph& graph, ir::NodeId id, DType dtype);

/// How node `id` of the builder's graph is coded, if it is. It may leave dead nodes.
std::optional<Coded> find_coding(Builder& builder, ir::NodeId id);

}  // namespace sinter::passes
