#pragma once

#include <vector>

#include "graph/graph.h"

namespace sinter::passes {

struct Fixed {
  bool is_fixed = false;            ///< The same at every call.
  std::int64_t largest_weight = 0;  ///< The bytes of the largest stored input behind it.
  bool has_codes = false;           ///< One of them is of integers of one byte.
};

inline bool is_stored(const ir::Input& input) {
  return input.kind == ir::InputKind::constant || input.kind == ir::InputKind::parameter;
}

/// One for each node.
std::vector<Fixed> find_fixed(const ir::Graph& graph);

}  // namespace sinter::passes
