#pragma once

#include <utility>
#include <vector>

#include "graph/graph.h"

namespace sinter::frontend {

/// The values of a graph's symbols in one call. Unlike Bindings, they may be symbolic themselves.
class Substitution {
 public:
  /// Throws if `value` may be outside the symbol's bounds, or differs from a value bound before.
  void bind(const Dim& symbol, const Dim& value);

  /// These throw if a symbol has no value, unless it is a found one.
  Dim apply(const Dim& dim) const;
  Shape apply(const Shape& shape) const;
  ir::Attributes apply(ir::Attributes attributes) const;
  ir::Graph apply(const ir::Graph& graph) const;

  /// The symbols whose values are constant.
  const ir::Bindings& bindings() const { return bindings_; }

 private:
  std::vector<std::pair<Dim, Dim>> values_;
  ir::Bindings bindings_;
};

}  // namespace sinter::frontend
