#pragma once

#include <sinter/graph.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "frontend/cli/commands.h"

namespace sinter::cli {

/// What to call a graph with.
struct Call {
  std::vector<Tensor> arguments;
  /// The value of each of its symbols.
  std::map<std::string, Dim> dims;
  /// The arguments that came from files, by name.
  std::map<std::string, Tensor> given;
};

/// For timing, inputs that are not given are made up.
enum class Purpose : std::uint8_t { results, timing };

/// Loads the model and reads the files that `--input` names. Whatever does not fit the model is
/// answered with all that it takes. An ONNX model is specialized on the inputs' shapes.
std::pair<Graph, Call> load_with_inputs(const Options& options, Purpose purpose);

}  // namespace sinter::cli
