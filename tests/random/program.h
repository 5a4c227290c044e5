#pragma once

#include <sinter/graph.h>

#include <map>
#include <string>
#include <vector>

#include "tests/random/recipe.h"

namespace sinter::tests {

/// A recipe, traced on the default device, with data to call it on.
struct Program {
  struct Call {
    std::map<std::string, Dim> dims;
    std::vector<Tensor> arguments;
  };

  Graph graph;
  std::vector<Call> calls;
  /// What was traced, for a program without symbols, found sizes or state.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> function;
  std::int64_t greatest_found_size = 0;
};

/// `listing` receives the program as C++, as far as it could be recorded.
Program make_program(const Recipe& recipe, std::string& listing);

}  // namespace sinter::tests
