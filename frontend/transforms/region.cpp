#include "frontend/transforms/region.h"

#include <sinter/ops.h>

#include <utility>

#include "frontend/core/evaluate.h"
#include "frontend/core/generator.h"
#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/transforms/eager_sizes.h"
#include "frontend/transforms/tracer.h"
#include "graph/control.h"
#include "graph/found_sizes.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "graph/verify.h"

namespace sinter::frontend {
namespace {

/// While it lives, the operations that a user's function calls are named for themselves. Those of
/// a loop within one of our own operations keep that operation's name.
class UserCode {
 public:
  UserCode() {
    if (open_calls_ > 1) return;
    context.function = nullptr;
    context.open_calls = 0;
  }
  UserCode(const UserCode&) = delete;
  UserCode& operator=(const UserCode&) = delete;
  ~UserCode() {
    context.function = function_;
    context.location = location_;
    context.open_calls = open_calls_;
  }

 private:
  const char* function_ = context.function;
  SourceLocation location_ = context.location;
  int open_calls_ = context.open_calls;
};

int nesting_of(const ir::Graph& graph) {
  int deepest = 0;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::Body& body : ir::bodies_of(node.attributes)) {
      deepest = std::max(deepest, nesting_of(*body) + 1);
    }
  }
  return deepest;
}

}  // namespace

Region::Region(const Tensors& like, const detail::FlatFunction& f)
    : Region(types_of(like), like, f) {}

Region::Region(const std::vector<ir::TensorType>& types, const Tensors& like,
               const detail::FlatFunction& f) {
  OpenTrace trace(OpenTrace::Kind::region);
  Tensors roots;
  for (const ir::TensorType& type : types) {
    const LazyNode& model = node_of(like[roots.size()]);
    roots.push_back(make_stand_in(type, model.placement, model.device));
  }
  const Tensors results = strong_all([&] {
    const UserCode user_code;
    return f(roots);
  }());
  draws = trace.random_draws;
  if (draws > 0) roots.push_back(trace.random_position);
  const std::size_t declared = roots.size();
  DeviceChoice found(current_function());
  for (const Tensor& end : passes::join(trace.effects, results)) {
    check_in_scope(node_of(end));
    found.include(end);
    roots.push_back(end);
  }
  device = found.found();

  {
    const Walk walk(roots, [](const LazyNode& node) {
      if (node.op == ir::Op::literal) return true;
      return node.op != ir::Op::input && !node.is_evaluated() &&
             (node.epoch == context.epoch || node.trace == context.trace_id);
    });
    graph = walk.to_graph();
    for (const Tensor& result : results) graph.add_output("", Walk::id_of(result));
    for (std::size_t i = declared; i < graph.inputs.size(); ++i) {
      captured.push_back(walk[graph.inputs[i].node].tensor());
    }
  }
  if (nesting_of(graph) >= ir::max_composite_nesting) {
    fail("{}functions are nested more than {} deep", message_prefix(), ir::max_composite_nesting);
  }
}

passes::Nodes Region::add_to(passes::Builder& body, const passes::Nodes& arguments,
                             ir::NodeId position, const passes::Nodes& captures) const {
  const passes::Nodes random(draws > 0 ? 1 : 0, position);
  return passes::inline_body(body, graph, passes::join(arguments, random, captures));
}

std::vector<ir::TensorType> types_of(const Tensors& tensors) {
  std::vector<ir::TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(node_of(tensor).type);
  return types;
}

Tensors strong_all(const Tensors& tensors) {
  Tensors made;
  for (const Tensor& tensor : tensors) made.push_back(strong(tensor));
  return made;
}

Tensor private_positions() {
  // Neighbouring positions are scattered over all 64 bits.
  const Tensor taken = take_random_positions(1);
  const Tensor mixed = (taken ^ taken >> 32) * std::uint64_t{0xd6e8feb86659fd93};
  return (mixed ^ mixed >> 32) * std::uint64_t{0x9e3779b97f4a7c15} +
         std::uint64_t{0x632be59bd9b4e019};
}

Tensors record_control(ir::Op op, Tensors operands, ir::Attributes attributes,
                       std::optional<Device> device) {
  std::vector<const ir::TensorType*> types;
  for (const Tensor& operand : operands) types.push_back(&node_of(operand).type);
  ir::TensorType type = ir::infer_type(op, types, attributes);
  if (context.trace == nullptr && !ir::sizes_defined_by(op, attributes).empty()) {
    Substitution sizes;
    Tensors results;
    for (const Tensor& result :
         record_with_sizes({op, type, {}, attributes, current_origin()}, operands, sizes))
      results.push_back(device ? place(result, *device) : result);
    return results;
  }
  const std::vector<ir::TensorType> result_types = ir::result_types(op, attributes);
  // Not through `record`, which may evaluate a node, and this one has no value.
  const Tensor call = TensorAccess::make(
      make_node(op, std::move(operands), std::move(attributes), std::move(type)));
  DeviceChoice found(current_function());
  found.include(call);
  if (device) {
    found.include(*device);
    node_of(call).placement = Placement::placed;
    node_of(call).device = *device;
  }
  Tensors results;
  for (const ir::TensorType& result : result_types) {
    const ir::ResultAttributes which{static_cast<int>(results.size()), result};
    results.push_back(TensorAccess::make(make_node(ir::Op::result, {call}, which, result)));
  }
  keep_in_step({&call, 1});
  keep_in_step(results);
  for (const Tensor& result : results) limit_pending(result);
  return results;
}

}  // namespace sinter::frontend
