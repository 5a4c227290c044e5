#include <sinter/claim.h>
#include <sinter/runtime.h>

#include <algorithm>
#include <set>

#include "frontend/core/graph_access.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/transforms/splice.h"
#include "frontend/transforms/whole_call.h"
#include "graph/control.h"
#include "graph/verify.h"
#include "passes/autodiff/autodiff.h"
#include "passes/inline_composites.h"
#include "passes/raise.h"
#include "passes/remove_dead_code.h"

// A claim is made in the graph, before anything is planned. So caches, files and libraries hold the
// user's kernel as they would a direct call of it.
namespace sinter {
namespace frontend {
namespace {

template <class T>
const T& parameter_named(const NamedOperation& operation, const std::string& name,
                         const char* kind) {
  const auto found = operation.parameters.find(name);
  if (found != operation.parameters.end() && std::holds_alternative<T>(found->second))
    return std::get<T>(found->second);
  std::string names;
  for (const auto& [other, value] : operation.parameters) {
    if (std::holds_alternative<T>(value)) names += (names.empty() ? "" : ", ") + other;
  }
  fail("the operation has no {} named {}; it has {}", kind, name, names.empty() ? "none" : names);
}

std::map<std::string, NamedOperation::Parameter> shown_parameters(const ir::Parameters& all) {
  std::map<std::string, NamedOperation::Parameter> shown;
  const auto show = [&]<class T>(const char* name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      shown.emplace(name, std::string(ir::to_string(value)));
    } else if constexpr (std::is_arithmetic_v<T>) {
      shown.emplace(name, static_cast<double>(value));
    } else if constexpr (std::is_same_v<T, Dim>) {
      shown.emplace(name, std::vector{value});
    } else if constexpr (std::is_constructible_v<NamedOperation::Parameter, T>) {
      shown.emplace(name, value);
    } else {
      shown.emplace(name, std::vector<Dim>(value.begin(), value.end()));
    }
  };
  std::visit([&](const auto& held) { held.fields(held, show); }, all);
  return shown;
}

bool has_kernel_without_derivative(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const ir::Node& node) {
    if (node.op == ir::Op::custom_vjp) return false;
    return node.op == ir::Op::kernel ||
           std::ranges::any_of(ir::bodies_of(node.attributes), [](const ir::Body& body) {
             return has_kernel_without_derivative(*body);
           });
  });
}

bool is_number(const ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph[id];
  return (node.op == ir::Op::broadcast ? graph[node.operands[0]] : node).op == ir::Op::literal;
}

/// The backward function of a `custom_vjp` that has the derivatives of the composite `call`.
ir::Body backward_of(const ir::Node& call, const passes::Builder& around,
                     std::span<const ir::NodeId> operands) {
  const std::vector<ir::TensorType> types = around.types(operands);
  // A named gradient serves only the operands that usually vary, which attention's scale does not.
  std::vector<int> varied;
  for (int i = 0; i < std::ssize(types); ++i) {
    if (is_floating(types[i].dtype) && !is_number(around.graph(), operands[i])) varied.push_back(i);
  }
  passes::BodyBuilder forward(call.origin);
  const ir::Body original =
      forward.finish({forward.add(call.op, forward.inputs(types), call.attributes)});

  passes::BodyBuilder body(call.origin);
  passes::Nodes arguments = body.inputs(types);
  body.input(call.type);
  arguments.push_back(body.input(call.type));
  const passes::Nodes found = passes::inline_body(body, passes::vjp(*original, varied), arguments);
  passes::Nodes gradients;
  gradients.reserve(types.size());
  for (const ir::TensorType& type : types) gradients.push_back(body.full(type, 0));
  for (std::size_t i = 0; i < varied.size(); ++i) gradients[varied[i]] = found[1 + i];
  return std::make_shared<const ir::Graph>(passes::remove_dead_code(*body.finish(gradients)));
}

class Claimer {
 public:
  Claimer(const std::vector<Claim>& claims, Device device) : claims_(claims), device_(device) {}

  ir::Graph apply(const ir::Graph& graph) {
    for (const Claim& claim : claims_) {
      if (!claim.replace) refuse("expected a function for {}, got an empty one", claim.operation);
    }
    ir::Graph result = replace_all(graph);
    for (const Claim& claim : claims_) {
      if (seen_.contains(claim.operation)) continue;
      std::string names;
      for (const std::string& name : seen_) names += (names.empty() ? "" : ", ") + name;
      refuse("there is no operation {} to claim; the named ones here are {}", claim.operation,
             names.empty() ? "none" : names);
    }
    return result;
  }

 private:
  ir::Graph replace_all(const ir::Graph& graph) {
    ir::Graph named = passes::rewrite(graph, [&](passes::Builder& builder, const ir::Node& node,
                                                 std::span<const ir::NodeId> operands) {
      if (node.op != ir::Op::composite) return replace_in_bodies(builder, node, operands);
      return passes::is_kept_whole(node) ? ir::no_node : offer(builder, node, operands);
    });
    // The others may be spelled in primitives, as exporters write them. To find those, the names
    // around them must go, which is not done for nothing.
    const int before = replaced_;
    ir::Graph raised = passes::rewrite(
        passes::raise(passes::inline_others(named)),
        [&](passes::Builder& builder, const ir::Node& node, std::span<const ir::NodeId> operands) {
          return passes::is_kept_whole(node) ? offer(builder, node, operands) : ir::no_node;
        });
    return replaced_ > before ? std::move(raised) : std::move(named);
  }

  ir::NodeId replace_in_bodies(passes::Builder& builder, const ir::Node& node,
                               std::span<const ir::NodeId> operands) {
    if (ir::bodies_of(node.attributes).empty()) return ir::no_node;
    ir::Attributes attributes = node.attributes;
    ir::for_each_field(attributes, [&]<class T>(const char* /*name*/, [[maybe_unused]] T& field) {
      if constexpr (std::is_same_v<T, ir::Body>)
        field = std::make_shared<const ir::Graph>(replace_all(*field));
    });
    return builder.add(node.op, {operands.begin(), operands.end()}, std::move(attributes));
  }

  ir::NodeId offer(passes::Builder& builder, const ir::Node& call,
                   std::span<const ir::NodeId> operands) {
    const auto& how = call.get<ir::CompositeAttributes>();
    seen_.insert(how.name);
    for (const Claim& claim : claims_) {
      if (claim.operation != how.name) continue;
      const Region own(
          builder.types(operands), Tensors(operands.size(), placed(literal({}), device_)),
          [&](const Tensors& given) {
            const Tensor result = claim.replace(
                {given, call.type.dtype, call.type.shape, shown_parameters(*how.parameters)});
            return result.is_defined() ? Tensors{result} : Tensors();
          });
      if (own.graph.outputs.empty()) continue;
      check(own, call);
      ++replaced_;
      if (!is_floating(call.type.dtype) || !has_kernel_without_derivative(own.graph))
        return passes::inline_body(builder, own.graph, operands)[0];
      const ir::CustomVjpAttributes both{std::make_shared<const ir::Graph>(own.graph),
                                         backward_of(call, builder, operands)};
      return passes::add_control(builder, ir::Op::custom_vjp, {operands.begin(), operands.end()},
                                 both)[0];
    }
    return ir::no_node;
  }

  static void check(const Region& own, const ir::Node& call) {
    const std::string& name = call.get<ir::CompositeAttributes>().name;
    if (!own.captured.empty() || own.draws > 0)
      refuse("what replaces {} may use only its operands and numbers, and may not draw", name);
    if (const ir::TensorType type = ir::output_types(own.graph)[0]; type != call.type)
      refuse("expected what replaces {} to give {}, got {}", name, call.type, type);
  }

  const std::vector<Claim>& claims_;
  Device device_;
  std::set<std::string> seen_;
  int replaced_ = 0;
};

}  // namespace
}  // namespace frontend

double NamedOperation::number(const std::string& name) const {
  return frontend::parameter_named<double>(*this, name, "number");
}

const std::string& NamedOperation::word(const std::string& name) const {
  return frontend::parameter_named<std::string>(*this, name, "word");
}

const std::vector<Dim>& NamedOperation::sizes(const std::string& name) const {
  return frontend::parameter_named<std::vector<Dim>>(*this, name, "sizes");
}

Graph with_claims(const Graph& graph, const std::vector<Claim>& claims, SourceLocation location) {
  using namespace frontend;
  const OpCall call("with_claims", location);
  const Device device = default_device();
  ir::Graph claimed = Claimer(claims, device).apply(GraphAccess::get(graph));
  ir::verify(claimed);
  return GraphAccess::make(std::move(claimed), device);
}

detail::Tensors detail::with_claims(const FlatFunction& f, const std::vector<Claim>& claims,
                                    SourceLocation location) {
  using namespace frontend;
  const OpCall call("with_claims", location);
  return record_whole(f, [&](const Region& region, const Tensors& inputs) {
    Claimer claimer(claims, region.device ? *region.device : default_device());
    Tensors results;
    for (const Tensor& result : Splicer().splice(claimer.apply(region.graph), inputs))
      results.push_back(placed(result, region.device));
    return results;
  });
}

}  // namespace sinter
