#include <sinter/detail/halide_program.h>

#include <cctype>
#include <cstring>
#include <set>

#include "frontend/core/graph_access.h"
#include "graph/found_sizes.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "passes/complex/pairs.h"
#include "passes/inline_composites.h"
#include "passes/simplify.h"
#include "passes/stages/translate.h"
#include "targets/cache/code_generator.h"
#include "targets/target.h"

namespace sinter::detail {
namespace {

/// Gives identifiers that differ from each other.
class HalideNames {
 public:
  std::string claim(std::string name) {
    for (char& letter : name) {
      if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '_';
    }
    if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0)
      name = "tensor" + name;
    std::string unique = name;
    for (int count = 2; !taken_.insert(unique).second; ++count) unique = text("{}_{}", name, count);
    return unique;
  }

 private:
  std::set<std::string> taken_;
};

}  // namespace

struct HalideProgram::Data {
  passes::stages::Program program;
  std::vector<ir::Input> inputs;
};

HalideProgram::HalideProgram(const Graph& graph) {
  using namespace passes::stages;
  const ir::Graph& traced = frontend::GraphAccess::get(graph);
  for (const ir::Input& input : traced.inputs) {
    if (input.kind == ir::InputKind::state)
      fail("to_halide: {} is state, which a pipeline cannot keep: make it an argument", input.name);
  }
  const auto refuse_complex = [&](const auto& port) {
    if (is_complex(traced[port.node].type.dtype))
      fail("to_halide: {} is complex, which no Func is: take view_as_real of it", port.name);
  };
  std::ranges::for_each(traced.inputs, refuse_complex);
  std::ranges::for_each(traced.outputs, refuse_complex);
  for (const ir::Node& node : traced.nodes) {
    if (ir::prints(node.op, node.attributes))
      fail("to_halide: a pipeline has no log for debug_print: remove it, or return the value");
    for (const Dim& size : ir::sizes_defined_by(node.op, node.attributes))
      fail("to_halide: {}: values decide {}, but a pipeline's sizes are its arguments",
           ir::describe(node), size);
  }
  auto translated = translate(passes::simplify(passes::complex_to_pairs(
                                  passes::inline_composites(passes::inline_calls(traced)))),
                              Use::pipeline);
  if (const auto* refusal = std::get_if<passes::Refusal>(&translated))
    fail("to_halide: {}", refusal->reason);
  Terms& terms = std::get<Translation>(translated).terms;
  Program& program = terms.program;

  HalideNames names;
  for (const Dim& symbol : ir::symbols_of(traced)) {
    terms.size(symbol);
    names.claim(to_string(symbol));
  }
  const auto report = [&](const std::vector<TermId>& extents) {
    program.reported.insert(program.reported.end(), extents.begin(), extents.end());
  };
  for (const ir::Input& input : traced.inputs) {
    const ir::TensorType& type = traced[input.node].type;
    report(program.sources[sources.size()].extents);
    sources.push_back({{names.claim(input.name), type.dtype, type.shape}, input.value != nullptr});
  }
  // The outputs have the first choice of names.
  outputs = program.outputs;
  for (std::size_t i = 0; i < program.stages.size(); ++i) {
    Stage& stage = program.stages[(i + program.stages.size() - outputs) % program.stages.size()];
    stage.name = names.claim(stage.name);
  }
  for (const Stage& stage : program.stages) {
    report(stage.extents);
    stages.push_back(stage.name);
  }
  for (const ir::Requirement& requirement : ir::requirements_of(traced)) {
    report({terms.size(requirement.slack)});
    conditions.push_back(
        text("{}: {}", ir::describe(traced[requirement.node]), requirement.expectation));
  }
  symbols = terms.arguments;
  data_ = std::make_shared<const Data>(Data{std::move(program), traced.inputs});
}

void HalideProgram::copy_stored(std::size_t source, void* destination) const {
  const TensorSpec& spec = sources[source].spec;
  const std::size_t bytes = spec.shape.elements().value() * size_of(spec.dtype);
  const ir::StoragePtr on_host = targets::transfer(data_->inputs[source].value, Device::cpu());
  if (bytes > 0) std::memcpy(destination, on_host->peek().get(), bytes);
}

void HalideProgram::define(const void* source_funcs, const void* symbol_exprs, void* stage_funcs,
                           void* exprs) const {
  const schedulers::FuncsRequest request{&data_->program, source_funcs, symbol_exprs, stage_funcs,
                                         exprs};
  targets::run_on_large_stacks(1,
                               [&](std::size_t) { targets::code_generator().generate(&request); });
}

}  // namespace sinter::detail
