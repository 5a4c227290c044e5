#pragma once

#include "frontend/onnx/export/emitter.h"
#include "graph/graph.h"
#include "graph/support/fail.h"

namespace sinter::onnx::exporting {

/// The value of a node. ONNX broadcasts by itself, so a broadcast waits until a user needs it.
struct Held {
  Held() = default;
  Held(Wire value, const Shape& extents) : wire(std::move(value)), own(extents), shape(extents) {}

  Wire whole() const { return own == shape ? wire : wire.expanded(shape); }

  Wire wire;
  Shape own;    ///< That of `wire`, which broadcasts to `shape`.
  Shape shape;  ///< That of the node.
};
using Helds = std::vector<Held>;

/// One node to translate.
struct Step {
  Wire operator[](std::size_t index) const { return operands[index].whole(); }
  const Shape& shape(std::size_t index) const { return operands[index].shape; }
  /// The value of every element of an operand, if that is a literal.
  std::optional<double> constant(std::size_t index) const;

  Emitter& out;
  const ir::Graph& graph;
  const ir::Node& node;
  Helds operands;
  /// Its origin, within those of the nodes whose bodies it is in.
  ir::Origin origin;
};

/// The outputs of `graph`, which is a body of a node of that `origin`.
Helds translate(Emitter& out, const ir::Graph& graph, const Helds& inputs,
                const ir::Origin& origin);

/// What runtimes have all operators for, and what holds each value of `dtype`. An i64 holds the
/// bits of a u64.
DType working_dtype(DType dtype);
inline Wire widened(const Wire& x) {
  return x.as(working_dtype(x.dtype));
}
/// For products and layers, which keep f16, so that a GPU's runtime can use it.
inline DType layer_dtype(DType dtype) {
  return dtype == f16 ? f16 : working_dtype(dtype);
}
/// `widened`, and moved so that it compares as `x` does; and the way back.
Wire ordered(const Wire& x);
Wire unordered(const Wire& x, DType dtype);
/// The extents that `shapes` broadcast to.
Shape joint_shape(const std::vector<Shape>& shapes);

/// An elementwise op of two operands of one dtype.
Wire combined(ir::Op op, const Wire& a, const Wire& b);
/// `base` with `updates` at `indices` along `axis`, combined with what is there if there is a
/// `kind`.
Wire scattered(const Wire& base, const Wire& indices, const Wire& updates, int axis,
               std::optional<ir::Reduction> kind);
/// `x` with `value` before and after each axis. A negative width cuts elements off.
Wire padded(const Wire& x, const Shape& before, const Shape& after, const Wire& value);

// By the class of the op.
Held translate_elementwise(const Step& step);
Wire translate_movement(const Step& step);
/// What `sort` gives, along any axis of `x`, which has `shape`.
Wire sorted(const Wire& x, int axis, const ir::SortAttributes& how, const Shape& shape);
Held translate_reduction(const Step& step);
Held translate_fourier(const Step& step);
/// Nothing if ONNX has no operator that means the same.
std::optional<Wire> translate_named(const Step& step);
/// Only the results that `is_used` marks need a value.
Helds translate_control(const Step& step, const std::vector<bool>& is_used);

}  // namespace sinter::onnx::exporting
