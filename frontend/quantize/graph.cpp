#include <sinter/quantize.h>
#include <sinter/trace.h>

#include <map>

#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "frontend/nn/modules.h"
#include "frontend/quantize/calibration.h"
#include "frontend/quantize/format.h"
#include "frontend/quantize/int8_inputs.h"
#include "frontend/transforms/substitute.h"
#include "graph/liveness.h"
#include "graph/verify.h"
#include "passes/named/convolution.h"
#include "passes/remove_dead_code.h"

namespace sinter {
namespace {

using namespace frontend;
using ir::NodeId;
using ir::Op;

const ir::ConvolutionParameters* convolution_of(const ir::Node& node) {
  return ir::parameters_if<ir::ConvolutionParameters>(node.attributes);
}

bool sums_many_bytes(const ir::Graph& graph, const ir::Node& node) {
  const ir::ConvolutionParameters* how = convolution_of(node);
  return how != nullptr && how->part == ir::ConvolutionParameters::Part::forward &&
         graph[node.operands[1]].type.shape[1] != 1 && Shape(how->windows.before).is_constant() &&
         Shape(how->windows.after).is_constant();
}

/// A parameter that products have on their right, or that convolutions take.
struct Weight {
  Member member;
  bool is_transposed = false;  ///< It is stored as [out, in].
  std::vector<NodeId> products;
  Tensor input_range;
};

/// The parameters that are chosen, each in the orientation in which it is first used.
std::map<NodeId, Weight> find_weights(const ir::Graph& graph, std::vector<Tensor>& values,
                                      const nn::Selector& chosen, bool is_dynamic) {
  std::map<NodeId, Member> parameters;
  for (auto value = values.begin(); const ir::Input& input : graph.inputs) {
    if (input.kind == ir::InputKind::parameter)
      parameters.emplace(input.node, Member{input.name, &*value++, MemberKind::trainable});
  }
  std::map<NodeId, Weight> weights;
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    const bool convolves = is_dynamic && sums_many_bytes(graph, node);
    if ((!convolves && (node.op != Op::matmul || node.type.shape.rank() != 2)) ||
        !is_floating(node.type.dtype) || last_use[id] == ir::no_node)
      continue;
    NodeId source = node.operands[1];
    bool is_transposed = convolves;
    for (; !convolves && graph[source].op == Op::permute; source = graph[source].operands[0])
      is_transposed = is_transposed != (graph[source].get<ir::PermuteAttributes>().axes[0] == 1);
    if (!parameters.contains(source) || graph[source].type.shape.elements() == 0) continue;
    Weight& weight =
        weights.try_emplace(source, Weight{parameters.at(source), is_transposed}).first->second;
    if (weight.is_transposed == is_transposed) weight.products.push_back(id);
  }
  std::vector<Member> members;
  members.reserve(weights.size());
  for (const auto& [node, weight] : weights) members.push_back(weight.member);
  check_patterns("quantize", chosen, members);
  std::erase_if(weights,
                [&](const auto& entry) { return !is_chosen(chosen, entry.second.member); });
  if (weights.empty()) fail("quantize: no parameter that a matrix product takes is chosen");
  return weights;
}

void calibrate(ir::Graph graph, Device device, std::map<NodeId, Weight>& weights,
               const std::vector<std::vector<Tensor>>& samples) {
  std::erase_if(graph.outputs, [](const ir::Output& output) { return !output.replaces; });
  for (const auto& [node, weight] : weights) {
    for (const NodeId product : weight.products)
      graph.add_output(text("input of {}", product), graph[product].operands[0]);
  }
  const Graph probe = GraphAccess::make(std::move(graph), device);
  for (const std::vector<Tensor>& sample : samples) {
    const std::vector<Tensor> inputs = probe(sample);
    auto input = inputs.begin();
    std::vector<Tensor> ranges;
    for (auto& [node, weight] : weights) {
      for (std::size_t i = 0; i < weight.products.size(); ++i)
        weight.input_range = widened_range(weight.input_range, (input++)->to(device));
      if (weight.input_range.is_defined()) ranges.push_back(weight.input_range);
    }
    eval(ranges);
  }
  for (const auto& [node, weight] : weights) check_range(weight.member.name, weight.input_range);
}

/// Copies a graph, with quantized matrices in place of some of its parameters.
class Rewriter {
 public:
  Rewriter(const ir::Graph& source, const std::map<NodeId, Weight>& weights,
           const Quantization& format)
      : source_(source), weights_(weights), format_(format), renamed_(source.size()) {}

  ir::Graph run() {
    std::vector<int> input_places(source_.inputs.size());
    for (auto place = input_places.begin(); const ir::Input& input : source_.inputs) {
      *place++ = static_cast<int>(result_.inputs.size());
      if (weights_.contains(input.node)) {
        add_matrix(input.node);
      } else {
        const ir::Node& node = source_[input.node];
        renamed_[input.node] =
            result_.add_input(input.name, input.kind, node.type, input.value, node.origin);
      }
    }
    for (NodeId id = 0; id < source_.size(); ++id) {
      if (weights_.contains(id)) {
        renamed_[id] = add_dequantized(id);
      } else if (const auto product = weight_of_.find(id); product != weight_of_.end()) {
        renamed_[id] = add_product(id, product->second);
      } else if (source_[id].op != Op::input) {
        renamed_[id] = copy(source_[id], renamed_, source_[id].origin);
      }
    }
    for (ir::Output output : source_.outputs) {
      if (output.replaces) output.replaces = input_places[*output.replaces];
      result_.add_output(output.name, renamed_[output.node], output.replaces);
    }
    return passes::remove_dead_code(std::move(result_));
  }

 private:
  struct Matrix {
    QuantizedMatrix value;
    std::vector<NodeId> parts;
  };
  using Tensors = std::span<const Tensor>;
  using Function = std::function<Tensor(const QuantizedMatrix&, Tensors others)>;

  NodeId copy(const ir::Node& node, const std::vector<NodeId>& renamed, const ir::Origin& origin) {
    std::vector<NodeId> operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    return result_.add(node.op, std::move(operands), node.attributes, origin);
  }

  void add_matrix(NodeId parameter) {
    const Weight& weight = weights_.at(parameter);
    const Tensor& stored = *weight.member.handle;
    Matrix matrix{quantize(weight.is_transposed ? flatten(stored, 1) : swapaxes(stored, 0, 1),
                           format_, weight.input_range)};
    eval(matrix.value);
    for (const Member& part : members_of(matrix.value)) {
      matrix.parts.push_back(result_.add_input(
          joined_name(weight.member.name, part.name), ir::InputKind::parameter,
          {part.handle->dtype(), part.handle->shape()}, storage_of(*part.handle)));
    }
    matrices_.emplace(parameter, std::move(matrix));
    for (const NodeId product : weight.products) weight_of_.emplace(product, parameter);
  }

  /// For the uses that are not products, such as lookups.
  NodeId add_dequantized(NodeId parameter) {
    const bool is_transposed = weights_.at(parameter).is_transposed;
    return add_call(parameter, {}, source_[parameter].origin,
                    [&](const QuantizedMatrix& matrix, Tensors /*others*/) {
                      return is_transposed
                                 ? reshape(dequantize(matrix), source_[parameter].type.shape)
                                 : swapaxes(dequantize(matrix), 0, 1);
                    });
  }

  NodeId add_product(NodeId product, NodeId parameter) {
    const ir::Node& node = source_[product];
    std::vector<NodeId> others{renamed_[node.operands[0]]};
    if (node.operands.size() > 2) others.push_back(renamed_[node.operands[2]]);
    const auto convolve = [&](const Tensor& x, const Tensor& weights) {
      const std::array<ir::TensorType, 2> types{
          {{x.dtype(), x.shape()}, {weights.dtype(), weights.shape()}}};
      return record(Op::composite, {x, weights},
                    passes::define_convolution(*convolution_of(node), types));
    };
    return add_call(
        parameter, others, node.origin, [&](const QuantizedMatrix& matrix, Tensors given) {
          if (node.op == Op::matmul) return quantized_linear(given[0], matrix);
          return quantized_convolution(given[0], matrix, source_[parameter].type.shape,
                                       given.size() > 1 ? given[1] : Tensor(), convolve);
        });
  }

  /// Adds what `function` records for the parameter's matrix and for `others`.
  NodeId add_call(NodeId parameter, const std::vector<NodeId>& others, const ir::Origin& origin,
                  const Function& function) {
    const Matrix& matrix = matrices_.at(parameter);
    std::vector<NodeId> arguments = matrix.parts;
    arguments.insert(arguments.end(), others.begin(), others.end());
    std::vector<TensorSpec> specs;
    Substitution extents;
    for (const NodeId argument : arguments) {
      ir::TensorType type = result_[argument].type;
      // An extent such as batch * length is no symbol that an argument could declare.
      for (int axis = 0; axis < type.shape.rank(); ++axis) {
        if (type.shape[axis].is_constant()) continue;
        const Dim count(text("extent{}_{}", specs.size(), axis), 0, Dim::unbounded);
        extents.bind(count, std::exchange(type.shape[axis], count));
      }
      specs.push_back({text("argument{}", specs.size()), type.dtype, type.shape});
    }
    const Graph traced = trace(
        [&](const std::vector<Tensor>& given) {
          QuantizedMatrix stand_in = matrix.value;
          for (auto part = given.begin(); const Member& member : members_of(stand_in))
            *member.handle = *part++;
          return function(stand_in, Tensors(given).last(others.size()));
        },
        specs);
    const ir::Graph body = extents.apply(GraphAccess::get(traced));
    std::vector<NodeId> renamed(body.size());
    for (NodeId id = 0; id < body.size(); ++id) {
      renamed[id] = body[id].op == Op::input
                        ? arguments.at(body[id].get<ir::InputAttributes>().index)
                        : copy(body[id], renamed, origin);
    }
    return renamed[body.outputs[0].node];
  }

  const ir::Graph& source_;
  const std::map<NodeId, Weight>& weights_;
  Quantization format_;
  ir::Graph result_;
  std::vector<NodeId> renamed_;
  std::map<NodeId, Matrix> matrices_;
  std::map<NodeId, NodeId> weight_of_;
};

}  // namespace

Graph quantize(const Graph& graph, const nn::Selector& chosen, const Quantization& format,
               const std::vector<std::vector<Tensor>>& samples) {
  check_format("quantize", format, !samples.empty());
  const ir::Graph& source = GraphAccess::get(graph);
  std::vector<Tensor> values = graph.parameter_values();
  std::map<NodeId, Weight> weights =
      find_weights(source, values, chosen, rounds_whole_rows(format));
  const Device device = values.front().device();
  if (!samples.empty()) calibrate(source, device, weights, samples);
  ir::Graph result = Rewriter(source, weights, format).run();
  ir::verify(result);
  return GraphAccess::make(std::move(result), device);
}

}  // namespace sinter
