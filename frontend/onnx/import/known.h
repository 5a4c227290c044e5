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
  /// Whether it has elements, and all are the same.
  bool is_uniform() const;
  /// Nothing if an element is not a whole number.
  std::optional<std::vector<Dim>> dims() const;
};

/// Whether each element of the result is one of an operand.
bool only_moves(const ir::Node& node);
bool holds_indices(const ir::Node& node, std::size_t operand);
/// For such a node, where each element comes from, counting through all operands but the indices.
/// Only those need a value.
std::vector<std::size_t> sources_of(const ir::Node& node, std::vector<Known> operands);

/// The first output of `graph`, whose nodes may depend on symbols. Nothing if a step cannot be
/// expressed in dimensions.
std::optional<Known> evaluate_symbolically(const ir::Graph& graph, std::span<const Known> inputs);

}  // namespace sinter::onnx
