#include "passes/quantized/coded.h"

#include "passes/constants.h"

namespace sinter::passes {
namespace {

using ir::no_node;
using ir::NodeId;
using ir::Op;

constexpr int most_coding_steps = 16;

bool is_byte(DType dtype) {
  return dtype == u8 || dtype == i8;
}

/// These hold a difference of two bytes exactly.
bool holds_steps(DType dtype) {
  return dtype == i32 || dtype == f32 || dtype == f64;
}

bool only_picks(Op op) {
  return op == Op::reshape || op == Op::permute || op == Op::broadcast || op == Op::slice;
}

Dim elements_after(const Shape& shape, int axis) {
  return Shape(std::vector<Dim>(shape.begin() + axis + 1, shape.end())).elements();
}

/// The extents that `part`, which broadcasts to `from`, has after a reshape of that to `to`.
std::optional<Shape> part_after_reshape(const Shape& part, const Shape& from, const Shape& to) {
  Shape result(std::vector<Dim>(to.size(), 1));
  for (int axis = 0, place = 0; axis < part.rank(); ++axis) {
    if (part[axis] == 1) continue;
    while (place < to.rank() &&
           (to[place] != part[axis] || elements_after(to, place) != elements_after(from, axis)))
      ++place;
    if (place == to.rank()) return std::nullopt;
    result[place++] = part[axis];
  }
  return result;
}

class CodingFinder {
 public:
  explicit CodingFinder(Builder& builder) : builder_(builder) {}

  std::optional<Coded> find(NodeId id, int steps) {
    const ir::Node node = builder_.graph()[id];
    if (steps == 0 || !holds_steps(node.type.dtype) || node.operands.empty()) return std::nullopt;
    const NodeId first = node.operands[0];
    if (node.op == Op::cast && is_byte(builder_.dtype(first))) return Coded{first};
    if (node.op == Op::multiply) return scaled(node, steps);
    if (!only_picks(node.op) && node.op != Op::cast && node.op != Op::subtract &&
        node.op != Op::unpack_int8 && node.op != Op::pad)
      return std::nullopt;

    std::optional<Coded> coded = find(first, steps - 1);
    if (!coded) return coded;
    if (only_picks(node.op)) return through_view(node, *coded);
    if (coded->scale != no_node) return std::nullopt;
    if (node.op == Op::cast) return coded;
    if (coded->zero != no_node) return std::nullopt;
    if (node.op == Op::pad) return padded(node, coded->bytes);
    const DType dtype = builder_.dtype(coded->bytes);
    const NodeId zero = node.op == Op::subtract ? node.operands[1] : builder_.full(node.type, 128);
    if (!is_in_range(builder_.graph(), zero, dtype)) return std::nullopt;
    if (constant_of(builder_.graph(), zero) != 0)
      coded->zero = builder_.cast(compact(zero, most_coding_steps), i32);
    return coded;
  }

 private:
  std::optional<Coded> scaled(const ir::Node& node, int steps) {
    for (int side = 0; is_floating(node.type.dtype) && side < 2; ++side) {
      // Both sides may have to be tried, so each level halves what is left.
      std::optional<Coded> coded = find(node.operands[side], steps / 2);
      if (!coded || coded->scale != no_node) continue;
      coded->scale = compact(node.operands[1 - side], most_coding_steps);
      return coded;
    }
    return std::nullopt;
  }

  std::optional<Coded> padded(const ir::Node& pad, NodeId bytes) {
    if (constant_of(builder_.graph(), pad.operands[1]) != 0) return std::nullopt;
    const NodeId zero = builder_.full({builder_.dtype(bytes), {}}, 0);
    return Coded{builder_.add(Op::pad, {bytes, zero}, pad.attributes)};
  }

  Coded through_view(const ir::Node& view, Coded coded) {
    coded.bytes = builder_.add(view.op, {coded.bytes}, view.attributes);
    for (NodeId* part : {&coded.zero, &coded.scale}) {
      if (*part != no_node) *part = view_of_part(view, *part);
    }
    return coded;
  }

  /// `part` broadcasts to the view's operand, and the result to the view.
  NodeId view_of_part(const ir::Node& view, NodeId part) {
    const Shape from = builder_.shape(view.operands[0]);
    Shape shape = builder_.shape(part);
    if (view.op == Op::permute) return builder_.add(view.op, {part}, view.attributes);
    if (view.op == Op::broadcast) {
      while (shape.rank() < view.type.shape.rank()) shape.insert(0, 1);
      return builder_.reshape(part, shape);
    }
    if (view.op == Op::reshape) {
      if (const std::optional<Shape> kept = part_after_reshape(shape, from, view.type.shape))
        return builder_.reshape(part, *kept);
    }
    if (view.op == Op::slice && shape.elements() == 1) return part;
    return builder_.add(view.op, {builder_.broadcast(part, from)}, view.attributes);
  }

  /// The value without its repetitions.
  NodeId compact(NodeId id, int steps) {
    const ir::Node node = builder_.graph()[id];
    if (steps == 0) return id;
    if (only_picks(node.op)) return view_of_part(node, compact(node.operands[0], steps - 1));
    if (node.op == Op::cast)
      return builder_.cast(compact(node.operands[0], steps - 1), node.type.dtype);
    return id;
  }

  Builder& builder_;
};

}  // namespace

bool is_in_range(const ir::Graph& graph, NodeId id, DType dtype) {
  if (const std::optional<ir::Scalar> value = scalar_of(graph, id))
    return value->cast(dtype).to_double() == value->to_double();
  while (only_picks(graph[id].op) ||
         (graph[id].op == Op::cast && holds_steps(graph[id].type.dtype)))
    id = graph[id].operands[0];
  return graph[id].type.dtype == dtype;
}

std::optional<Coded> find_coding(Builder& builder, NodeId id) {
  return CodingFinder(builder).find(id, most_coding_steps);
}

}  // namespace sinter::passes
