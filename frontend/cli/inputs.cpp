#include "frontend/cli/inputs.h"

#include <sinter/npy.h>
#include <sinter/onnx.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>
#include <sinter/trace.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "frontend/cli/commands.h"
#include "frontend/cli/models.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"

namespace sinter::cli {
namespace {

std::string type_text(DType dtype, const Shape& shape) {
  return to_string(dtype) + to_string(shape);
}

/// Throws `problem`, with all that `graph` takes.
[[noreturn]] void refuse_for(const Graph& graph, const std::string& problem) {
  std::string wanted = graph.inputs().empty() ? " no inputs" : ":";
  for (const TensorSpec& spec : graph.inputs()) {
    wanted += text("\n  {}: {}", spec.name, type_text(spec.dtype, spec.shape));
  }
  for (const Dim& symbol : graph.symbols())
    wanted += text("\n  with {} {}", symbol, bounds_text(symbol));
  fail("{}. The model takes{}", problem, wanted);
}

/// A graph that only takes such inputs.
Graph declaring(const std::vector<TensorSpec>& inputs) {
  return trace([](const std::vector<Tensor>& all) { return all; }, inputs);
}

/// Reads the files that `--input` names.
class InputFiles {
 public:
  /// `declared` gives a graph with the model's inputs, for a message.
  InputFiles(std::vector<OnnxInputName> inputs, std::function<Graph()> declared)
      : inputs_(std::move(inputs)), declared_(std::move(declared)) {}

  Arrays read_all(const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) read(argument);
    return given_;
  }

  /// The arrays of archives that no input has the name of.
  std::vector<std::string> left_over;

 private:
  [[noreturn]] void refuse(const std::string& problem) const { refuse_for(declared_(), problem); }

  void read(const std::string& argument) {
    // A name may have an equals sign in it, and so may a file's.
    for (const auto& [name, has_default] : inputs_) {
      if (argument.starts_with(name + "="))
        return give(name, read_one(name, argument.substr(name.size() + 1)));
    }
    std::error_code ignored;
    if (argument.find('=') != std::string::npos && !std::filesystem::exists(argument, ignored)) {
      refuse("there is no input named " + split_assignment(argument, "--input", "NAME=FILE").first);
    }
    if (is_archive(argument)) return read_archive(argument);
    if (std::ranges::count(inputs_, false, &OnnxInputName::has_default) != 1)
      refuse(text("say which input '{0}' is, as NAME={0}", argument));
    give(std::ranges::find(inputs_, false, &OnnxInputName::has_default)->name,
         load_array(argument, ""));
  }

  void give(const std::string& name, const Tensor& tensor) {
    if (!given_.emplace(name, tensor).second)
      throw UsageError(text("the input {} is given twice", name));
  }

  static Tensor read_one(const std::string& name, const std::string& path) {
    if (path.empty()) throw UsageError(text("--input: expected a file after {}=", name));
    return load_array(path, name);
  }

  void read_archive(const std::string& path) {
    const std::size_t before = given_.size();
    for (const auto& [name, array] : load_npz(path)) {
      if (std::ranges::count(inputs_, name, &OnnxInputName::name) != 0) {
        give(name, array);
      } else {
        left_over.push_back(name);
      }
    }
    if (given_.size() == before) refuse(text("no array in '{}' has the name of an input", path));
  }

  std::vector<OnnxInputName> inputs_;
  std::function<Graph()> declared_;
  Arrays given_;
};

/// Fits what was given to a graph's inputs.
class CallBuilder {
 public:
  CallBuilder(const Graph& graph, Arrays given)
      : graph_(graph),
        specs_(graph.inputs()),
        symbols_(graph.symbols()),
        given_(std::move(given)) {}

  Call finish(Purpose purpose) {
    for (const TensorSpec& spec : specs_) {
      if (const auto given = given_.find(spec.name); given != given_.end()) {
        fit(spec, given->second);
      } else if (purpose == Purpose::results) {
        refuse(text("the input {0} is missing; give it with --input {0}=FILE", spec.name));
      }
    }
    for (const Dim& symbol : symbols_) {
      if (call_.dims.contains(to_string(symbol))) continue;
      if (purpose == Purpose::results) {
        refuse(text("no input gives the dimension {0}; give it with --dim {0}=N", symbol));
      }
      call_.dims[to_string(symbol)] =
          std::clamp<std::int64_t>(1, symbol.lower_bound(), symbol.upper_bound());
    }
    // Only now are extents such as 2*n known. They need not suit a branch that is not taken.
    const Graph declared = declaring(specs_);
    std::map<std::string, Dim> extents;
    for (const Dim& symbol : declared.symbols())
      extents.insert(*call_.dims.find(to_string(symbol)));
    for (const TensorSpec& sized : declared.with_dims(extents).inputs()) {
      const auto given = given_.find(sized.name);
      if (given != given_.end() && given->second.shape() != sized.shape)
        misfit(sized, given->second);
      call_.arguments.push_back(given == given_.end() ? made_up(sized) : given->second);
    }
    eval(call_.arguments);
    call_.given = given_;
    return std::move(call_);
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const { refuse_for(graph_, problem); }

  [[noreturn]] void misfit(const TensorSpec& spec, const Tensor& given) const {
    refuse(text("the input {} is {}, not {}", spec.name, type_text(given.dtype(), given.shape()),
                type_text(spec.dtype, spec.shape)));
  }

  /// Binds the symbols that are extents of `spec`.
  void fit(const TensorSpec& spec, Tensor& given) {
    given = suited_to(spec, given);
    if (given.dtype() != spec.dtype || given.rank() != spec.shape.rank()) misfit(spec, given);
    for (int axis = 0; axis < given.rank(); ++axis) {
      const Dim& symbol = spec.shape[axis];
      if (std::find(symbols_.begin(), symbols_.end(), symbol) == symbols_.end()) continue;
      const std::int64_t extent = given.shape(axis).value();
      const Dim& bound = call_.dims.try_emplace(to_string(symbol), extent).first->second;
      if (bound == extent && extent >= symbol.lower_bound() && extent <= symbol.upper_bound())
        continue;
      refuse(text("the input {} is {}, but {} {}", spec.name,
                  type_text(given.dtype(), given.shape()), symbol,
                  bound == extent ? text("cannot be {}", extent) : text("is {} elsewhere", bound)));
    }
  }

  /// Integers are often indices, so they stay small.
  static Tensor made_up(const TensorSpec& spec) {
    const Tensor noise = random::normal(spec.shape);
    return astype(is_floating(spec.dtype) || is_complex(spec.dtype) ? noise : noise > 0,
                  spec.dtype);
  }

  const Graph& graph_;
  std::vector<TensorSpec> specs_;
  std::vector<Dim> symbols_;
  Arrays given_;
  Call call_;
};

std::pair<Graph, Call> load_graph_file(const Options& options, Purpose purpose) {
  Graph graph = load_models({options.model}, options, std::nullopt)[0];
  std::vector<OnnxInputName> names;
  for (const TensorSpec& spec : graph.inputs()) names.push_back({spec.name});
  InputFiles files(names, [&] { return graph; });
  const Arrays given = files.read_all(options.inputs);
  if (!files.left_over.empty()) {
    // One of them may be meant for an input whose value or default was exported.
    const auto file = nlohmann::json::parse(ir::read_file(options.model));
    for (const auto& input : file.at("inputs")) {
      const std::string name = input.value("name", "");
      if (std::ranges::count(files.left_over, name) != 0 && input.value("kind", "") != "argument")
        refuse_for(graph, text("{} is given, but the graph stores its own", name));
    }
  }
  return {graph, CallBuilder(graph, given).finish(purpose)};
}

std::pair<Graph, Call> load_onnx_file(const Options& options, Purpose purpose) {
  const OnnxModel file(options.model);
  OnnxOptions import{.dims = parse_dims(options.dims), .values = load_values(options.values)};
  // The import may need the inputs, so they are read against a graph that only declares them.
  const auto declare = [&] {
    std::vector<TensorSpec> specs = file.inputs(import);
    std::erase_if(specs, [&](const TensorSpec& spec) { return import.values.contains(spec.name); });
    return declaring(specs);
  };
  std::vector<OnnxInputName> names = file.input_names();
  std::erase_if(names, [&](const auto& input) { return import.values.contains(input.name); });
  import.examples = InputFiles(names, declare).read_all(options.inputs);
  import.values = values_for(file.inputs(import), import.values);
  const Graph declared = declare();
  Call call = CallBuilder(declared, import.examples).finish(purpose);
  import.examples = call.given;
  for (const auto& [name, value] : std::exchange(call.dims, {})) import.dims[name] = value;
  const Graph graph = built_in(file.load(import), import.values);
  const std::vector<TensorSpec> specs = declared.inputs();
  const std::vector<Tensor> all = std::exchange(call.arguments, {});
  for (const TensorSpec& spec : graph.inputs()) {
    call.arguments.push_back(
        all[std::ranges::find(specs, spec.name, &TensorSpec::name) - specs.begin()]);
  }
  return {graph, call};
}

}  // namespace

std::pair<Graph, Call> load_with_inputs(const Options& options, Purpose purpose) {
  std::ignore = parse_dims(options.dims);  // Wrong usage comes before any other error.
  set_default_device(default_device());    // Throws if it is absent.
  return is_onnx(options.model) ? load_onnx_file(options, purpose)
                                : load_graph_file(options, purpose);
}

}  // namespace sinter::cli
