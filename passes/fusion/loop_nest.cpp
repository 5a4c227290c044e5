#include "passes/fusion/loop_nest.h"

#include <algorithm>

#include "passes/fusion/lower.h"

namespace sinter::passes {
namespace {

/// Past this, a division is better than another loop. It also keeps sets of loops within 64 bits.
constexpr std::size_t max_loops = 20;

}  // namespace

LoopNest::LoopNest(const ir::Graph& graph, ir::NodeId anchor) {
  const ir::Node& node = graph[anchor];
  const auto operand_shape = [&](int index) -> const Shape& {
    return graph[node.operands[index]].type.shape;
  };
  const auto add_axes = [&](const Shape& shape, const std::vector<int>& inner = {}) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      add_axis(shape[axis],
               std::count(inner.begin(), inner.end(), axis) > 0 ? Role::inner : Role::outer);
    }
  };
  switch (node.op) {
    case ir::Op::reduce: add_axes(operand_shape(0), node.get<ir::ReduceAttributes>().axes); break;
    case ir::Op::cumulative:
      add_axes(node.type.shape, {node.get<ir::CumulativeAttributes>().axis});
      break;
    case ir::Op::run_in_parts: add_axes(node.type.shape, {node.type.shape.rank() - 1}); break;
    case ir::Op::scatter_runs:
      add_axes(operand_shape(1));
      add_axis(node.get<ir::RunsAttributes>().longest, Role::inner);
      break;
    case ir::Op::fill_if: {
      // Few points, because they mostly have nothing to do.
      const Dim points = min(node.type.shape.elements(), 1 << 13);
      add_axes({points, ir::ceil_divide(node.type.shape.elements(), points)}, {1});
      break;
    }
    case ir::Op::slice_update: add_axes(operand_shape(1)); break;
    case ir::Op::scatter: {
      // Updates that may collide are applied in order, which needs no atomics and always repeats.
      const auto& scatter = node.get<ir::ScatterAttributes>();
      add_axes(operand_shape(2),
               scatter.unique ? std::vector<int>{} : std::vector<int>{scatter.axis});
      break;
    }
    case ir::Op::overlap_add:
      add_axes(node.type.shape);
      if (covers_of(node) == 0) add_axis(node.get<ir::WindowAttributes>().size, Role::inner);
      break;
    case ir::Op::matmul: {
      const int rank = node.type.shape.rank();
      for (int axis = 0; axis < rank - 2; ++axis) add_axis(node.type.shape[axis], Role::outer);
      add_axis(node.type.shape[rank - 2], Role::row);
      add_axis(node.type.shape[rank - 1], Role::column);
      add_axis(operand_shape(0)[rank - 1], Role::inner);
      break;
    }
    default: add_axes(node.type.shape);
  }
}

LoopNest::LoopNest(const std::vector<Dim>& extents) {
  for (const Dim& extent : extents) add_axis(extent, Role::fixed);
}

void LoopNest::add_axis(const Dim& extent, Role role) {
  if (extent != 1 || (role != Role::outer && role != Role::inner))
    loops_.push_back({shape_.rank(), extent, role});
  shape_.push_back(extent);
  roles_.push_back(role);
}

std::vector<Dim> LoopNest::extents() const {
  std::vector<Dim> extents;
  extents.reserve(loops_.size());
  for (const Loop& loop : loops_) extents.push_back(loop.extent);
  return extents;
}

std::uint64_t LoopNest::inner_loops() const {
  std::uint64_t inner = 0;
  for (std::size_t i = 0; i < loops_.size(); ++i) {
    if (loops_[i].role == Role::inner) inner |= std::uint64_t{1} << i;
  }
  return inner;
}

bool LoopNest::split(const std::map<int, Dim>& inner_extents) {
  if (inner_extents.empty() || loops_.size() + inner_extents.size() > max_loops) return false;
  for (auto split = inner_extents.rbegin(); split != inner_extents.rend(); ++split) {
    Loop outer = loops_[split->first];
    outer.extent = outer.extent / split->second;
    loops_[split->first].extent = split->second;
    loops_.insert(loops_.begin() + split->first, outer);
  }
  return true;
}

Position LoopNest::position() const {
  Position position(shape_.size());
  for (std::size_t i = 0; i < loops_.size(); ++i) {
    Index& index = position[loops_[i].axis];
    index = index * loops_[i].extent + Index::of(static_cast<int>(i));
  }
  return position;
}

Shape LoopNest::outer_shape() const {
  Shape outer;
  for (std::size_t axis = 0; axis < roles_.size(); ++axis) {
    if (roles_[axis] != Role::inner) outer.push_back(shape_[axis]);
  }
  return outer;
}

Position LoopNest::outer_position() const {
  Position whole = position();
  Position outer;
  for (std::size_t axis = 0; axis < roles_.size(); ++axis) {
    if (roles_[axis] != Role::inner) outer.push_back(std::move(whole[axis]));
  }
  return outer;
}

}  // namespace sinter::passes
