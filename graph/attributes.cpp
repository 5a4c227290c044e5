#include "graph/attributes.h"

#include "graph/found_sizes.h"
#include "graph/graph.h"
#include "graph/support/overloaded.h"

namespace sinter::ir {

Attributes default_attributes(Op op) {
  if (is_collective(op)) return CollectiveAttributes{};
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
    case Op::pack_bytes:
    case Op::gather: return AxisAttributes{};
    case Op::scatter: return ScatterAttributes{};
    case Op::reduce: return ReduceAttributes{};
    case Op::cumulative: return CumulativeAttributes{};
    case Op::fourier: return FourierParameters{};
    case Op::run_in_parts: return PartsAttributes{};
    case Op::scatter_runs: return RunsAttributes{};
    case Op::sort: return SortAttributes{};
    case Op::composite: return CompositeAttributes{};
    case Op::checkpoint: return CheckpointAttributes{};
    case Op::custom_vjp: return CustomVjpAttributes{};
    case Op::cond: return CondAttributes{};
    case Op::scan: return ScanAttributes{};
    case Op::while_loop: return WhileAttributes{};
    case Op::kernel: return KernelAttributes();
    case Op::routine: return RoutineAttributes{};
    case Op::result: return ResultAttributes{};
    case Op::print: return PrintAttributes{};
    case Op::size: return SizeAttributes{};
    case Op::require: return RequireAttributes{};
    default: return NoAttributes{};
  }
}

std::vector<Body> bodies_of(const Attributes& attributes) {
  std::vector<Body> bodies;
  for_each_field(attributes,
                 Overloaded{[&](const char*, const Body& body) { bodies.push_back(body); },
                            [](const char*, const auto&) {}});
  return bodies;
}

bool checks_indices(Op op, const Attributes& attributes) {
  if (op == Op::gather || op == Op::scatter || op == Op::scatter_runs || op == Op::kernel ||
      op == Op::size)
    return true;
  for (const Body& body : bodies_of(attributes)) {
    for (const Node& node : body->nodes) {
      if (checks_indices(node.op, node.attributes)) return true;
    }
  }
  return false;
}

bool communicates(Op op, const Attributes& attributes) {
  if (!is_control(op)) return is_collective(op);
  if (op == Op::print) return true;
  for (const Body& body : bodies_of(attributes)) {
    for (const Node& node : body->nodes) {
      if (communicates(node.op, node.attributes)) return true;
    }
  }
  return false;
}

bool prints(Op op, const Attributes& attributes) {
  if (!is_control(op) || op == Op::print) return op == Op::print;
  std::vector<Body> bodies = bodies_of(attributes);
  if (op == Op::custom_vjp) bodies.pop_back();  // Only its derivative runs `backward`.
  for (const Body& body : bodies) {
    for (const Node& node : body->nodes) {
      if (prints(node.op, node.attributes)) return true;
    }
  }
  return false;
}

bool has_effect(Op op, const Attributes& attributes) {
  return is_control(op) &&
         (op == Op::require || prints(op, attributes) || !sizes_defined_by(op, attributes).empty());
}

void hash_attributes(Hasher& hasher, const Attributes& attributes) {
  // Lazy evaluation meets the same body at every call. Those that are left out may be among the
  // nodes that prepare weights, whose digests must not change.
  const bool is_call = std::holds_alternative<CompositeAttributes>(attributes) ||
                       std::holds_alternative<CheckpointAttributes>(attributes);
  const bool keeps_hash = is_call && parameters_if<AttentionParameters>(attributes) == nullptr &&
                          parameters_if<ConvolutionParameters>(attributes) == nullptr &&
                          parameters_if<GeluParameters>(attributes) == nullptr;
  for_each_field(attributes,
                 Overloaded{[&](const char*, const Body& body) {
                              if (!keeps_hash) return hasher.add(*body);
                              hasher.add(body->kept_hash.of(*body));
                            },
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
