#include "frontend/onnx/import/inputs.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "frontend/onnx/import/node.h"
#include "graph/infer_type.h"

namespace sinter::onnx {
namespace {

/// Turns the names that a file gives to extents into dimensions.
class Symbols {
 public:
  explicit Symbols(const std::map<std::string, Dim>& chosen) : chosen_(chosen) {}

  /// `value` is the extent that a given tensor has there.
  Dim resolve(const ValueInfo& input, std::size_t axis, std::optional<Dim> value) {
    const ValueInfo::Extent& extent = (*input.shape)[axis];
    if (extent.value) return *extent.value;
    const bool is_named = !extent.name.empty() && extent.name != "?";
    const std::string name = is_named ? extent.name : text("{}_{}", input.name, axis);
    const std::string symbol = identifier_for(name);
    const auto chosen = chosen_.find(chosen_.contains(name) ? name : symbol);
    if (chosen != chosen_.end()) {
      used_.insert(chosen->first);
      const Dim& dim = chosen->second;
      if (!value || value->value() < dim.lower_bound() || value->value() > dim.upper_bound()) {
        return value ? dim : fixed_or(name, dim);
      }
    }
    if (!value) return fixed_or(name, Dim(symbol, 1));
    fixed_.emplace(name, *value);
    return *value;
  }

  void check_all_used() const {
    for (const auto& [name, dim] : chosen_) {
      if (used_.contains(name)) continue;
      std::string known;
      for (const auto& [given, symbol] : identifiers_)
        known += (known.empty() ? "" : ", ") + symbol;
      fail("it has no dimension named {}; it has {}", name, known.empty() ? "none" : known);
    }
  }

 private:
  Dim fixed_or(const std::string& name, const Dim& otherwise) const {
    return fixed_.contains(name) ? fixed_.at(name) : otherwise;
  }

  /// A file may use any text, such as "past + 1".
  std::string identifier_for(const std::string& name) {
    if (identifiers_.contains(name)) return identifiers_.at(name);
    std::string symbol = std::isdigit(static_cast<unsigned char>(name[0])) != 0 ? "_" : "";
    for (const char c : name) {
      const auto byte = static_cast<unsigned char>(c);
      if (byte < 128 && (std::isalnum(byte) != 0 || c == '_')) {
        symbol += c;
      } else if (!symbol.ends_with('_')) {
        symbol += '_';
      }
    }
    while (!taken_.insert(symbol).second) symbol += '_';
    return identifiers_[name] = symbol;
  }

  const std::map<std::string, Dim>& chosen_;
  std::set<std::string> used_;
  std::map<std::string, Dim> fixed_;
  std::map<std::string, std::string> identifiers_;
  std::set<std::string> taken_;
};

TensorSpec spec_of(const ValueInfo& input, const Tensor* value, Symbols& symbols) {
  if (!input.kind.empty() && input.kind != "tensor") {
    fail("expected a tensor, got a {}", input.kind);
  }
  if (value != nullptr && !value->is_defined()) fail("its value is an empty handle");
  if (!input.shape && value == nullptr) fail("the file does not give its rank; give it a value");
  if (input.shape && input.shape->size() > ir::max_rank)
    fail("it has {} axes; at most {} are supported", input.shape->size(), ir::max_rank);
  const bool takes_any = input.code == 0 && value != nullptr;
  TensorSpec spec{input.name, takes_any ? value->dtype() : dtype_of_code(input.code), {}};
  if (input.shape) {
    const bool fixes = value != nullptr && value->shape().size() == input.shape->size();
    for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
      spec.shape.push_back(
          symbols.resolve(input, axis, fixes ? std::optional(value->shape()[axis]) : std::nullopt));
    }
  } else {
    spec.shape = value->shape();
  }
  if (value != nullptr && (value->dtype() != spec.dtype || value->shape() != spec.shape)) {
    fail("expected {}{}, got {}{}", spec.dtype, spec.shape, value->dtype(), value->shape());
  }
  return spec;
}

}  // namespace

std::vector<TensorSpec> input_specs(const GraphProto& graph, const OnnxOptions& options) {
  for (const auto& [name, value] : options.values) {
    if (std::ranges::count(graph.inputs, name, &ValueInfo::name) == 0) {
      fail("it has no input named \"{}\"", name);
    }
  }
  std::set<std::string_view> defaults;
  for (const TensorProto& stored : graph.initializers) defaults.insert(stored.name);
  Symbols symbols(options.dims);
  std::vector<TensorSpec> specs(graph.inputs.size());
  // Values go first, since they fix symbols that other inputs share.
  for (const bool has_value : {true, false}) {
    for (std::size_t i = 0; i < specs.size(); ++i) {
      const ValueInfo& input = graph.inputs[i];
      if (options.values.contains(input.name) != has_value) continue;
      if (!has_value && defaults.contains(input.name)) continue;
      try {
        specs[i] = spec_of(input, has_value ? &options.values.at(input.name) : nullptr, symbols);
      } catch (const Error& error) {
        fail("the input \"{}\": {}", input.name, error.what());
      }
    }
  }
  symbols.check_all_used();
  std::erase_if(specs, [](const TensorSpec& spec) { return spec.name.empty(); });
  return specs;
}

}  // namespace sinter::onnx
