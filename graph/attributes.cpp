#include "graph/attributes.h"

#include "graph/graph.h"
#include "graph/support/overloaded.h"

namespace sinter::ir {

Attributes default_attributes(Op op) {
  switch (op) {
    case Op::input: return InputAttributes{};
    case Op::literal: return LiteralAttributes{};
    case Op::dimension: return DimensionAttributes{};
    case Op::iota: return IotaAttributes{};
    case Op::cast:
    case Op::bitcast: return CastAttributes{};
    case Op::reshape:
    case Op::broadcast: return ShapeAttributes{};
    case Op::permute: return PermuteAttributes{};
    case Op::slice:
    case Op::slice_update: return SliceAttributes{};
    case Op::window:
    case Op::overlap_add: return WindowAttributes{};
    case Op::pad: return PadAttributes{};
    case Op::concatenate:
    case Op::gather: return AxisAttributes{};
    case Op::scatter: return ScatterAttributes{};
    case Op::reduce: return ReduceAttributes{};
    case Op::composite: return CompositeAttributes{};
    default: return NoAttributes{};
  }
}

void hash_attributes(Hasher& hasher, const Attributes& attributes) {
  for_each_field(
      attributes,
      Overloaded{[&](const char*, const std::shared_ptr<const Graph>& body) { hasher.add(*body); },
                 [&](const char*, const auto& value) { hasher.add(value); }});
}

Scalar identity_of(Reduction kind, DType dtype) {
  switch (kind) {
    case Reduction::sum: return Scalar::of(0, dtype);
    case Reduction::product: return Scalar::of(1, dtype);
    case Reduction::max:
    case Reduction::argmax: return Scalar::lowest(dtype);
    default: return Scalar::highest(dtype);
  }
}

}  // namespace sinter::ir
