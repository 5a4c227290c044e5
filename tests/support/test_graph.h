#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "graph/graph.h"

/// Building and running graphs by hand, for the tests of the layers below the frontend.
namespace sinter::tests {

using Numbers = std::vector<double>;

/// A graph, and values for its inputs.
struct TestGraph {
  ir::Graph graph;
  std::vector<ir::StoragePtr> values;
  ir::Bindings bindings;

  ir::NodeId input(const ir::TensorType& type, const Numbers& numbers);
  /// Distinct values from `low` to `high`, the same in every run.
  ir::NodeId random(const ir::TensorType& type, double low = -2, double high = 2);
  ir::NodeId full(const ir::TensorType& type, double number);
  ir::NodeId add(ir::Op op, std::vector<ir::NodeId> operands, ir::Attributes attributes = {}) {
    return graph.add(op, std::move(operands), std::move(attributes));
  }
  ir::NodeId reshape(ir::NodeId node, const Shape& shape);
  ir::NodeId broadcast(ir::NodeId node, const Shape& shape);
  ir::NodeId permute(ir::NodeId node, std::vector<int> axes);
  ir::NodeId reduce(ir::Reduction kind, ir::NodeId node, std::vector<int> axes);
  void output(ir::NodeId node);

  /// The values of `node`, by the reference interpreter.
  Numbers evaluate(ir::NodeId node) const;
  /// The bytes of each output of `other`, which has the same inputs.
  std::vector<std::string> output_bytes(const ir::Graph& other) const;

  std::mt19937 generator{1};  // NOLINT(bugprone-random-generator-seed): tests must repeat.
};

ir::StoragePtr store(DType dtype, const Numbers& numbers);
Numbers numbers_of(const ir::Storage& storage, DType dtype);
int count_ops(const ir::Graph& graph, ir::Op op);
/// The message of the Error that `action` throws.
std::string error_of(const std::function<void()>& action);

struct GraphCase {
  std::string name;
  TestGraph test;
};

/// Small graphs with one output that between them use every op, away from ties and kinks.
std::vector<GraphCase> graph_cases(DType floating);

}  // namespace sinter::tests
