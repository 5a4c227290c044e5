#include "frontend/onnx/export/emitter.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"

namespace sinter::onnx::exporting {

Wire Wire::apply(const std::string& type, Wires others, const Settings& settings) const {
  return apply(dtype, type, std::move(others), settings);
}

Wire Wire::apply(DType result, const std::string& type, Wires others,
                 const Settings& settings) const {
  others.insert(others.begin(), *this);
  return out->add(type, others, settings, {result})[0];
}

Wire Wire::as(DType other) const {
  return other == dtype ? *this : apply(other, "Cast", {}, {{"to", code_of(other)}});
}

Wire Wire::like(ir::Scalar value) const {
  return out->constant(value.cast(dtype));
}

Wire Wire::reshaped(const Shape& shape) const {
  // One symbolic extent follows from the others, so the shape can be a constant.
  Shape stated = shape;
  const auto is_symbolic = [](const Dim& extent) { return !extent.is_constant(); };
  if (std::ranges::count_if(shape, is_symbolic) == 1 && shape.elements() != 0)
    stated[std::ranges::find_if(shape, is_symbolic) - shape.begin()] = -1;
  return apply("Reshape", {out->sizes(stated)}, {{"allowzero", 1}});
}

Wire Wire::expanded(const Shape& shape) const {
  // ONNX Runtime cannot repeat bf16.
  return as(dtype == bf16 ? f32 : dtype).apply("Expand", {out->sizes(shape)}).as(dtype);
}

Wire Wire::sliced(int axis, const Dim& start, const Dim& count, std::int64_t step) const {
  // Backwards, the end could be -1, which ONNX counts from the other side.
  if (step < 0) return sliced(axis, start + (count - 1) * step, count, -step).flipped(axis);
  return apply("Slice", {out->sizes({start}), out->sizes({start + count * step}),
                         out->integers({axis}), out->integers({step})});
}

Wire Wire::flipped(int axis) const {
  const Wire last = out->integers({-1});
  return apply("Slice", {last, out->integers({std::numeric_limits<std::int64_t>::min()}),
                         out->integers({axis}), last});
}

std::string Emitter::fresh_name(const std::string& wanted) {
  const std::string stem = wanted.empty() ? "value" : wanted;
  std::string name = stem;
  while (!names_.emplace(name, 0).second) name = text("{}_{}", stem, ++names_[stem]);
  return name;
}

std::string Emitter::node_name(const std::string& type) {
  return fresh_name(scope_.empty() ? "/" + type : text("/{}/{}", scope_, type));
}

Wires Emitter::add(const std::string& type, const Wires& inputs, const Settings& settings,
                   const std::vector<DType>& results) {
  Call call{"", type, {}, std::vector<std::string>(results.size()), settings};
  for (const Wire& input : inputs) call.inputs.push_back(input.name);
  std::string key = encode(call);
  const auto earlier = std::ranges::find_if(
      frames_, [&](const Frame& frame) { return frame.results.contains(key); });
  if (earlier != frames_.end()) {
    call.outputs = earlier->results.at(key);
  } else {
    call.name = node_name(type);
    for (std::string& output : call.outputs) output = fresh_name(call.name + "_output");
    frames_.back().results.emplace(std::move(key), call.outputs);
    frames_.back().calls.push_back(call);
  }
  Wires wires;
  for (const DType dtype : results) wires.push_back({this, call.outputs[wires.size()], dtype});
  return wires;
}

void Emitter::copy(const Wire& wire, const std::string& name) {
  frames_.back().calls.push_back({node_name("Identity"), "Identity", {wire.name}, {name}, {}});
}

Wire Emitter::initializer(const Initializer& tensor) {
  initializers_.push_back(tensor);
  return {this, tensor.name, tensor.type.dtype};
}

Wire Emitter::small_constant(const ir::TensorType& type, const void* elements) {
  const std::string_view bytes(static_cast<const char*>(elements), type.bytes().value());
  Wire& wire = constants_[text("{}", type).append(bytes)];
  if (wire.name.empty()) {
    const ir::StoragePtr storage = ir::allocate_host(bytes.size());
    bytes.copy(static_cast<char*>(storage->address_to_fill()), bytes.size());
    wire = initializer({fresh_name("constant"), type, storage});
  }
  return wire;
}

Wire Emitter::constant(ir::Scalar value) {
  return small_constant({value.dtype, {}}, &value.bits);
}

Wire Emitter::sizes(const Shape& dims) {
  Wires parts;
  Integers run;
  for (const Dim& dim : dims) {
    if (dim.is_constant()) {
      run.push_back(dim.value());
      continue;
    }
    if (!run.empty()) parts.push_back(integers(std::exchange(run, {})));
    parts.push_back(value_of(dim));
  }
  if (!run.empty() || parts.empty()) parts.push_back(integers(run));
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}}, {i64})[0];
}

Wire Emitter::size(const Dim& dim) {
  return dim.is_constant() ? constant(ir::Scalar::of(dim.value())) : value_of(dim).apply("Squeeze");
}

Wire Emitter::iota(const Dim& extent) {
  return size(0).apply("Range", {size(extent), size(1)});
}

bool Emitter::knows(const Dim& symbol) const {
  return std::ranges::any_of(
      frames_, [&](const Frame& frame) { return frame.symbols.contains(hash_of(symbol)); });
}

void Emitter::define(const Dim& symbol, const Wire& value) {
  if (ir::is_symbol(symbol) && !knows(symbol))
    frames_.back().symbols.emplace(hash_of(symbol), value);
}

Wire Emitter::value_of(const Dim& dim) {
  if (dim.is_constant()) return integers({dim.value()});
  std::optional<Wire> sum;
  for (const ir::Monomial& term : ir::terms_of(dim)) {
    std::optional<Wire> product;
    if (term.coefficient != 1 || term.factors.empty()) product = integers({term.coefficient});
    for (const ir::Atom* factor : term.factors)
      product = product ? *product * value_of(*factor) : value_of(*factor);
    sum = sum ? *sum + product.value() : product;
  }
  return sum.value();
}

Wire Emitter::value_of(const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (atom.kind == Kind::symbol) {
    const Hash key = hash_of(ir::dim_of(atom));
    for (const Frame& frame : frames_) {
      if (frame.symbols.contains(key)) return frame.symbols.at(key);
    }
    fail_internal("nothing gives {} its value", atom.name);
  }
  const Wire left = value_of(atom.left);
  const Wire right = value_of(atom.right);
  if (atom.kind != Kind::floor_divide)
    return left.apply(atom.kind == Kind::minimum ? "Min" : "Max", {right});
  // ONNX's quotient is truncated, while its remainder goes with a quotient that is rounded down.
  const auto floored = [&](const Wire& divisor) {
    // ONNX Runtime would take `1 / a * b` for `b / a`, even of integers.
    const bool is_plain =
        atom.left != 1 && atom.left.lower_bound() >= 0 && atom.right.lower_bound() >= 0;
    return (is_plain ? left : left - left.apply("Mod", {divisor})) / divisor;
  };
  if (atom.right.lower_bound() > 0) return floored(right);
  return floored(right.unless(right.equals(0), 1)).unless(right.equals(0), 0);
}

EncodedGraph Emitter::subgraph(std::vector<Port> inputs,
                               const std::function<Wires(const Wires&)>& body,
                               std::vector<DType>& results) {
  const std::string scope = scope_;
  frames_.emplace_back();
  Wires arguments;
  for (Port& input : inputs) {
    input.name = fresh_name(input.name);
    arguments.push_back({this, input.name, input.dtype});
  }
  std::vector<Port> outputs;
  results.clear();
  for (const Wire& result : body(arguments)) {
    copy(result, outputs.emplace_back(Port{fresh_name("result"), result.dtype}).name);
    results.push_back(result.dtype);
  }
  EncodedGraph graph = encode(fresh_name("body"), inputs, frames_.back().calls, outputs);
  frames_.pop_back();
  scope_ = scope;
  return graph;
}

Wires Emitter::loop(const Wire& count, const Wire& condition, const Wires& carries,
                    const std::function<Wires(const Wire&, const Wires&)>& body) {
  std::vector<Port> ports{{"step", i64, Shape()}, {"goes_on", boolean, Shape()}};
  Wires inputs{count, condition};
  for (const Wire& carry : carries) {
    ports.push_back({"carry", carry.dtype});
    inputs.push_back(carry);
  }
  std::vector<DType> results;
  const EncodedGraph graph = subgraph(
      ports, [&](const Wires& given) { return body(given[0], {given.begin() + 2, given.end()}); },
      results);
  return add("Loop", inputs, {{"body", graph}}, {results.begin() + 1, results.end()});
}

void Emitter::write(const std::filesystem::path& path, const std::vector<Port>& inputs,
                    const std::vector<Port>& outputs, bool is_external) const {
  const EncodedGraph graph = encode("main", inputs, frames_[0].calls, outputs);
  std::vector<Initializer> used = initializers_;
  std::erase_if(used, [&](const Initializer& each) {
    return !graph.captures.contains(each.name) &&
           std::ranges::count(inputs, each.name, &Port::name) == 0;
  });
  write_model(path, opset_, graph, used, is_external);
}

}  // namespace sinter::onnx::exporting
