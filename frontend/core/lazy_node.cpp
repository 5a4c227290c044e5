#include "frontend/core/lazy_node.h"

#include <sinter/runtime.h>

#include <algorithm>
#include <utility>

#include "frontend/core/context.h"
#include "frontend/core/walk.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"

namespace sinter::frontend {
namespace {

bool has_symbols(const ir::Attributes& attributes) {
  bool found = false;
  const auto scan = [&](const auto& dims) {
    for (const Dim& dim : dims) found |= !dim.is_constant();
  };
  ir::for_each_field(
      attributes, Overloaded{[&](const char*, const Dim& dim) { found |= !dim.is_constant(); },
                             [&](const char*, const Shape& shape) { scan(shape); },
                             [&](const char*, const std::vector<Dim>& dims) { scan(dims); },
                             [&](const char*, const std::vector<Shape>& shapes) {
                               for (const Shape& shape : shapes) scan(shape);
                             },
                             [&](const char*, const ir::Body& body) {
                               found |= context.trace != nullptr && !ir::symbols_of(*body).empty();
                             },
                             [](const char*, const auto&) {}});
  return found;
}

void inherit_device(LazyNode& node, const LazyNode& operand) {
  if (!operand.is_placed()) return;
  if (node.is_placed() && node.device != operand.device) {
    fail("{}expected tensors on one device, got {} and {}; move one with to()", message_prefix(),
         node.device, operand.device);
  }
  node.placement = Placement::placed;
  node.device = operand.device;
}

void inherit_tape(LazyNode& node, const LazyNode& operand) {
  if (!operand.is_on_open_tape()) return;
  if (node.tape == nullptr) node.tape = operand.tape;
  if (node.tape != operand.tape) {
    fail("{}cannot combine tensors that two threads are differentiating", message_prefix());
  }
  node.marker = std::max(node.marker, operand.marker);
}

void add_result(const NodePtr& result) {
  LazyNode& call = node_of(result->operands[0]);
  const auto lock = lock_graph();
  if (call.results == nullptr)
    call.results = std::make_unique<std::vector<std::weak_ptr<LazyNode>>>();
  call.results->push_back(result);
}

/// False if there is no memory for it.
bool make_room(std::vector<Tensor>& tensors, std::size_t more) noexcept try {
  if (tensors.size() + more > tensors.capacity()) tensors.reserve(2 * tensors.size() + more);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace

LazyNode::~LazyNode() {
  std::vector<Tensor> dying = take_operands(*this);
  // Only the outermost destructor releases nodes, so a long chain needs no stack.
  if (context.dying != nullptr && make_room(*context.dying, dying.size())) {
    for (Tensor& operand : dying)
      context.dying->push_back(TensorAccess::make(std::move(TensorAccess::node(operand))));
    return;
  }
  std::vector<Tensor>* const outer = std::exchange(context.dying, &dying);
  while (!dying.empty()) {
    const NodePtr last = std::move(TensorAccess::node(dying.back()));
    dying.pop_back();
  }
  context.dying = outer;
}

std::vector<Tensor> take_operands(LazyNode& node) noexcept {
  for (const Tensor& operand : node.operands) {
    TensorAccess::node(operand)->users.fetch_sub(1, std::memory_order_relaxed);
  }
  return std::move(node.operands);
}

void fail_undefined() {
  fail("{}the tensor is an empty handle: it was never assigned, or was moved from",
       message_prefix());
}

void check_in_scope(const LazyNode& node) {
  if (node.trace == 0 || node.trace == context.trace_id) return;
  if (context.trace != nullptr && context.trace->lies_within(node.trace)) return;
  fail(
      "{}the tensor escaped from a traced or compiled function, and has no value outside it or on "
      "another thread; pass it as an argument, return it, or declare it as state",
      message_prefix());
}

NodePtr make_node(ir::Op op, std::vector<Tensor> operands, ir::Attributes attributes,
                  ir::TensorType type) {
  NodePtr made = std::make_shared<LazyNode>();
  LazyNode& node = *made;
  node.op = op;
  node.placement = Placement::unplaced;
  for (const Tensor& handle : operands) {
    const LazyNode& operand = node_of(handle);
    if (operand.trace != 0) {
      check_in_scope(operand);
      // Ids rise, and may wrap; the innermost trace has the latest.
      if (node.trace == 0 || static_cast<std::int32_t>(operand.trace - node.trace) > 0)
        node.trace = operand.trace;
    }
    inherit_device(node, operand);
    inherit_tape(node, operand);
    node.is_symbolic |= operand.is_symbolic;
    if (!operand.is_evaluated()) node.depth = std::max(node.depth, operand.depth + 1);
  }
  if (!node.is_placed()) {
    const bool has_home = context.trace != nullptr && context.trace->device;
    node.device = has_home ? *context.trace->device : default_device();
  }
  node.is_symbolic = node.is_symbolic || (!ir::is_elementwise(op) && has_symbols(attributes));
  static constinit std::atomic<std::uint64_t> exchanges = 0;
  if (ir::communicates(op, attributes)) node.exchange = ++exchanges;
  if (op == ir::Op::result) node.exchange = node_of(operands[0]).exchange;
  node.epoch = context.epoch;
  node.recorded_at = evaluation_count.load(std::memory_order_relaxed);
  node.origin = current_origin();
  node.type = std::move(type);
  node.attributes = std::move(attributes);
  node.operands = std::move(operands);
  for (const Tensor& operand : node.operands) {
    node_of(operand).users.fetch_add(1, std::memory_order_relaxed);
  }
  context.window.add_node();
  if (op == ir::Op::result) add_result(made);
  if (context.trace != nullptr && ir::has_effect(op, node.attributes))
    context.trace->effects.push_back(TensorAccess::make(made));
  return made;
}

NodePtr make_identity(const Tensor& tensor) {
  const LazyNode& source = node_of(tensor);
  NodePtr node =
      make_node(ir::Op::reshape, {tensor}, ir::ShapeAttributes{source.type.shape}, source.type);
  node->placement = source.placement;
  node->device = source.device;
  return node;
}

NodePtr make_literal(ir::Scalar value, Placement placement) {
  NodePtr node = make_node(ir::Op::literal, {}, ir::LiteralAttributes{value}, {value.dtype, {}});
  node->placement = placement;
  return node;
}

Tensor make_stand_in(ir::TensorType type, Placement placement, Device device) {
  NodePtr node = std::make_shared<LazyNode>();
  node->type = std::move(type);
  node->placement = placement;
  node->device = device;
  node->trace = context.trace_id;
  node->epoch = context.epoch;
  return TensorAccess::make(std::move(node));
}

}  // namespace sinter::frontend
