#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

Values giving(Tensors items) {
  return {Value::sequence(std::move(items))};
}

/// The position that input `index` gives, among `count` places.
std::int64_t position_at(const Node& node, std::size_t index, std::int64_t count) {
  const std::int64_t given = node.has_input(index) ? node.integer_at(index) : count - 1;
  const std::int64_t position = given < 0 ? given + std::ssize(node.sequence(0)) : given;
  if (position < 0 || position >= count)
    fail("the position {} is outside a sequence of {}", given, node.sequence(0).size());
  return position;
}

Values inserted(const Node& node) {
  Tensors items = node.sequence(0);
  items.insert(items.begin() + position_at(node, 2, std::ssize(items) + 1), node[1]);
  return giving(items);
}

Values erased(const Node& node) {
  Tensors items = node.sequence(0);
  items.erase(items.begin() + position_at(node, 1, std::ssize(items)));
  return giving(items);
}

Values pieces(const Node& node) {
  const Tensor& x = node[0];
  const int axis = node.axis(x.rank(), 0);
  if (!node.has_input(1)) expect_at_most(x.shape(axis).value(), most_unrolled, "pieces");
  if (!node.has_input(1) && node.integer("keepdims", 1) == 0) return giving(unstack(x, axis));
  std::vector<Dim> lengths;
  if (node.has_input(1) && node[1].rank() == 1) {
    lengths = node.dims_at(1, x.shape(axis));
  } else {
    const std::int64_t length = node.has_input(1) ? node.integer_at(1) : 1;
    if (length < 1) fail("expected a positive length, got {}", length);
    expect_at_most(x.shape(axis).value() / length, most_unrolled, "pieces");
    for (std::int64_t left = x.shape(axis).value(); left > 0; left -= length)
      lengths.emplace_back(std::min(left, length));
  }
  Tensors items;
  Dim start = 0;
  for (const Dim& length : lengths)
    items.push_back(narrow(x, axis, std::exchange(start, start + length), length));
  return giving(items);
}

Tensor joined_sequence(const Node& node) {
  const Tensors& items = node.sequence(0);
  if (items.empty()) fail("expected a sequence with elements");
  if (node.flag("new_axis")) return stack(items, node.axis(items[0].rank() + 1, 0));
  return joined_along(node, items, node.axis(items[0].rank(), 0));
}

/// Whether an optional holds anything is known at import, so it is just the value, or an empty one.
bool is_filled(const Node& node) {
  return node.has_input(0) &&
         (node.value(0).tensor.is_defined() || node.value(0).items.has_value());
}

Values element_of(const Node& node) {
  if (!is_filled(node)) fail("the optional is empty");
  return {node.value(0)};
}

/// A tensor among the inputs goes whole to each call of the body.
Values mapped(const Node& node) {
  const std::size_t count = node.sequence(0).size();
  Values results(node.graph("body").outputs.size(), Value::sequence({}));
  for (std::size_t i = 0; i < count; ++i) {
    Values arguments = node.values();
    for (Value& argument : arguments) {
      if (!argument.items) continue;
      expect_count(argument.items->size(), count, "elements in each sequence");
      argument = Value((*argument.items)[i]);
    }
    const Tensors given = tensors_of(node.call(node.graph("body"), arguments));
    for (std::size_t j = 0; j < results.size(); ++j) results[j].items->push_back(given[j]);
  }
  return results;
}

}  // namespace

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", joined_sequence, "axis new_axis"},
      {"Optional", +[](const Node& n) { return Values{n.has_input(0) ? n.value(0) : Value()}; },
       "type"},
      {"OptionalGetElement", element_of},
      {"OptionalHasElement", +[](const Node& n) { return tensor(is_filled(n)); }},
      {"SequenceAt",
       +[](const Node& n) { return n.sequence(0)[position_at(n, 1, std::ssize(n.sequence(0)))]; }},
      {"SequenceConstruct", +[](const Node& n) { return giving(n.tensors()); }},
      {"SequenceEmpty", +[](const Node&) { return giving({}); }, "dtype"},
      {"SequenceErase", erased},
      {"SequenceInsert", inserted},
      {"SequenceLength",
       +[](const Node& n) { return tensor<std::int64_t>(std::ssize(n.sequence(0))); }},
      {"SequenceMap", mapped, "body"},
      {"SplitToSequence", pieces, "axis keepdims"},
  };
}

}  // namespace sinter::onnx
