#include "frontend/core/record.h"

#include <algorithm>
#include <array>

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "frontend/core/walk.h"
#include "frontend/ops/complex/primitives.h"
#include "graph/complex.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"

namespace sinter::frontend {
namespace {

using ir::Op;

ir::TensorType result_type(Op op, const std::vector<Tensor>& operands,
                           const ir::Attributes& attributes) {
  std::array<const ir::TensorType*, 4> few{};
  std::vector<const ir::TensorType*> many(operands.size() > few.size() ? operands.size() : 0);
  const std::span types(many.empty() ? few.data() : many.data(), operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) types[i] = &node_of(operands[i]).type;
  try {
    return ir::infer_type(op, types, attributes);
  } catch (const Error& error) {
    const std::string prefix = message_prefix();
    if (std::string_view(error.what()).starts_with(prefix)) throw;
    throw Error(prefix + error.what());
  }
}

/// For a node that has no placed operand. An update is placed so that it can be done in place.
Placement placement_of(const LazyNode& node) {
  if (ir::info(node.op).op_class == ir::OpClass::update) return Placement::placed;
  const bool keeps_shape = ir::is_elementwise(node.op) || node.op == Op::real ||
                           node.op == Op::imag || node.op == Op::complex;
  const bool stays_weak = (keeps_shape || node.op == Op::composite) && node.op != Op::cast &&
                          node.op != Op::bitcast &&
                          std::all_of(node.operands.begin(), node.operands.end(), is_weak);
  return stays_weak ? Placement::weak : Placement::unplaced;
}

NodePtr copy_literal(const LazyNode& source, DType dtype, Placement placement) {
  const ir::Scalar value = std::get<ir::LiteralAttributes>(source.attributes).value;
  NodePtr node = make_literal(value.cast(dtype), placement);
  node->device = source.device;
  node->is_fixed = source.is_fixed;
  return node;
}

std::shared_ptr<const ir::Graph> trace_body(
    std::string_view name, std::vector<Tensor>& operands,
    const std::function<Tensor(const std::vector<Tensor>&)>& body) {
  const OpenTrace trace(OpenTrace::Kind::composite);
  std::vector<Tensor> roots;
  roots.reserve(operands.size() + 1);
  for (const Tensor& operand : operands) {
    const LazyNode& node = node_of(operand);
    roots.push_back(make_stand_in(node.type, node.placement, node.device));
  }
  roots.push_back(body(roots));
  const Walk walk(roots, [](const LazyNode& node) {
    return node.op == Op::literal || (node.op != Op::input && !node.is_evaluated());
  });
  auto graph = std::make_shared<ir::Graph>(walk.to_graph());
  for (std::size_t i = operands.size(); i < graph->inputs.size(); ++i) {
    const Visit& table = walk[graph->inputs[i].node];
    if (!table.node().is_evaluated()) fail_internal("{} captured a tensor", name);
    operands.push_back(table.tensor());
  }
  graph->add_output("", Walk::id_of(roots.back()));
  return graph;
}

}  // namespace

Tensor record(Op op, std::vector<Tensor> operands, ir::Attributes attributes) {
  const auto has_parts = [](const Tensor& operand) {
    return is_complex(node_of(operand).type.dtype);
  };
  if (std::ranges::any_of(operands, has_parts) && !ir::takes_complex(op, attributes))
    return record_over_parts(op, operands, attributes);
  ir::TensorType type = result_type(op, operands, attributes);
  NodePtr node = make_node(op, std::move(operands), std::move(attributes), std::move(type));
  if (!node->is_placed()) node->placement = placement_of(*node);
  Tensor result = TensorAccess::make(std::move(node));
  limit_pending(result);
  return result;
}

bool is_weak(const Tensor& tensor) {
  return node_of(tensor).is_weak();
}

Tensor literal(ir::Scalar value) {
  if (is_complex(value.dtype))
    return convert(literal(value.cast(ir::part_dtype(value.dtype))), value.dtype);
  return TensorAccess::make(make_literal(value, Placement::unplaced));
}

Tensor convert(const Tensor& tensor, DType dtype, bool keep_weak) {
  const LazyNode& source = node_of(tensor);
  const Placement placement =
      source.is_weak() && !keep_weak ? Placement::unplaced : source.placement;
  if (dtype == source.type.dtype && placement == source.placement) return tensor;
  if (is_complex(source.type.dtype) && !is_complex(dtype))
    return convert(record(Op::cast, {tensor}, ir::CastAttributes{dtype}), dtype, keep_weak);
  if (source.op == Op::literal && !is_complex(dtype))
    return TensorAccess::make(copy_literal(source, dtype, placement));
  if (source.is_placed()) return record(Op::cast, {tensor}, ir::CastAttributes{dtype});
  NodePtr node =
      dtype == source.type.dtype
          ? make_identity(tensor)
          : make_node(Op::cast, {tensor}, ir::CastAttributes{dtype}, {dtype, source.type.shape});
  node->placement = placement;
  return TensorAccess::make(std::move(node));
}

std::optional<ir::Scalar> literal_value(const Tensor& tensor) {
  const auto* held = std::get_if<ir::LiteralAttributes>(&node_of(tensor).attributes);
  return held != nullptr ? std::optional(held->value) : std::nullopt;
}

Tensor place(const Tensor& tensor, Device device) {
  const LazyNode& source = node_of(tensor);
  if (source.is_placed()) {
    if (source.device == device) return tensor;
    fail("{}expected a tensor on {}, got one on {}; move it with to()", message_prefix(), device,
         source.device);
  }
  NodePtr node = source.op == Op::literal
                     ? copy_literal(source, source.type.dtype, Placement::placed)
                     : make_identity(tensor);
  node->placement = Placement::placed;
  node->device = device;
  return TensorAccess::make(std::move(node));
}

Tensor from_storage(ir::TensorType type, ir::StoragePtr storage, Device device) {
  context.window.add_bytes(storage->bytes());
  NodePtr node = std::make_shared<LazyNode>();
  node->type = std::move(type);
  node->device = device;
  node->storage = std::move(storage);
  node->has_storage.store(true, std::memory_order_release);
  return TensorAccess::make(std::move(node));
}

Tensor record_composite(std::string_view name, std::vector<Tensor> operands,
                        ir::SharedParameters parameters,
                        const std::function<Tensor(const std::vector<Tensor>&)>& body) {
  ir::CompositeAttributes attributes{std::string(name), trace_body(name, operands, body),
                                     std::move(parameters)};
  return record(Op::composite, std::move(operands), std::move(attributes));
}

}  // namespace sinter::frontend
