#include "frontend/cli/models.h"

#include <sinter/graph_file.h>
#include <sinter/npy.h>
#include <sinter/onnx.h>
#include <sinter/ops.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "graph/support/fail.h"

namespace sinter::cli {
namespace {

constexpr const char* dim_form = "NAME=N or NAME=LOW..HIGH";

Dim parse_dim(const std::string& name, std::string_view value) {
  const auto number = [&](std::string_view digits) {
    std::int64_t result = -1;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), result);
    if (parsed.ec != std::errc() || parsed.ptr != digits.end() || result < 0) {
      throw UsageError(text("--dim: expected {}, got {}={}", dim_form, name, value));
    }
    return result;
  };
  const std::size_t dots = value.find("..");
  if (dots == std::string_view::npos) return number(value);
  try {
    return Dim(name, number(value.substr(0, dots)), number(value.substr(dots + 2)));
  } catch (const Error& error) {
    throw UsageError(text("--dim {}={}: {}", name, value, error.what()));
  }
}

/// What some model has had.
struct Names {
  std::set<std::string> dims;
  std::set<std::string> inputs;
};

std::string listed(const std::set<std::string>& names, const char* none) {
  std::string all;
  for (const std::string& each : names) all += (all.empty() ? "" : ", ") + each;
  return all.empty() ? none : all;
}

/// `dims` and `values` may be meant for other models too.
Graph import_onnx(const std::filesystem::path& path, const std::map<std::string, Dim>& dims,
                  const Arrays& values, std::optional<Device> device, Names& known) {
  OnnxOptions options{.device = device};
  const OnnxModel model(path);
  for (const auto& [name, has_default] : model.input_names()) {
    known.inputs.insert(name);
    if (values.contains(name)) options.values.emplace(name, values.at(name));
  }
  const std::vector<TensorSpec> inputs = model.inputs(options);
  options.values = values_for(inputs, values);
  // Fixing a dimension first lets nodes through that cannot take a symbol.
  for (const TensorSpec& input : inputs) {
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (input.shape[axis].is_constant()) continue;
      known.dims.insert(to_string(input.shape[axis]));
      for (const std::string& name :
           {to_string(input.shape[axis]), text("{}_{}", input.name, axis)}) {
        if (!dims.contains(name)) continue;
        known.dims.insert(name);
        options.dims.emplace(name, dims.at(name));
      }
    }
  }
  return model.load(options);
}

Graph with_own_dims(const Graph& graph, const std::string& path,
                    const std::map<std::string, Dim>& dims, Names& known) {
  std::map<std::string, Dim> own;
  for (const Dim& symbol : graph.symbols()) {
    known.dims.insert(to_string(symbol));
    const auto given = dims.find(to_string(symbol));
    if (given == dims.end()) continue;
    const Dim& value = given->second;
    if (value.lower_bound() < symbol.lower_bound() || value.upper_bound() > symbol.upper_bound()) {
      fail("--dim {0}: '{1}' was traced for {0} from {2}{3}", symbol, path, symbol.lower_bound(),
           symbol.upper_bound() == Dim::unbounded ? " up" : text(" to {}", symbol.upper_bound()));
    }
    own.insert(*given);
  }
  for (const Dim& size : graph.found_sizes()) {
    known.dims.insert(to_string(size));
    if (const auto given = dims.find(to_string(size)); given != dims.end()) own.insert(*given);
  }
  return own.empty() ? graph : graph.with_dims(own);
}

}  // namespace

bool is_onnx(const std::filesystem::path& path) {
  return path.extension() == ".onnx" || path.extension() == ".ONNX";
}

std::pair<std::string, std::string> split_assignment(const std::string& argument,
                                                     const char* option, const char* form) {
  const std::size_t sign = argument.find('=');
  if (sign == 0 || sign == std::string::npos || sign + 1 == argument.size()) {
    throw UsageError(text("{}: expected {}, got {}", option, form, argument));
  }
  return {argument.substr(0, sign), argument.substr(sign + 1)};
}

std::map<std::string, Dim> parse_dims(const std::vector<std::string>& arguments) {
  std::map<std::string, Dim> dims;
  for (const std::string& argument : arguments) {
    const auto [name, value] = split_assignment(argument, "--dim", dim_form);
    if (!dims.emplace(name, parse_dim(name, value)).second) {
      throw UsageError(text("--dim: {} is given twice", name));
    }
  }
  return dims;
}

bool is_archive(const std::filesystem::path& path) {
  return path.extension() == ".npz" || path.extension() == ".NPZ";
}

Tensor load_array(const std::filesystem::path& path, const std::string& name) {
  if (!is_archive(path)) return path.extension() == ".pb" ? load_onnx_tensor(path) : load_npy(path);
  const Arrays arrays = load_npz(path);
  if (arrays.size() == 1) return arrays.begin()->second;
  if (!arrays.contains(name))
    fail("'{}' has {} arrays, and none is named {}", path.string(), arrays.size(), name);
  return arrays.at(name);
}

Arrays load_values(const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> paths;
  for (const std::string& argument : arguments) {
    const auto [entry, is_new] = paths.insert(split_assignment(argument, "--value", "NAME=FILE"));
    if (!is_new) throw UsageError(text("--value: {} is given twice", entry->first));
  }
  Arrays values;
  for (const auto& [name, path] : paths) values.emplace(name, load_array(path, name));
  return values;
}

Tensor suited_to(const TensorSpec& spec, const Tensor& given) {
  return spec.dtype == bf16 && given.dtype() == f32 ? astype(given, bf16) : given;
}

Arrays values_for(const std::vector<TensorSpec>& inputs, const Arrays& values) {
  Arrays own;
  for (const TensorSpec& spec : inputs) {
    if (values.contains(spec.name)) own.emplace(spec.name, suited_to(spec, values.at(spec.name)));
  }
  return own;
}

Graph built_in(const Graph& graph, const Arrays& values) {
  const Arrays own = values_for(graph.inputs(), values);
  return own.empty() ? graph : graph.with_values(own);
}

std::string bounds_text(const Dim& symbol) {
  if (symbol.upper_bound() == Dim::unbounded) return text("at least {}", symbol.lower_bound());
  return text("from {} to {}", symbol.lower_bound(), symbol.upper_bound());
}

std::vector<Graph> load_models(const std::vector<std::string>& paths, const Options& options,
                               std::optional<Device> device) {
  const std::map<std::string, Dim> dims = parse_dims(options.dims);
  const Arrays values = load_values(options.values);
  std::vector<Graph> graphs;
  Names known;
  for (const std::string& path : paths) {
    const Graph graph = is_onnx(path) ? import_onnx(path, dims, values, device, known)
                                      : load_graph(path, {device, options.allows_kernels});
    for (const TensorSpec& input : graph.inputs()) known.inputs.insert(input.name);
    graphs.push_back(built_in(with_own_dims(graph, path, dims, known), values));
  }
  for (const auto& [name, value] : dims) {
    if (known.dims.contains(name)) continue;
    fail("--dim {}: the model has no such dimension; it has {}", name,
         listed(known.dims, "none that is symbolic"));
  }
  for (const auto& [name, value] : values) {
    if (known.inputs.contains(name)) continue;
    fail("--value {}: the model has no such input; it has {}", name, listed(known.inputs, "none"));
  }
  return graphs;
}

}  // namespace sinter::cli
