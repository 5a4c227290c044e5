#include "frontend/onnx/import/inputs.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "frontend/onnx/import/node.h"
#include "frontend/transforms/substitute.h"
#include "graph/infer_type.h"

namespace sinter::onnx {
namespace {

bool is_named(const ValueInfo::Extent& extent) {
  return !extent.value && !extent.name.empty() && extent.name != "?";
}

/// Turns the axes that a file leaves free into dimensions.
class Symbols {
 public:
  Symbols(const GraphProto& graph, const std::map<std::string, Dim>& chosen, std::int64_t least)
      : chosen_(chosen), least_(least) {
    for (const ValueInfo& input : graph.inputs) {
      if (!input.shape) continue;
      for (const ValueInfo::Extent& extent : *input.shape) {
        if (is_named(extent) && !names_.contains(extent.name))
          names_[extent.name].symbol = unique(extent.name);
      }
    }
  }

  /// `value` is the extent that a given tensor has there.
  Dim resolve(const ValueInfo& input, std::size_t axis, std::optional<Dim> value) {
    const ValueInfo::Extent& extent = (*input.shape)[axis];
    if (extent.value) return *extent.value;
    const std::string place = text("{}_{}", input.name, axis);
    const std::string own = unique(place);
    Name unnamed{own};
    Name& name = is_named(extent) ? names_.at(extent.name) : unnamed;
    listed_.insert(name.symbol);
    const std::optional<Dim> for_name = choice_for(extent.name, name.symbol);
    const std::optional<Dim> for_axis = choice_for(place, own);
    const std::optional<Dim> choice = for_axis ? for_axis : for_name;
    if (value) {
      if (choice && (*value < choice->lower_bound() || *value > choice->upper_bound()))
        return *choice;
      if (!name.given) name.given = value;
      return *value;
    }
    if (name.given && !for_axis) return *name.given;
    if (choice) return *choice;
    const Dim symbol(std::exchange(name.is_taken, true) ? own : name.symbol, least_);
    free_axes.push_back({symbol, Dim(name.symbol, least_)});
    return symbol;
  }

  std::map<std::string, Dim> unused() const {
    std::map<std::string, Dim> rest = chosen_;
    for (const std::string& name : used_) rest.erase(name);
    return rest;
  }
  const std::set<std::string>& listed() const { return listed_; }

  std::vector<Inputs::FreeAxis> free_axes;

 private:
  struct Name {
    std::string symbol;
    std::optional<Dim> given = std::nullopt;  ///< By the first value that has it.
    bool is_taken = false;
  };

  std::optional<Dim> choice_for(const std::string& spelling, const std::string& symbol) {
    const auto found = chosen_.find(chosen_.contains(spelling) ? spelling : symbol);
    if (found == chosen_.end()) return std::nullopt;
    used_.insert(found->first);
    return found->second;
  }

  std::string unique(const std::string& name) {
    std::string symbol = identifier_for(name);
    while (!taken_.insert(symbol).second) symbol += '_';
    return symbol;
  }

  const std::map<std::string, Dim>& chosen_;
  std::int64_t least_;
  std::map<std::string, Name> names_;
  std::set<std::string> used_;
  std::set<std::string> listed_;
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
  if (!input.shape) return {spec.name, spec.dtype, value->shape()};
  const bool fixes = value != nullptr && value->shape().size() == input.shape->size();
  for (std::size_t axis = 0; axis < input.shape->size(); ++axis) {
    spec.shape.push_back(
        symbols.resolve(input, axis, fixes ? std::optional(value->shape()[axis]) : std::nullopt));
  }
  return spec;
}

using FreeAxes = std::vector<Inputs::FreeAxis>;

std::vector<TensorSpec> with_named_symbols(std::vector<TensorSpec> specs, const FreeAxes& axes) {
  for (TensorSpec& spec : specs) {
    for (int i = 0; i < spec.shape.rank(); ++i) {
      const auto axis = std::ranges::find(axes, spec.shape[i], &Inputs::FreeAxis::own);
      if (axis != axes.end()) spec.shape[i] = axis->named;
    }
  }
  return specs;
}

/// The axes in `extents` that must be as their names say for those to fit each other.
std::vector<std::size_t> axes_joined_by(const std::vector<Dim>& extents, const FreeAxes& axes) {
  frontend::Substitution named;
  std::vector<Dim> symbols;
  for (const Dim& extent : extents) ir::collect_symbols(extent, symbols);
  std::vector<std::size_t> involved;
  for (const Dim& symbol : symbols) {
    const auto axis = std::ranges::find(axes, symbol, &Inputs::FreeAxis::own);
    named.bind(symbol, axis != axes.end() ? axis->named : symbol);
    if (axis != axes.end()) involved.push_back(axis - axes.begin());
  }
  // Such an extent may be a 1 that is meant to broadcast.
  const bool hides_number = std::ranges::any_of(extents, [&](const Dim& extent) {
    return !extent.is_constant() && named.apply(extent).is_constant();
  });
  if (hides_number) return involved;
  if (extents.size() != 2 || named.apply(extents[0]) != named.apply(extents[1])) return {};
  // That a + b is c + d does not say which of four namesakes are equal.
  std::vector<std::size_t> pairs;
  std::ranges::copy_if(involved, std::back_inserter(pairs), [&](std::size_t i) {
    return std::ranges::count(involved, axes[i].named,
                              [&](std::size_t other) { return axes[other].named; }) == 2;
  });
  return pairs;
}

}  // namespace

bool has_default(const GraphProto& graph, const std::string& input) {
  return std::ranges::find(graph.initializers, input, &TensorProto::name) !=
         graph.initializers.end();
}

const Tensor* value_for(const OnnxOptions& options, const std::string& input) {
  if (options.values.contains(input)) return &options.values.at(input);
  return options.examples.contains(input) ? &options.examples.at(input) : nullptr;
}

Inputs::Inputs(const GraphProto& graph, const OnnxOptions& options, std::int64_t least)
    : specs_(graph.inputs.size()) {
  std::map<std::string, Tensor> given = options.values;
  given.insert(options.examples.begin(), options.examples.end());
  for (const auto& [name, value] : given) {
    if (std::ranges::count(graph.inputs, name, &ValueInfo::name) == 0) {
      fail("it has no input named \"{}\"", name);
    }
  }
  Symbols symbols(graph, options.dims, least);
  // Values go first, since they fix symbols that other inputs share.
  for (const bool has_value : {true, false}) {
    for (std::size_t i = 0; i < specs_.size(); ++i) {
      const ValueInfo& input = graph.inputs[i];
      if (given.contains(input.name) != has_value) continue;
      if (!has_value && has_default(graph, input.name)) continue;
      try {
        specs_[i] = spec_of(input, value_for(options, input.name), symbols);
      } catch (const Error& error) {
        fail("the input \"{}\": {}", input.name, error.what());
      }
    }
  }
  other_dims_ = symbols.unused();
  names_ = symbols.listed();
  axes_ = std::move(symbols.free_axes);
  std::erase_if(specs_, [](const TensorSpec& spec) { return spec.name.empty(); });
}

std::vector<TensorSpec> Inputs::as_named() const {
  return with_named_symbols(specs_, axes_);
}

std::vector<TensorSpec> Inputs::as_needed_by(const Conditions& conditions) const {
  std::vector<std::size_t> first(axes_.size());  // Of the axes that each was joined with.
  std::iota(first.begin(), first.end(), 0);
  for (const Condition& condition : conditions) {
    const std::vector<std::size_t> met = axes_joined_by(condition.extents, axes_);
    for (const std::size_t a : met) {
      for (const std::size_t b : met) {
        if (axes_[a].named != axes_[b].named) continue;
        const auto [kept, replaced] = std::minmax({first[a], first[b]});
        std::ranges::replace(first, replaced, kept);
      }
    }
  }
  FreeAxes joined = axes_;
  for (std::size_t i = 0; i < joined.size(); ++i) joined[i].named = axes_[first[i]].own;
  return with_named_symbols(specs_, joined);
}

}  // namespace sinter::onnx
