#include "passes/autodiff/named_rules.h"

#include "graph/types/dtype.h"
#include "passes/autodiff/substitution_rules.h"
#include "passes/named/attention.h"
#include "passes/named/convolution.h"

namespace sinter::passes::autodiff {
namespace {

std::optional<Attention::Part> gradient_part(Attention::Role role) {
  switch (role) {
    case Attention::Role::query: return Attention::Part::query_gradient;
    case Attention::Role::key: return Attention::Part::key_gradient;
    case Attention::Role::value: return Attention::Part::value_gradient;
    case Attention::Role::bias: return Attention::Part::bias_gradient;
    default: return std::nullopt;
  }
}

/// Undoes a broadcast and a cast from `type`.
ir::NodeId summed_to(Builder& builder, ir::NodeId whole, const ir::TensorType& type) {
  const Shape shape = builder.shape(whole);
  const int added = shape.rank() - type.shape.rank();
  std::vector<int> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != (axis < added ? 1 : type.shape[axis - added])) axes.push_back(axis);
  }
  return builder.cast(builder.reshape(builder.reduce(ir::Reduction::sum, whole, axes), type.shape),
                      type.dtype);
}

/// Each part is linear in each of three factors, of which the cotangent takes the missing one's
/// place.
Nodes convolution_gradient(Builder& builder, const Call& call, ir::ConvolutionParameters how,
                           ir::NodeId cotangent) {
  using enum ir::ConvolutionParameters::Part;
  const Nodes& given = call.operands;
  const ir::ConvolutionSizes sizes(how, builder.shape(given[0]), builder.shape(given[1]));
  const ir::ConvolutionParameters::Part own = how.part;
  const ir::NodeId result = own == forward ? cotangent : given[0];
  const ir::NodeId image = own == forward ? given[0] : own == transposed ? cotangent : given[1];
  const ir::NodeId weights = own == weight_gradient ? cotangent : given[1];
  Nodes gradients(given.size(), ir::no_node);
  for (const int operand : {0, 1}) {
    if (call.tangents[operand] == ir::no_node) continue;
    how.part = operand == 0 ? (own == forward ? transposed : forward)
                            : (own == weight_gradient ? transposed : weight_gradient);
    how.extents.clear();
    if (how.part == transposed) how.extents.assign(sizes.extents.begin(), sizes.extents.end());
    gradients[operand] = add_convolution(
        builder, how,
        {how.part == forward ? image : result, how.part == weight_gradient ? image : weights});
  }
  if (given.size() == 3 && call.tangents[2] != ir::no_node) {
    ir::TensorType column = builder.type(given[2]);
    for (int axis = 0; axis < how.windows.axes(); ++axis) column.shape.push_back(1);
    const ir::NodeId wide = builder.cast(cotangent, ir::compute_dtype(column.dtype));
    gradients[2] = builder.reshape(summed_to(builder, wide, column), builder.shape(given[2]));
  }
  return gradients;
}

}  // namespace

bool has_named_gradient(const ir::Node& node, const std::vector<bool>& varies) {
  if (ir::parameters_if<ir::ConvolutionParameters>(node.attributes) != nullptr ||
      is_substitution(node))
    return true;
  const auto* attention = ir::parameters_if<ir::AttentionParameters>(node.attributes);
  if (attention == nullptr || attention->part != Attention::Part::output) return false;
  for (auto moves = varies.begin(); const Attention::Role role : attention->roles()) {
    if (*moves++ && !gradient_part(role)) return false;
  }
  return true;
}

Nodes named_gradient(Builder& builder, const Call& call, ir::NodeId cotangent) {
  if (const auto* how = ir::parameters_if<ir::ConvolutionParameters>(call.node.attributes))
    return convolution_gradient(builder, call, *how, cotangent);
  if (is_substitution(call.node)) return substitution_gradient(builder, call, cotangent);
  Attention attention = Attention::of(call.node, call.operands).value();
  attention[Attention::Role::statistics] =
      add_attention(builder, attention, Attention::Part::statistics);
  attention[Attention::Role::output] = call.primal;
  attention[Attention::Role::cotangent] = cotangent;
  Nodes gradients;
  for (const Attention::Role role : attention.how.roles()) {
    if (call.tangents[gradients.size()] == ir::no_node) {
      gradients.push_back(ir::no_node);
      continue;
    }
    const ir::NodeId whole = add_attention(builder, attention, gradient_part(role).value());
    gradients.push_back(summed_to(builder, whole, builder.type(attention[role])));
  }
  return gradients;
}

}  // namespace sinter::passes::autodiff
