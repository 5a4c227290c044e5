#include <sinter/control_flow.h>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

using Activation = std::function<Tensor(const Tensor&)>;

/// Those of all directions. Each takes its parameters from the front of the attributes' lists.
std::vector<Activation> activations_of(const Node& node, const std::vector<std::string>& usual,
                                       int directions) {
  std::vector<std::string> names;
  for (int i = 0; i < directions; ++i) names.insert(names.end(), usual.begin(), usual.end());
  const std::size_t needed = names.size();
  if (node.has("activations")) names = node.attribute("activations").strings;
  if (names.size() < needed) expect_count(names.size(), needed, "activations");

  std::map<std::string, std::size_t> taken;
  const auto next = [&](const char* list, double otherwise) -> double {
    if (!node.has(list) || taken[list] >= node.attribute(list).numbers.size()) return otherwise;
    return node.attribute(list).numbers[taken[list]++];
  };
  const auto alpha = [&](double otherwise) { return next("activation_alpha", otherwise); };
  const auto beta = [&](double otherwise) { return next("activation_beta", otherwise); };
  const auto named = [&](const std::string& name) -> Activation {
    if (name == "Relu") return [](const Tensor& x) { return relu(x); };
    if (name == "Tanh") return [](const Tensor& x) { return tanh(x); };
    if (name == "Sigmoid") return [](const Tensor& x) { return sigmoid(x); };
    if (name == "Softsign") return [](const Tensor& x) { return softsign(x); };
    if (name == "Softplus") return [](const Tensor& x) { return softplus(x); };
    if (name == "Elu") return [a = alpha(1)](const Tensor& x) { return elu(x, a); };
    if (name == "LeakyRelu") return [a = alpha(0.01)](const Tensor& x) { return leaky_relu(x, a); };
    if (name == "ThresholdedRelu")
      return [a = alpha(1)](const Tensor& x) { return threshold(x, a, 0); };
    if (name == "Affine") return [a = alpha(1), b = beta(0)](const Tensor& x) { return a * x + b; };
    if (name == "ScaledTanh")
      return [a = alpha(1), b = beta(1)](const Tensor& x) { return a * tanh(b * x); };
    if (name == "HardSigmoid")
      return [a = alpha(0.2), b = beta(0.5)](const Tensor& x) { return clip(a * x + b, 0, 1); };
    fail("the activation {} is not supported", name);
  };
  std::vector<Activation> result;
  result.reserve(names.size());
  for (const std::string& name : names) result.push_back(named(name));
  return result;
}

/// One direction of a layer. Each step takes the states and the projected input, and gives the
/// next states, the hidden one first.
struct Cell {
  const Node& node;
  int direction;
  std::span<const Activation> activations;
  Tensor weight;
  Tensor bias;
  Activation rounded;

  Tensor gate(std::size_t activation, const Tensor& x) const {
    const double limit = node.number("clip", 0);
    return activations[activation](node.has("clip") ? clip(x, -limit, limit) : x);
  }

  Tensors plain(const Tensors& state, const Tensor& input) const {
    return {gate(0, input + linear(state[0], weight, bias))};
  }

  Tensors gated(const Tensors& state, const Tensor& input) const {
    const Tensors given = split(input, 3, 1);
    const Tensors weights = split(weight, 3);
    const Tensors biases = split(bias, 3);
    const auto recurrent = [&](int i, const Tensor& x) { return linear(x, weights[i], biases[i]); };
    const Tensor update = gate(0, given[0] + recurrent(0, state[0]));
    const Tensor reset = gate(0, given[1] + recurrent(1, state[0]));
    const Tensor remembered = node.flag("linear_before_reset") ? reset * recurrent(2, state[0])
                                                               : recurrent(2, reset * state[0]);
    return {(1 - update) * gate(1, given[2] + remembered) + update * state[0]};
  }

  Tensors with_memory(const Tensors& state, const Tensor& input) const {
    const Tensors sums = split(input + linear(rounded(state[0]), weight, bias), 4, 1);
    const auto peeping = [&](int i, const Tensor& cell) {
      return gate(0,
                  node.has_input(7) ? sums[i] + split(node[7][direction], 3)[i] * cell : sums[i]);
    };
    const Tensor entering = peeping(0, state[1]);
    const Tensor staying = node.flag("input_forget") ? 1 - entering : peeping(2, state[1]);
    const Tensor cell = staying * state[1] + entering * gate(1, sums[3]);
    return {peeping(1, cell) * activations[2](cell), cell};
  }
};

using Step = Tensors (Cell::*)(const Tensors&, const Tensor&) const;

Values layer(const Node& node, Step step, int states, const std::vector<std::string>& usual,
             const Activation& rounded = std::identity()) {
  const auto time_first = [&](const Tensor& x) {
    return node.flag("layout") ? swapaxes(x, 0, 1) : x;
  };
  const Tensor x =
      with_extent(node, time_first(with_rank(node[0], 3, 3)), 2, with_rank(node[1], 3, 3).shape(2));
  const Dim batch = x.shape(1);
  const Tensor lengths = node.has_input(4) ? vector_at(node, 4, batch) : Tensor();
  const auto reversals = node.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  const int directions = std::ssize(reversals);
  const std::vector<Activation> activations = activations_of(node, usual, directions);
  const Tensor weights = with_rank(node[2], 3, 3);
  const Tensor biases =
      node.has_input(3) ? node[3] : zeros({directions, 2 * weights.shape(1)}, x.dtype());

  std::vector<Tensors> results(1 + states);
  for (int direction = 0; direction < directions; ++direction) {
    const Tensors bias = split(biases[direction], 2);
    const Cell cell{node,
                    direction,
                    std::span(activations).subspan(direction * usual.size()),
                    weights[direction],
                    bias[1],
                    rounded};
    Tensors first(states, zeros({batch, weights.shape(2)}, x.dtype()));
    for (int i = 0; i < states; ++i) {
      if (node.has_input(5 + i))
        first[i] = with_extent(node, time_first(with_rank(node[5 + i], 3, 3))[direction], 0, batch);
    }
    const auto advance = [&](const Tensors& state, const std::pair<Tensor, Tensor>& at) {
      Tensors next = (cell.*step)(state, at.first);
      if (!node.has_input(4)) return std::pair(next, next[0]);
      const Tensor is_inside = reshape(at.second < lengths, {batch, 1});
      for (int i = 0; i < states; ++i) next[i] = where(is_inside, next[i], state[i]);
      return std::pair(next, where(is_inside, next[0], 0));
    };
    const auto [last, outputs] =
        scan(advance, first,
             std::pair(linear(rounded(x), node[1][direction], bias[0]), iota(x.shape(0))),
             {.reverse = reversals[direction]});
    results[0].push_back(outputs);
    for (int i = 0; i < states; ++i) results[1 + i].push_back(last[i]);
  }
  const Tensor sequence = stack(results[0], 1);
  Values values{node.flag("layout") ? moveaxis(sequence, 2, 0) : sequence};
  for (int i = 0; i < states; ++i) values.emplace_back(time_first(stack(results[1 + i])));
  return values;
}

}  // namespace

Values memory_layer(const Node& node, const Activation& rounded) {
  return layer(node, &Cell::with_memory, 2, {"Sigmoid", "Tanh", "Tanh"}, rounded);
}

Operators recurrent_operators() {
  return {
      {"GRU", +[](const Node& n) { return layer(n, &Cell::gated, 1, {"Sigmoid", "Tanh"}); },
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset"},
      {"LSTM", +[](const Node& n) { return memory_layer(n, std::identity()); },
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout"},
      {"RNN", +[](const Node& n) { return layer(n, &Cell::plain, 1, {"Tanh"}); },
       "activation_alpha activation_beta activations clip direction hidden_size layout"},
  };
}

}  // namespace sinter::onnx
