#include "frontend/onnx/import/used_rows.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "frontend/onnx/import/known.h"

namespace sinter::onnx {
namespace {

constexpr std::int64_t all_rows = Dim::unbounded;

/// Goes through one graph from its outputs back.
class RowCounter {
 public:
  RowCounter(const Model& model, const GraphProto& graph) : model_(model), graph_(graph) {
    for (const TensorProto& stored : graph.initializers) constants_[stored.name] = &stored;
    for (const ValueInfo& input : graph.inputs) constants_.erase(input.name);
    for (const NodeProto& node : graph.nodes) {
      const auto value = node.attributes.find("value");
      if (is(node, "Constant") && value != node.attributes.end() && value->second.tensor)
        constants_[node.outputs.at(0)] = &*value->second.tensor;
    }
  }

  /// Outputs beyond `of_outputs` are used whole.
  void count(const std::vector<std::int64_t>& of_outputs,
             std::map<const NodeProto*, std::int64_t>& found) {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i)
      use(graph_.outputs[i].name, i < of_outputs.size() ? of_outputs[i] : all_rows);
    for (const NodeProto& node : std::views::reverse(graph_.nodes)) {
      std::vector<std::int64_t> rows;
      rows.reserve(node.outputs.size());
      for (const std::string& name : node.outputs) rows.push_back(rows_[name]);
      if (rows.at(0) != all_rows) found[&node] = rows[0];
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        use(node.inputs[i], i == 0 ? rows_read(node, rows[0]) : all_rows);
      if (!is(node, "If")) rows.clear();
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph == nullptr) continue;
        RowCounter(model_, *attribute.graph).count(rows, found);
        for (const std::string& captured : attribute.graph->captures) use(captured, all_rows);
      }
    }
  }

 private:
  bool is(const NodeProto& node, std::string_view type) const {
    return node.op_type == type && node.domain.empty() && model_.function_for(node) == nullptr;
  }

  void use(const std::string& name, std::int64_t rows) {
    rows_[name] = std::max(rows_[name], rows);
  }

  /// The one integer that an attribute or else an input holds; -1 if it is no such constant.
  std::int64_t integer(const NodeProto& node, const char* name, std::size_t index,
                       std::int64_t otherwise) const {
    if (const auto given = node.attributes.find(name); given != node.attributes.end())
      return given->second.integers.size() == 1 ? given->second.integers[0] : -1;
    if (index >= node.inputs.size() || node.inputs[index].empty()) return otherwise;
    const auto stored = constants_.find(node.inputs[index]);
    if (stored == constants_.end() || stored->second->storage == nullptr) return -1;
    const Known value{stored->second->type, stored->second->storage};
    return value.size() == 1 && is_integer(value.type.dtype) ? value.scalar(0).to_int64() : -1;
  }

  /// Of its first input, to give that many.
  std::int64_t rows_read(const NodeProto& node, std::int64_t given) const {
    if (is(node, "Identity") || is(node, "Cast") ||
        (is(node, "Gather") && integer(node, "axis", 2, 0) > 0) ||
        (is(node, "Squeeze") && integer(node, "axes", 1, 0) > 0))
      return given;
    if (!is(node, "Slice")) return all_rows;
    const std::int64_t axis = integer(node, "axes", 3, 0);
    const std::int64_t end = integer(node, "ends", 2, -1);
    const bool is_from_the_front =
        integer(node, "starts", 1, -1) >= 0 && end >= 0 && integer(node, "steps", 4, 1) > 0;
    return axis > 0 ? given : axis == 0 && is_from_the_front ? end : all_rows;
  }

  const Model& model_;
  const GraphProto& graph_;
  std::unordered_map<std::string, const TensorProto*> constants_;
  std::unordered_map<std::string, std::int64_t> rows_;
};

}  // namespace

std::map<const NodeProto*, std::int64_t> used_rows(const Model& model) {
  std::map<const NodeProto*, std::int64_t> found;
  RowCounter(model, model.graph).count({}, found);
  return found;
}

}  // namespace sinter::onnx
