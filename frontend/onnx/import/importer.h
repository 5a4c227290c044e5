#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "frontend/onnx/import/node.h"

namespace sinter::onnx {

/// Why nodes cannot be imported. Those of one operator and one cause share a line.
class Refusals {
 public:
  void add(const NodeProto& node, const std::string& cause);
  bool empty() const { return lines_.empty(); }
  /// One line for each, each after a line break.
  std::string to_text() const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<const NodeProto*>> lines_;
};

/// Records the nodes of a model as operations on tensors.
class Importer {
 public:
  using Bindings = std::unordered_map<std::string, Value>;

  /// Adds to `conditions` what it assumes.
  Importer(const Model& model, Folder& folder, Conditions& conditions)
      : model_(model), folder_(folder), conditions_(conditions) {}

  /// The outputs of the main graph. `bound` has its inputs, and may replace initializers. It goes
  /// on past a node that fails, and then throws one error for all of them.
  Tensors run(Bindings bound);

 private:
  /// One graph that is being recorded.
  struct Frame {
    Bindings values;
    const Frame* outer = nullptr;  ///< Where other names are looked up.
    std::int64_t opset = 0;
    const Attributes* call_attributes = nullptr;  ///< Inside a function.
    int depth = 0;

    const Value* find(const std::string& name) const;
  };

  void survey();
  /// The nodes of `graph`, with each function and subgraph written out once where it is used.
  std::int64_t unfolded_size(const GraphProto& graph, int depth);
  void bind_initializers(const GraphProto& graph, Frame& frame) const;
  void record_node(const NodeProto& node, Frame& frame);
  Values call_function(const Function& function, const Values& arguments, Attributes attributes,
                       const Frame& caller);
  Values call_graph(const GraphProto& graph, const Values& arguments, Frame frame);

  const Model& model_;
  Folder& folder_;
  Conditions& conditions_;
  Refusals refusals_;
  /// Those that the survey refused, which then need no second mention.
  std::set<const NodeProto*> unsupported_;
  std::map<const GraphProto*, std::int64_t> unfolded_sizes_;
  std::map<const NodeProto*, std::int64_t> used_rows_;
  /// Of the bodies that were recorded. Only this shows how often loops are unrolled.
  std::int64_t nodes_recorded_ = 0;
};

}  // namespace sinter::onnx
