#pragma once

#include "passes/rewriter.h"

namespace sinter::passes::claims {

/// Adds no node if all widths are 0.
ir::NodeId padded(Builder& builder, ir::NodeId node, const ir::PadAttributes& widths);

/// How an image or a weight of [count, extents.., channels] is handed to a library: padded with
/// zeros, and then with each block of positions moved into the channels.
class Arrangement {
 public:
  explicit Arrangement(std::size_t axes)
      : padding{std::vector<Dim>(axes + 2), std::vector<Dim>(axes + 2)}, blocks(axes, 1) {}

  ir::NodeId apply(Builder& builder, ir::NodeId node);
  /// For the gradient of what `apply` gave.
  ir::NodeId undo(Builder& builder, ir::NodeId node) const;

  ir::PadAttributes padding;
  std::vector<std::int64_t> blocks;

 private:
  Shape given_;
  Shape padded_;
  /// With the places in a block before the channels.
  Shape gathered_;
};

}  // namespace sinter::passes::claims
