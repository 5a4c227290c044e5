#pragma once

#include <optional>
#include <span>
#include <vector>

#include "frontend/onnx/import/fraction.h"
#include "graph/graph.h"

namespace sinter::onnx {

/// The value of a tensor of constant shape, known at import: numbers, or expressions in symbols.
struct Known {
  ir::TensorType type;
  /// On the host. Null if an element is symbolic.
  ir::StoragePtr storage = nullptr;
  std::vector<Fraction> symbolic = {};

  std::size_t size() const { return type.shape.elements().value(); }
  /// These need `storage`.
  ir::Scalar scalar(std::size_t index) const;
  std::vector<double> numbers() const;
  /// Nothing if an element is not a whole number.
  std::optional<std::vector<Dim>> dims() const;
};

/// The first output of `graph`, whose nodes may depend on symbols. Nothing if a step cannot be
/// expressed in dimensions.
std::optional<Known> evaluate_symbolically(const ir::Graph& graph, std::span<const Known> inputs);

}  // namespace sinter::onnx
