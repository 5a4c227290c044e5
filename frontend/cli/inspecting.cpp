#include <sinter/inspect.h>

#include <algorithm>
#include <cstdio>

#include "frontend/cli/commands.h"
#include "frontend/cli/inputs.h"
#include "frontend/cli/models.h"
#include "frontend/cli/progress.h"
#include "frontend/cli/terminal.h"
#include "graph/support/fail.h"

namespace sinter::cli {
namespace {

Graph load_to_look_at(const Options& options) {
  return load_models({options.model}, options)[0];
}

void list_tensors(const char* heading, const std::vector<TensorSpec>& specs) {
  if (!specs.empty()) std::puts(heading);
  for (const TensorSpec& spec : specs)
    std::puts(text("  {}: {}{}", for_terminal(spec.name), spec.dtype, spec.shape).c_str());
}

}  // namespace

void describe_model(const Options& options) {
  const Graph graph = load_to_look_at(options);
  list_tensors("inputs", graph.inputs());
  list_tensors("outputs", graph.outputs());
  list_tensors("state", graph.state());
  if (!graph.symbols().empty()) std::puts("dimensions");
  for (const Dim& symbol : graph.symbols())
    std::puts(text("  {}: {}", symbol, bounds_text(symbol)).c_str());
  const std::vector<Dim> unbounded = graph.unbounded_sizes();
  if (!graph.found_sizes().empty()) std::puts("sizes that a run finds");
  for (const Dim& size : graph.found_sizes()) {
    const std::string bounds = std::ranges::count(unbounded, size) != 0 ? "needs a bound to compile"
                               : size.upper_bound() == Dim::unbounded   ? "limited by other sizes"
                                                                        : bounds_text(size);
    std::puts(text("  {}: {}", size, bounds).c_str());
  }
}

void explain_model(const Options& options) {
  std::fputs(explain(load_to_look_at(options)).c_str(), stdout);
}

void view_model(const Options& options) {
  ViewOptions view{.title = std::filesystem::path(options.model).filename()};
  if (!options.profiles) return save_view(load_to_look_at(options), options.output, view);

  const auto [graph, call] = load_with_inputs(options, Purpose::timing);
  for (const auto& [name, value] : call.dims) view.dims[name] = value.value();
  view.profile_with = call.arguments;
  const Progress progress;
  save_view(graph, options.output, view);
}

}  // namespace sinter::cli
