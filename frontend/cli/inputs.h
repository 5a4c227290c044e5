#pragma once

#include <sinter/graph.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sinter::cli {

/// What to call a graph with.
struct Call {
  std::vector<Tensor> arguments;
  /// The value of each of its symbols.
  std::map<std::string, Dim> dims;
};

enum class Missing : std::uint8_t { refused, made_up };

/// Reads the files that `--input` names. Whatever does not fit the graph is answered with all that
/// the graph takes.
Call read_inputs(const Graph& graph, const std::vector<std::string>& arguments, Missing missing);

}  // namespace sinter::cli
