#include "frontend/onnx/import/node.h"

#include <algorithm>
#include <cctype>

#include "frontend/core/context.h"
#include "frontend/core/found_sizes.h"
#include "graph/support/intern.h"

namespace sinter::onnx {
namespace {

template <class T>
T only(const std::vector<T>& values, const std::string& what) {
  if (values.size() != 1) fail("expected one value for {}, got {}", what, values.size());
  return values[0];
}

}  // namespace

const Tensor& Value::as_tensor() const {
  if (foreign_type != 0) dtype_of_code(foreign_type);
  if (items) fail("expected a tensor, got a sequence");
  if (!tensor.is_defined()) fail("expected a tensor, got an omitted value");
  return tensor;
}

Values values_of(const Tensors& tensors) {
  return {tensors.begin(), tensors.end()};
}

Tensors tensors_of(const Values& values) {
  Tensors tensors;
  tensors.reserve(values.size());
  for (const Value& value : values) tensors.push_back(value.as_tensor());
  return tensors;
}

DType dtype_of_code(std::int64_t code) {
  const std::optional<DType> dtype = dtype_for(code);
  if (!dtype) fail("the element type {} is not supported", type_name(code));
  return *dtype;
}

Value stored_value(const TensorProto& stored, const Folder& folder) {
  Value value(stored.storage ? folder.constant({stored.type, stored.storage}) : Tensor());
  if (!dtype_for(stored.code)) value.foreign_type = stored.code;
  return value;
}

const std::string& label_of(const NodeProto& node) {
  const auto named = std::ranges::find_if(node.outputs, [](auto& name) { return !name.empty(); });
  return node.name.empty() && named != node.outputs.end() ? *named : node.name;
}

std::string identifier_for(const std::string& name) {
  std::string symbol = std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "_" : "";
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 128 && (std::isalnum(byte) != 0 || c == '_')) {
      symbol += c;
    } else if (!symbol.ends_with('_')) {
      symbol += '_';
    }
  }
  return symbol;
}

void Node::assume(Condition condition) const {
  if (condition.gap == 0) return;
  if (condition.gap.lower_bound() > 0 || condition.gap.upper_bound() < 0)
    fail("it {}, which cannot hold", condition.reason);
  // A call that fails is told the reason, in place of the operator's name.
  const char* type = std::exchange(
      frontend::context.function,
      intern(text("{} \"{}\", which {}", proto_.op_type, label_of(proto_), condition.reason)));
  frontend::require_equal(condition.gap, 0);
  frontend::context.function = type;
  if (std::ranges::count(conditions_, condition.gap, &Condition::gap) == 0)
    conditions_.push_back(std::move(condition));
}

const Value& Node::value(std::size_t index) const {
  if (!has_input(index)) fail("its input {} is missing", index);
  return inputs_[index];
}

const Tensor& Node::widened(std::size_t index) const {
  return value(index).tensor.is_defined() ? value(index).tensor : (*this)[index];
}

const Tensors& Node::sequence(std::size_t index) const {
  if (!value(index).items) fail("expected a sequence for {}, got a tensor", describe_input(index));
  return *value(index).items;
}

Tensors Node::tensors() const {
  if (inputs_.empty()) fail("expected at least one input, got none");
  return tensors_of(inputs_);
}

std::string Node::describe_input(std::size_t index) const {
  return text("its input {}", index);
}

Amounts Node::amounts_at(std::size_t index) const {
  const Tensor& given = (*this)[index];
  if (is_small(given.shape())) return amounts_of(folder_, given);
  // Their number decides a rank, or how many results there are.
  const Known known = folder_.require(given, describe_input(index));
  if (known.storage != nullptr) return amounts_of(folder_, folder_.constant(known));
  return amounts_of(folder_, given);
}

Amount Node::amount_at(std::size_t index) const {
  return only(amounts_at(index), describe_input(index));
}

std::vector<Dim> Node::dims_at(std::size_t index, const Dim& most) const {
  const Amounts amounts = amounts_at(index);
  std::vector<Dim> dims;
  for (const Amount& each : amounts) {
    const auto axis = amounts.size() > 1 ? std::optional<int>(dims.size()) : std::nullopt;
    dims.push_back(each.known ? *each.known : size(each.value, most, axis));
  }
  return dims;
}

Dim Node::dim_at(std::size_t index, const Dim& most) const {
  return only(dims_at(index, most), describe_input(index));
}

Dim Node::size(const Tensor& value, const Dim& most, std::optional<int> axis) const {
  const std::string& label = label_of(proto_);
  const std::string name = identifier_for(label.substr(label.starts_with('/') ? 1 : 0));
  return read_size(folder_, value, most, axis ? text("{}_{}", name, *axis) : name);
}

Tensor Node::deciding(std::size_t index) const {
  const std::optional<Known> known = folder_.settle((*this)[index]);
  return known && known->storage != nullptr ? folder_.constant(*known) : (*this)[index];
}

Integers Node::integers_at(std::size_t index) const {
  if ((*this)[index].elements() == 0 && !folder_.has_values_for((*this)[index])) return {};
  const Known known = folder_.require((*this)[index], describe_input(index));
  if (known.storage == nullptr) {
    fail("{} must be a constant, but it depends on a symbolic dimension; fix that",
         describe_input(index));
  }
  Integers values(known.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = known.scalar(i).to_int64();
  return values;
}

std::int64_t Node::integer_at(std::size_t index) const {
  return only(integers_at(index), describe_input(index));
}

const Attribute& Node::attribute(std::string_view name) const {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) fail("its attribute {} is missing", name);
  return found->second;
}

std::int64_t Node::integer(std::string_view name) const {
  return only(attribute(name).integers, text("the integer {}", name));
}

std::int64_t Node::integer(std::string_view name, std::int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

double Node::number(std::string_view name, double otherwise) const {
  return has(name) ? only(attribute(name).numbers, text("the float {}", name)) : otherwise;
}

Integers Node::integers(std::string_view name, Integers otherwise) const {
  if (!has(name) || attribute(name).integers.empty()) return otherwise;
  return attribute(name).integers;
}

std::string Node::string(std::string_view name, std::string_view otherwise) const {
  if (!has(name)) return std::string(otherwise);
  return only(attribute(name).strings, text("the string {}", name));
}

DType Node::dtype(std::string_view name, DType otherwise) const {
  return flag(name) ? dtype_of_code(integer(name)) : otherwise;
}

int Node::axis(int rank, std::int64_t otherwise) const {
  return resolve_axis(integer("axis", otherwise), rank);
}

std::optional<Amounts> Node::amounts_from(std::string_view name, std::size_t index) const {
  if (has_input(index)) return amounts_at(index);
  if (!has(name)) return std::nullopt;
  Amounts amounts;
  for (const std::int64_t each : attribute(name).integers) amounts.push_back(amount_of(each));
  return amounts;
}

std::optional<Integers> Node::integers_from(std::string_view name, std::size_t index) const {
  if (has_input(index)) return integers_at(index);
  return has(name) ? std::optional(attribute(name).integers) : std::nullopt;
}

const GraphProto& Node::graph(std::string_view name) const {
  if (attribute(name).graph == nullptr) fail("expected a graph for {}", name);
  return *attribute(name).graph;
}

int resolve_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail("expected an axis from {} to {}, got {}", -rank, rank - 1, axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const Integers& axes, int rank) {
  std::vector<int> resolved;
  for (const std::int64_t given : axes) {
    const int axis = resolve_axis(given, rank);
    if (std::ranges::count(resolved, axis) != 0) fail("expected distinct axes, got {} twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

}  // namespace sinter::onnx
