#include "tests/random/roads.h"

#include <sstream>

#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "graph/found_sizes.h"
#include "graph/interpreter.h"
#include "graph/support/fail.h"
#include "passes/inline_composites.h"
#include "passes/named/attention.h"
#include "passes/raise.h"
#include "targets/target.h"
#include "tests/random/bounds.h"
#include "tests/random/program.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

/// For each call, its outputs.
using Results = std::vector<Tensors>;

ir::StoragePtr on_host(const Tensor& tensor) {
  return frontend::storage_of(tensor.to(Device::reference()));
}

Ranges elements_of(const Tensor& tensor) {
  return ranges_of(*on_host(tensor), tensor.dtype(), tensor.elements().value());
}

Results run(const Graph& graph, const Program& program) {
  Results results;
  for (const Program::Call& call : program.calls) {
    results.push_back(graph(call.arguments, call.dims));
    eval(results.back());
  }
  return results;
}

/// NaNs count as one value.
std::uint64_t digest_of(const Results& results) {
  std::uint64_t digest = 0;
  for (const Tensors& outputs : results) {
    for (const Tensor& output : outputs) {
      for (const Range& element : elements_of(output)) digest = mix(digest, element.identity);
    }
  }
  return digest;
}

FloatRules rules_of(Device device) {
  if (device.kind() == Device::Kind::cuda) return FloatRules::cuda;
  return device.kind() == Device::Kind::vulkan ? FloatRules::vulkan : FloatRules::strict;
}

/// The reference's results, and the range that each element of any right result lies in.
class Expectation {
 public:
  explicit Expectation(const Program& program) {
    const ir::Graph& graph = frontend::GraphAccess::get(program.graph);
    std::vector<ir::StoragePtr> values;
    std::vector<Ranges> inputs;
    for (const ir::Input& input : graph.inputs) {
      const ir::TensorType& type = graph[input.node].type;
      values.push_back(input.value ? targets::transfer(input.value, Device::reference()) : nullptr);
      inputs.push_back(input.value
                           ? ranges_of(*values.back(), type.dtype, type.shape.elements().value())
                           : Ranges());
    }
    for (const Program::Call& call : program.calls) {
      auto argument = call.arguments.begin();
      for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
        if (graph.inputs[i].kind != ir::InputKind::argument) continue;
        values[i] = on_host(*argument);
        inputs[i] = elements_of(*argument++);
      }
      ir::Bindings bindings;
      for (const Dim& symbol : program.graph.symbols())
        bindings.bind(symbol, call.dims.at(to_string(symbol)).value());
      add_call(graph, bindings, values, inputs);
    }
  }

  const Results& reference() const { return reference_; }

  void require(const Results& results) const {
    for (std::size_t call = 0; call < reference_.size(); ++call) {
      if (results.at(call).size() != reference_[call].size()) fail("it has other outputs");
      for (std::size_t output = 0; output < reference_[call].size(); ++output)
        require(results[call][output], call, output);
    }
  }

  Tightness tightness() const {
    Tightness counts;
    for (const std::vector<Ranges>& outputs : ranges_) {
      for (const Ranges& ranges : outputs) {
        for (const Range& range : ranges) {
          const Real size = std::max({1.0L, range.high, -range.low});
          const bool is_narrow = range.is_finite() && range.high - range.low <= size / 32;
          ++(range.is_single() ? counts.exact : is_narrow ? counts.bounded : counts.open);
          if (!range.has_numbers()) ++counts.nan;
        }
      }
    }
    return counts;
  }

 private:
  /// Attention that is written out may round as the named operation does.
  static void include_named_attention(const ir::Graph& graph, const std::vector<Ranges>& inputs,
                                      ir::Bindings bindings, std::vector<Ranges>& ranges) {
    const ir::Graph raised = passes::raise(passes::inline_calls(graph));
    const auto is_attention = [](const ir::Node& node) {
      return passes::Attention::of(node, node.operands).has_value();
    };
    if (std::ranges::none_of(raised.nodes, is_attention)) return;
    const std::vector<Ranges> named = bound(raised, inputs, bindings, rules_of(default_device()));
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      for (std::size_t k = 0; k < ranges[i].size(); ++k) ranges[i][k].include(named[i][k]);
    }
  }

  /// Leaves the next state in `values` and `inputs`.
  void add_call(const ir::Graph& graph, ir::Bindings bindings, std::vector<ir::StoragePtr>& values,
                std::vector<Ranges>& inputs) {
    const std::vector<ir::StoragePtr> results = ir::interpret(graph, values, bindings);
    std::vector<Ranges> ranges = bound(graph, inputs, bindings, rules_of(default_device()));
    include_named_attention(graph, inputs, bindings, ranges);
    reference_.emplace_back();
    ranges_.emplace_back();
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const std::optional<int> state = graph.outputs[i].replaces) {
        values[*state] = results[i];
        inputs[*state] = std::move(ranges[i]);
        continue;
      }
      const ir::TensorType& type = graph[graph.outputs[i].node].type;
      reference_.back().push_back(frontend::from_storage(
          {type.dtype, bindings.evaluate(type.shape)}, results[i], Device::reference()));
      ranges_.back().push_back(std::move(ranges[i]));
    }
  }

  void require(const Tensor& actual, std::size_t call, std::size_t output) const {
    const Tensor& expected = reference_[call][output];
    if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
      fail("output {} of call {} is {}{}, expected {}{}", output, call, actual.dtype(),
           actual.shape(), expected.dtype(), expected.shape());
    }
    const Ranges elements = elements_of(actual);
    const Ranges& ranges = ranges_[call][output];
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      if (ranges[i].contains(elements[i].may_be_nan ? NAN : elements[i].low)) continue;
      fail("element {} of output {} of call {} is {}, expected {} (the reference gives {})", i,
           output, call, elements[i], ranges[i], elements_of(expected)[i]);
    }
  }

  Results reference_;
  std::vector<std::vector<Ranges>> ranges_;
};

Results run_from_json(const Program& program, GraphStage stage) {
  const TemporaryFolder folder;
  save_graph(program.graph, folder / "program.json", {.stage = stage});
  return run(load_graph(folder / "program.json"), program);
}

Platform platform_of(Device device) {
  if (device.kind() == Device::Kind::cuda) return Platform::cuda();
  if (device.kind() == Device::Kind::vulkan) return Platform::vulkan();
  // A library for one instruction set compiles a third of the kernels.
  using schedulers::Architecture;
  const Architecture architecture = targets::describe(device).architecture;
  return Platform::native(architecture == Architecture::x86_64_avx512 ? Cpu::avx512
                          : architecture == Architecture::x86_64_avx2 ? Cpu::avx2
                                                                      : Cpu::baseline);
}

Results run_ahead_of_time(const Program& program) {
  std::map<std::string, Dim> bounded;
  for (const Dim& symbol : program.graph.symbols()) {
    const std::string name = to_string(symbol);
    bounded[name] = Dim(name, symbol.lower_bound(), program.calls[0].dims.at(name).value());
  }
  const ir::SizeLimits limits(frontend::GraphAccess::get(program.graph));
  for (const Dim& size : limits.unbounded())
    bounded[to_string(size)] = Dim(to_string(size), 0, program.greatest_found_size);
  const Graph graph = program.graph.with_dims(bounded);
  CProgram caller(platform_of(default_device()), {{"run", graph}});
  for (const Program::Call& call : program.calls) {
    std::vector<std::pair<std::string, int>> sizes;
    for (const Dim& symbol : graph.symbols())
      sizes.emplace_back(to_string(symbol), call.dims.at(to_string(symbol)).value());
    caller.call("run", sizes, call.arguments);
  }
  return caller.run();
}

/// With symbols, found sizes or state, it is the graph for each call's own extents.
Results run_lazily(const Program& program) {
  Results results;
  if (program.function) {
    for (const Program::Call& call : program.calls) {
      results.push_back(program.function(call.arguments));
      eval(results.back());
    }
  } else if (!program.graph.found_sizes().empty()) {
    program.graph.reset_state();
    for (const Program::Call& call : program.calls)
      results.push_back(program.graph.call_with({}, call.arguments, call.dims));
  } else if (program.graph.symbols().empty()) {
    program.graph.reset_state();
    results = run(program.graph, program);
  } else {
    for (const Program::Call& call : program.calls)
      results.push_back(program.graph.with_dims(call.dims)(call.arguments));
  }
  return results;
}

}  // namespace

Verdict check(const Recipe& recipe, const std::vector<Road>& roads) {
  Verdict verdict;
  Road road = Road::reference;
  try {
    const Program program = make_program(recipe, verdict.listing);
    const Expectation expectation(program);
    verdict.tightness = expectation.tightness();
    expectation.require(expectation.reference());

    road = Road::fused;
    const Results fused = run(program.graph, program);
    expectation.require(fused);
    verdict.digest = digest_of(fused);
    for (const Road next : roads) {
      road = next;
      if (road == Road::lazy) expectation.require(run_lazily(program));
      if (road == Road::aot) expectation.require(run_ahead_of_time(program));
      if (road != Road::json) continue;
      const GraphStage stage =
          Dice(recipe.data_seed).one_in(4) ? GraphStage::optimized : GraphStage::traced;
      const Results loaded = run_from_json(program, stage);
      expectation.require(loaded);
      if (stage == GraphStage::traced && digest_of(loaded) != verdict.digest)
        fail("the loaded graph gives other bits");
    }
  } catch (const std::exception& error) {
    verdict.failure = {road, error.what()};
  }
  return verdict;
}

std::vector<std::optional<Failure>> check_warm(const std::vector<Checked>& programs) {
  std::ostringstream request;
  for (const Checked& program : programs) request << program.recipe << program.digest << '\n';
  const TemporaryFolder folder;
  ir::write_file(folder / "programs", request.str(), ir::Durability::unflushed);
  const Outcome outcome =
      run_in(folder.path(),
             text("SINTER_DEVICE={} SINTER_CACHE_DIR='{}' '{}' {} <programs", default_device(),
                  std::filesystem::absolute(settings().cache_dir).string(),
                  std::filesystem::read_symlink("/proc/self/exe").string(), replay_option));
  std::istringstream lines(outcome.output);
  std::vector<std::optional<Failure>> failures(programs.size());
  for (std::optional<Failure>& failure : failures) {
    std::string line;
    if (!std::getline(lines, line))
      line = text("the process ended with {}: {}", outcome.status, outcome.errors);
    if (line != "same") failure = {Road::cache, line};
  }
  return failures;
}

void replay(std::istream& programs, std::ostream& verdicts) {
  for (Checked checked{}; programs >> checked.recipe >> checked.digest;) {
    const Stats before = stats();
    std::string listing;
    const Program program = make_program(checked.recipe, listing);
    const bool is_same = digest_of(run(program.graph, program)) == checked.digest;
    const bool is_warm = stats().plans_built == before.plans_built &&
                         stats().kernels_compiled == before.kernels_compiled;
    verdicts << (!is_same  ? "a warm start gives other bits"
                 : is_warm ? "same"
                           : "a warm start plans or compiles")
             << '\n'
             << std::flush;
  }
}

}  // namespace sinter::tests
