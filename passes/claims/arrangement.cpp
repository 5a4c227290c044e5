#include "passes/claims/arrangement.h"

#include <algorithm>

#include "passes/bodies.h"

namespace sinter::passes::claims {

using ir::NodeId;

NodeId padded(Builder& builder, NodeId node, const ir::PadAttributes& widths) {
  const auto is_zero = [](const Dim& width) { return width == 0; };
  if (std::ranges::all_of(join(widths.before, widths.after), is_zero)) return node;
  return builder.add(ir::Op::pad, {node, builder.full({builder.dtype(node), {}}, 0)}, widths);
}

NodeId Arrangement::apply(Builder& builder, NodeId node) {
  given_ = builder.shape(node);
  node = padded(builder, node, padding);
  padded_ = builder.shape(node);
  if (std::ranges::count(blocks, 1) == std::ssize(blocks)) return node;
  const auto axes = static_cast<int>(blocks.size());
  Shape cut{padded_[0]};
  Shape result = padded_;
  std::vector<int> order(2 * axes + 2);
  for (int axis = 0; axis < axes; ++axis) {
    result[axis + 1] = padded_[axis + 1] / blocks[axis];
    result[axes + 1] = result[axes + 1] * blocks[axis];
    cut.push_back(result[axis + 1]);
    cut.push_back(blocks[axis]);
    order[axis + 1] = 2 * axis + 1;
    order[axes + axis + 1] = 2 * axis + 2;
  }
  cut.push_back(padded_[axes + 1]);
  order.back() = 2 * axes + 1;
  node = builder.permute(builder.reshape(node, cut), order);
  gathered_ = builder.shape(node);
  return builder.reshape(node, result);
}

NodeId Arrangement::undo(Builder& builder, NodeId node) const {
  if (!gathered_.empty()) {
    const auto axes = static_cast<int>(blocks.size());
    std::vector<int> order{0};
    for (int axis = 1; axis <= axes; ++axis) order.insert(order.end(), {axis, axes + axis});
    order.push_back(2 * axes + 1);
    node = builder.reshape(builder.permute(builder.reshape(node, gathered_), order), padded_);
  }
  if (given_ == padded_) return node;
  return builder.add(
      ir::Op::slice, {node},
      ir::SliceAttributes{padding.before, std::vector<std::int64_t>(given_.size(), 1), given_});
}

}  // namespace sinter::passes::claims
