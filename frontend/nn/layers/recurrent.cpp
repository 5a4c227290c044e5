#include <sinter/control_flow.h>
#include <sinter/nn/recurrent.h>
#include <sinter/ops.h>

#include "frontend/nn/layers/support.h"

namespace sinter::nn {
namespace {

using Kind = RecurrentBase::Kind;
/// The hidden state, and for an LSTM the cell.
using Carry = std::vector<Tensor>;

const char* name_of(Kind kind) {
  return kind == Kind::lstm ? "LSTM" : kind == Kind::gru ? "GRU" : "RNN";
}

/// `from_input` and `from_hidden` are the two products, with their biases.
Carry advance(Kind kind, const Carry& carry, const Tensor& from_input, const Tensor& from_hidden) {
  if (kind == Kind::gru) {
    const std::vector<Tensor> input = split(from_input, 3, -1);
    const std::vector<Tensor> hidden = split(from_hidden, 3, -1);
    const Tensor candidate = tanh(input[2] + sigmoid(input[0] + hidden[0]) * hidden[2]);
    return {candidate + sigmoid(input[1] + hidden[1]) * (carry[0] - candidate)};
  }
  const Tensor total = from_input + from_hidden;
  if (kind != Kind::lstm) return {kind == Kind::relu ? relu(total) : tanh(total)};
  const std::vector<Tensor> gates = split(total, 4, -1);
  const Tensor cell = sigmoid(gates[1]) * carry[1] + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

void check_inputs(Kind kind, const Tensor& x, const Dim& in, const RecurrentInputs& inputs,
                  const Dim& states, const std::array<Dim, 2>& widths) {
  if (x.rank() != 3 || x.shape(2) != in) {
    fail("{}: expected an input of [batch, time, {}], got {}", name_of(kind), in, x.shape());
  }
  if (kind != Kind::lstm && inputs.cell.is_defined()) fail("{}: it has no cell", name_of(kind));
  for (std::size_t i = 0; const Tensor& state : {inputs.hidden, inputs.cell}) {
    const Shape expected{states, x.shape(0), widths[i++]};
    if (state.is_defined() && state.shape() != expected) {
      fail("{}: expected a first state of {}, got {}", name_of(kind), expected, state.shape());
    }
  }
  const Tensor& lengths = inputs.lengths;
  if (lengths.is_defined() &&
      (!is_integer(lengths.dtype()) || lengths.shape() != Shape{x.shape(0)})) {
    fail("{}: expected integer lengths of [{}], got {}{}", name_of(kind), x.shape(0),
         lengths.dtype(), lengths.shape());
  }
}

}  // namespace

RecurrentBase::RecurrentBase(Kind kind, std::int64_t in, std::int64_t width,
                             const RecurrentOptions& options)
    : kind_(kind), options_(options) {
  frontend::positive_size(name_of(kind), "the input width", in);
  frontend::positive_size(name_of(kind), "the width", width);
  frontend::positive_size(name_of(kind), "the number of layers", options.layers);
  frontend::probability_of_dropout(name_of(kind), options.dropout);
  if (options.proj_size != 0 && kind != Kind::lstm) fail("{}: it has no projection", name_of(kind));
  if (options.proj_size < 0 || options.proj_size >= width)
    fail("LSTM: expected a proj_size below the width {}, got {}", width, options.proj_size);
  const std::int64_t out = options.proj_size != 0 ? options.proj_size : width;
  const std::int64_t rows = width * (kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1);
  const std::int64_t directions = options.bidirectional ? 2 : 1;
  const auto draw = [&](const Shape& shape) { return frontend::uniform_for_fan(shape, width); };
  const auto bias = [&] { return options.bias ? draw({rows}) : Tensor(); };
  weights.reserve(options.layers * directions);
  for (std::int64_t i = 0; i < options.layers * directions; ++i) {
    weights.push_back({draw({rows, i < directions ? in : directions * out}), draw({rows, out}),
                       bias(), bias(), out != width ? draw({out, width}) : Tensor()});
  }
}

void RecurrentBase::visit_state(StateVisitor& visit) {
  const std::size_t directions = options_.bidirectional ? 2 : 1;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::string suffix =
        text("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    visit("weight_ih" + suffix, weights[i].weight_ih);
    visit("weight_hh" + suffix, weights[i].weight_hh);
    visit("bias_ih" + suffix, weights[i].bias_ih);
    visit("bias_hh" + suffix, weights[i].bias_hh);
    if (options_.proj_size != 0) visit("weight_hr" + suffix, weights[i].weight_hr);
  }
}

RecurrentResult RecurrentBase::forward(const Tensor& x, const RecurrentInputs& inputs) const {
  const Tensor& model = weights.at(0).weight_hh;
  // Of the hidden state, and of the cell.
  const std::array widths{model.shape(1), model.shape(0) / 4};
  check_inputs(kind_, x, weights[0].weight_ih.shape(1), inputs, weights.size(), widths);
  // Under mixed precision only the products are narrow: the state adds up over many steps.
  const DType dtype = result_type(x.dtype(), model.dtype());
  Tensor is_live;
  if (inputs.lengths.is_defined()) {
    is_live = reshape(arange(x.shape(1), x.device()), {x.shape(1), 1, 1}) <
              expand_dims(inputs.lengths, 1);
  }

  const auto run = [&](const Tensor& sequence, std::size_t index, bool is_reversed) {
    const Weights& own = weights[index];
    const auto first = [&](const Tensor& given, const Dim& width) {
      return given.is_defined() ? astype(given[index], dtype)
                                : zeros({x.shape(0), width}, {dtype, x.device()});
    };
    Carry start{first(inputs.hidden, widths[0])};
    if (kind_ == Kind::lstm) start.push_back(first(inputs.cell, widths[1]));
    const Tensor weight = autocast(own.weight_hh);
    const Tensor bias = autocast(own.bias_hh);
    const Tensor projection = autocast(own.weight_hr);
    const auto step = [&](const Carry& carry, const std::pair<Tensor, Tensor>& now) {
      const Tensor from_hidden = linear(autocast(carry[0]), weight, bias);
      Carry next = advance(kind_, carry, astype(now.first, dtype), astype(from_hidden, dtype));
      if (projection.is_defined()) next[0] = astype(linear(autocast(next[0]), projection), dtype);
      if (!now.second.is_defined()) return std::pair(next, next[0]);
      const Tensor output = where(now.second, next[0], 0);
      for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(now.second, next[i], carry[i]);
      return std::pair(next, output);
    };
    // The input's share of all steps is one large product.
    const Tensor from_input =
        linear(autocast(sequence), autocast(own.weight_ih), autocast(own.bias_ih));
    return scan(step, start, std::pair(from_input, is_live), {.reverse = is_reversed});
  };

  const std::size_t directions = options_.bidirectional ? 2 : 1;
  Tensor sequence = swapaxes(x, 0, 1);
  // Padding may hold anything, and a NaN there would reach the gradients of the weights.
  if (is_live.is_defined()) sequence = where(is_live, sequence, 0);
  std::vector<Tensor> hidden;
  std::vector<Tensor> cells;
  for (std::size_t layer = 0; layer < weights.size(); layer += directions) {
    if (layer > 0 && is_training() && options_.dropout > 0) {
      sequence = dropout(sequence, options_.dropout);
    }
    std::vector<Tensor> outputs;
    for (std::size_t direction = 0; direction < directions; ++direction) {
      const auto [last, output] = run(sequence, layer + direction, direction == 1);
      outputs.push_back(output);
      hidden.push_back(last[0]);
      if (kind_ == Kind::lstm) cells.push_back(last[1]);
    }
    sequence = concatenate(outputs, -1);
  }
  return {swapaxes(sequence, 0, 1), stack(hidden), cells.empty() ? Tensor() : stack(cells)};
}

RNN::RNN(std::int64_t in, std::int64_t width, const RecurrentOptions& options,
         Nonlinearity nonlinearity)
    : Module(nonlinearity == Nonlinearity::relu ? Kind::relu : Kind::tanh, in, width, options) {}

RecurrentResult RNN::operator()(const Operand& x, const RecurrentInputs& inputs) const {
  return Module::operator()(x, inputs);
}

LSTM::LSTM(std::int64_t in, std::int64_t width, const RecurrentOptions& options)
    : Module(Kind::lstm, in, width, options) {}

RecurrentResult LSTM::operator()(const Operand& x, const RecurrentInputs& inputs) const {
  return Module::operator()(x, inputs);
}

GRU::GRU(std::int64_t in, std::int64_t width, const RecurrentOptions& options)
    : Module(Kind::gru, in, width, options) {}

RecurrentResult GRU::operator()(const Operand& x, const RecurrentInputs& inputs) const {
  return Module::operator()(x, inputs);
}

}  // namespace sinter::nn
