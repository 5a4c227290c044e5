#include <sinter/inspect.h>
#include <sinter/onnx.h>
#include <cstdio>

#include "frontend/cli/commands.h"
#include "frontend/cli/models.h"
#include "frontend/cli/progress.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"

namespace sinter::cli {

void export_model(const Options& options) {
  if (is_onnx(options.output) && options.stage != GraphStage::traced)
    throw UsageError("--stage: an ONNX file holds only the stage traced");
  const Graph graph = load_models({options.model}, options)[0];
  if (is_onnx(options.output)) return save_onnx(graph, options.output);
  if (options.output.ends_with(".dot") || options.output.ends_with(".gv")) {
    return ir::write_file(options.output, to_dot(graph, {.stage = options.stage}));
  }
  save_graph(graph, options.output, {.stage = options.stage});
}

void compile_model(const Options& options) {
  std::vector<std::string> names;
  std::vector<std::string> paths;
  if (!options.model.empty()) {
    names.emplace_back("run");
    paths.push_back(options.model);
  }
  for (const std::string& entry : options.entries) {
    std::tie(names.emplace_back(), paths.emplace_back()) =
        split_assignment(entry, "--entry", "FUNCTION=MODEL");
  }
  if (paths.empty()) throw UsageError("MODEL or --entry is required");

  std::vector<EntryPoint> entry_points;
  for (const Graph& graph : load_models(paths, options)) {
    entry_points.push_back({names[entry_points.size()], graph});
  }
  const LibraryFiles files = [&] {
    const Progress progress;
    return write_library(entry_points, options.output, options.name, options.library);
  }();
  std::puts(text("wrote {}{} and {}: {} bytes of weights, {} of arena, {} of state",
                 files.header.string(), files.weights ? ", " + files.weights->string() : "",
                 files.archive.string(), files.weights_bytes, files.arena_bytes, files.state_bytes)
                .c_str());
}

}  // namespace sinter::cli
