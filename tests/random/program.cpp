#include "tests/random/program.h"

#include <sinter/derivatives.h>
#include <sinter/ops.h>
#include <sinter/trace.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <memory>

#include "graph/types/scalar.h"
#include "graph/types/symbolic.h"
#include "tests/random/recorder.h"
#include "tests/random/steps.h"

namespace sinter::tests {
namespace {

using ir::Scalar;
using Tensors = std::vector<Tensor>;

Scalar special_value(Dice& dice, DType dtype) {
  const Scalar highest = Scalar::highest(dtype);
  if (!is_floating(dtype))
    return dice.among({Scalar::lowest(dtype), highest, Scalar::of(-1, dtype), Scalar{dtype, 0}});
  const Scalar value =
      dice.among({Scalar{dtype, 0}, Scalar{dtype, 0}, highest, highest, Scalar::of(NAN, dtype),
                  Scalar{dtype, 3}, Scalar{dtype, highest.bits - 1}, Scalar::of(1e-20, dtype),
                  Scalar::of(100.5, dtype), Scalar::of(65504, dtype), Scalar::of(3e9, dtype)});
  return {dtype, value.bits | (dice.one_in(2) ? Scalar::of(-0.0, dtype).bits : 0)};
}

Scalar ordinary_value(Dice& dice, DType dtype, Fill fill) {
  if (dtype == boolean) return Scalar::of(dice.one_in(2));
  if (fill == Fill::positions) return Scalar::of(dice.below(10'000), dtype);
  if (fill == Fill::whole) return Scalar::of(dice.between(-4, 4), dtype);
  if (!is_floating(dtype)) return Scalar::of(dice.bits(), dtype);
  return Scalar::of(static_cast<double>(dice.bits()) * 0x1p-62 - 2, dtype);
}

Tensor data_for(const Wanted& input, const ir::Bindings& bindings, std::uint64_t seed) {
  Dice dice(input.seed ^ seed);
  const Shape shape = bindings.evaluate(input.shape);
  const std::int64_t count = shape.elements().value();
  const bool is_special = input.fill == Fill::special;
  const Fill fill = is_special ? dice.among({Fill::whole, Fill::any}) : input.fill;
  // A few leave most sums finite, and many meet each other.
  const auto rarity = static_cast<int>(dice.one_in(2) ? 5 : count / 3 + 1);
  const std::size_t size = size_of(input.dtype);
  std::vector<char> bytes(count * size);
  for (std::int64_t i = 0; i < count; ++i) {
    const Scalar value = is_special && dice.one_in(rarity)
                             ? special_value(dice, input.dtype)
                             : ordinary_value(dice, input.dtype, fill);
    value.store(&bytes[i * size]);
  }
  return from_buffer(bytes.data(), count, input.dtype, shape);
}

/// The symbols have their greatest values, unless there are `dice` to choose others.
ir::Bindings bind_symbols(const Recipe& recipe, Dice* dice) {
  ir::Bindings bindings;
  const Shape shape = first_shape(recipe);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_constant()) continue;
    const auto least = static_cast<int>(shape[axis].lower_bound());
    const int most = recipe.axes[axis].extent;
    bindings.bind(shape[axis], dice == nullptr   ? most
                               : dice->one_in(3) ? least
                                                 : dice->between(1, most));
  }
  return bindings;
}

/// The program's outputs, then their derivatives, and last the next state.
Tensors record_all(const Recipe& recipe, const Tensors& inputs) {
  const auto record = [&](const Tensors& given) {
    const std::vector<Value> values =
        Recorder(recipe, [&](std::size_t number, const Wanted&) { return given[number]; }).record();
    return Tensors(values.begin(), values.end());
  };
  const auto floats_of = [](Tensors tensors) {
    std::erase_if(tensors, [](const Tensor& tensor) { return !is_floating(tensor.dtype()); });
    return tensors;
  };
  Tensors outputs = record(inputs);
  const Tensors primals = floats_of(inputs);
  const Tensors results = floats_of(outputs);
  if (recipe.derivative == Derivative::none || primals.empty() || results.empty()) return outputs;

  const auto of_floats = [&](const Tensors& varied) {
    Tensors given;
    for (auto next = varied.begin(); const Tensor& input : inputs)
      given.push_back(is_floating(input.dtype()) ? *next++ : input);
    return floats_of(record(given));
  };
  const bool is_reverse = recipe.derivative == Derivative::reverse;
  Tensors seeds;
  for (const Tensor& like : is_reverse ? results : primals)
    seeds.push_back(astype(reshape(arange(like.elements()) % 5 - 1, like.shape()), like.dtype()));
  const Tensors derivatives =
      is_reverse ? vjp(of_floats, primals, seeds).second : jvp(of_floats, primals, seeds).second;
  // The gradients of the first input and of the last are enough to compile for.
  const auto place = outputs.insert(outputs.end() - (keeps_state(recipe) ? 1 : 0), derivatives[0]);
  if (derivatives.size() > 1) outputs.insert(place + 1, derivatives.back());
  return outputs;
}

std::string outline(const Recipe& recipe, const std::vector<Value>& outputs) {
  const auto end = outputs.end() - (keeps_state(recipe) ? 1 : 0);
  std::string lines = keeps_state(recipe) ? text("v0 = {};\n", outputs.back().name) : "";
  lines += text("return {};", code_of(std::vector(outputs.begin(), end)));
  if (recipe.derivative != Derivative::none)
    lines += recipe.derivative == Derivative::reverse ? "  // and their vjp" : "  // and their jvp";
  return lines + "\n";
}

}  // namespace

Shape first_shape(const Recipe& recipe) {
  Shape shape;
  for (const auto [extent, is_symbolic] : recipe.axes) {
    const std::string name(1, "nmkj"[shape.size()]);
    shape.push_back(is_symbolic ? Dim(name, recipe.symbols_may_be_zero ? 0 : 1,
                                      recipe.symbols_are_unbounded ? Dim::unbounded : extent)
                                : Dim(extent));
  }
  return shape;
}

bool keeps_state(const Recipe& recipe) {
  return recipe.has_state && first_shape(recipe).is_constant();
}

Recorder::Recorder(const Recipe& recipe, Supply supply)
    : Dice(0),
      recipe_(recipe),
      supply_(std::move(supply)),
      greatest_(bind_symbols(recipe, nullptr)) {}

std::vector<Value> Recorder::record() {
  std::vector<Value> values{take({recipe_.dtype, first_shape(recipe_), recipe_.fill},
                                 keeps_state(recipe_) ? "state" : "input")};
  std::vector<Value> outputs;
  for (const Recipe::Step& step : recipe_.steps) {
    static_cast<Dice&>(*this) = Dice(step.seed);
    values.push_back(record_step(step.kind, *this, values[step.first], values[step.second]));
    if (step.is_output && &step != &recipe_.steps.back()) outputs.push_back(values.back());
  }
  outputs.push_back(values.back());
  if (keeps_state(recipe_)) {
    Recorder& r = *this;
    const Shape shape = values[0].shape();
    const DType dtype = values[0].dtype();
    const Value x = *std::find_if(values.rbegin(), values.rend(), [&](const Value& value) {
      return value.elements() == shape.elements();
    });
    outputs.push_back(LET(astype(reshape(x, shape), dtype), x, shape, dtype));
  }
  return outputs;
}

Fill Recorder::some_fill() {
  return one_in(2) ? recipe_.fill : recipe_.fill == Fill::any ? Fill::any : Fill::whole;
}

Value Recorder::input(const Shape& shape, DType dtype, std::optional<Fill> fill) {
  return take({dtype, shape, fill.value_or(some_fill()), bits()}, "input");
}

Value Recorder::weights(const Shape& shape, DType dtype, std::optional<Fill> fill) {
  return take({dtype, shape, fill.value_or(some_fill()), bits(), shape.is_constant()},
              shape.is_constant() ? "stored" : "input");
}

Value Recorder::take(Wanted input, const char* kind) {
  constexpr std::array fills{"whole", "any", "special", "positions"};
  if (ir::has_found_symbol(input.shape)) {
    // No caller knows this shape, so a short input is repeated to fill it.
    Recorder& r = *this;
    const Shape shape = std::exchange(input.shape, {61});
    const Value x = take(std::move(input), kind);
    const Dim count = shape.elements();
    return LET(reshape(x[arange(count) % 61], shape), x, count, shape);
  }
  const Tensor tensor = supply_(wanted_.size(), input);
  const std::string code = text("{}({})", kind, fills[static_cast<int>(input.fill)]);
  wanted_.push_back(std::move(input));
  return list(tensor, code);
}

Value Recorder::list(const Tensor& result, const std::string& code) {
  Value value{result, text("v{}", values_++)};
  listing_ += text("Tensor {} = {};  // {}{}\n", value.name, code, result.dtype(), result.shape());
  return value;
}

std::string Recorder::substituted(std::string_view code, std::string_view names,
                                  const std::vector<std::string>& values) {
  const std::string list = text(" {},", names);
  std::string result;
  for (std::size_t start = 0; start < code.size();) {
    std::size_t end = start;
    while (end < code.size() && (std::isalnum(code[end]) != 0 || code[end] == '_')) ++end;
    const std::string_view word = code.substr(start, std::max<std::size_t>(end - start, 1));
    const bool is_member = start > 0 && code[start - 1] == '.';
    const std::size_t found = is_member ? std::string::npos : list.find(text(" {},", word));
    result += found == std::string::npos
                  ? word
                  : values[std::ranges::count(std::string_view(list).substr(0, found), ',')];
    start += word.size();
  }
  return result;
}

std::int64_t Recorder::most(const Dim& extent) const {
  return greatest_.evaluate(extent);
}

void Recorder::note_size(const Dim& extent, std::int64_t most) {
  greatest_found_size_ = std::max(greatest_found_size_, most);
  if (!greatest_.can_evaluate(extent)) greatest_.bind(extent, std::min(most, extent.upper_bound()));
}

std::int64_t Recorder::room(const Dim& elements) const {
  return recipe_.limit / std::max<std::int64_t>(most(elements), 1);
}

Program make_program(const Recipe& recipe, std::string& listing) {
  // Like the real inputs, these differ from each other, and cannot be read.
  std::optional<Tensor> unknown;
  Recorder survey(recipe, [&](std::size_t number, const Wanted& input) {
    return broadcast_to(astype(*unknown + number, input.dtype), input.shape);
  });
  try {
    trace(
        [&](const Tensors& given) {
          unknown.emplace(given[0]);
          const std::vector<Value> outputs = survey.record();
          listing = survey.listing() + outline(recipe, outputs);
        },
        {{"unknown", i64, {}}});
  } catch (const Error&) {
    listing = survey.listing();
    throw;
  }
  const std::vector<Wanted> wanted = survey.wanted();
  const bool has_state = keeps_state(recipe);

  Tensors captured(wanted.size());
  std::vector<TensorSpec> specs;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].is_stored || (i == 0 && has_state)) {
      captured[i] = data_for(wanted[i], {}, recipe.data_seed);
    } else {
      specs.push_back({text("x{}", i), wanted[i].dtype, wanted[i].shape});
    }
  }
  const auto held = std::make_shared<Tensors>(captured);
  const auto function = [recipe, has_state, held](const Tensors& arguments) {
    Tensors inputs;
    for (auto next = arguments.begin(); const Tensor& tensor : *held)
      inputs.push_back(tensor.is_defined() ? tensor : *next++);
    Tensors outputs = record_all(recipe, inputs);
    if (has_state) {
      held->front() = outputs.back();
      outputs.pop_back();
    }
    return outputs;
  };
  Program program{trace(function, specs, {.state = has_state ? State(held->front()) : State()})};
  if (!has_state && first_shape(recipe).is_constant() && program.graph.found_sizes().empty())
    program.function = function;
  program.greatest_found_size = survey.greatest_found_size();

  Dice dice(recipe.data_seed);
  for (int number = 0; number < recipe.calls; ++number) {
    Program::Call& call = program.calls.emplace_back();
    const ir::Bindings bindings = bind_symbols(recipe, number == 0 ? nullptr : &dice);
    for (const Dim& symbol : program.graph.symbols())
      call.dims[to_string(symbol)] = bindings.evaluate(symbol);
    if (!call.dims.empty()) listing += text("// Call {}: {}\n", number, bindings.describe());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (!captured[i].is_defined())
        call.arguments.push_back(data_for(wanted[i], bindings, recipe.data_seed + number));
    }
  }
  return program;
}

}  // namespace sinter::tests
