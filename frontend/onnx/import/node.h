#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/onnx/format/model.h"
#include "frontend/onnx/import/amounts.h"
#include "frontend/onnx/import/conditions.h"
#include "frontend/onnx/import/folder.h"
#include "graph/support/fail.h"

namespace sinter::onnx {

using Integers = std::vector<std::int64_t>;
using Tensors = std::vector<Tensor>;

/// What a name in a graph stands for: a tensor, or a sequence whose length is known at import.
/// Neither is there for an omitted input.
struct Value {
  Value() = default;
  Value(Tensor held) : tensor(std::move(held)) {}
  static Value sequence(Tensors items) {
    Value value;
    value.items = std::move(items);
    return value;
  }
  /// Throws unless it is a tensor of a dtype that Sinter has.
  const Tensor& as_tensor() const;

  Tensor tensor;
  std::optional<Tensors> items;
  /// The element type of a stored tensor, if Sinter lacks it. `tensor` then holds integers of under
  /// 8 bits widened, and is empty for other types.
  std::int64_t foreign_type = 0;
};
using Values = std::vector<Value>;

Values values_of(const Tensors& tensors);
Tensors tensors_of(const Values& values);
/// Throws for a type that Sinter lacks.
DType dtype_of_code(std::int64_t code);
Value stored_value(const TensorProto& stored, const Folder& folder);

struct Operator;

/// One node, as its converter sees it. Whatever is missing or of the wrong kind throws.
class Node {
 public:
  using GraphCall = std::function<Values(const GraphProto&, const Values&)>;

  Node(const NodeProto& proto, const Attributes& attributes, Values inputs, std::int64_t opset,
       std::int64_t used_rows, Folder& folder, Conditions& conditions, GraphCall call)
      : proto_(proto),
        attributes_(attributes),
        inputs_(std::move(inputs)),
        opset_(opset),
        used_rows_(used_rows),
        folder_(folder),
        conditions_(conditions),
        call_(std::move(call)) {}

  std::int64_t opset() const { return opset_; }
  Folder& folder() const { return folder_; }
  Device device() const { return folder_.device(); }

  /// Has each call that gets to this node check `condition`.
  void assume(Condition condition) const;
  Conditions& conditions() const { return conditions_; }

  std::size_t output_count() const { return proto_.outputs.size(); }
  bool wants_output(std::size_t index) const {
    return index < output_count() && !proto_.outputs[index].empty();
  }
  /// The model reads no more of the first result than this many rows, so later ones may be left
  /// out.
  std::int64_t used_rows() const { return used_rows_; }

  // Inputs.
  const Values& values() const { return inputs_; }
  bool has_input(std::size_t index) const {
    return index < inputs_.size() && !proto_.inputs[index].empty();
  }
  const Value& value(std::size_t index) const;
  const Tensor& operator[](std::size_t index) const { return value(index).as_tensor(); }
  /// An empty handle if it is omitted.
  Tensor optional(std::size_t index) const { return has_input(index) ? (*this)[index] : Tensor(); }
  /// As `[]`, but takes integers of 2 and 4 bits too.
  const Tensor& widened(std::size_t index) const;
  const Tensors& sequence(std::size_t index) const;
  /// All inputs; there is at least one.
  Tensors tensors() const;

  // Inputs that give sizes or positions. A run may compute them.
  Amounts amounts_at(std::size_t index) const;
  Amount amount_at(std::size_t index) const;
  /// A run that computes one fails unless it is from 0 to `most`.
  std::vector<Dim> dims_at(std::size_t index, const Dim& most = Dim::unbounded) const;
  Dim dim_at(std::size_t index, const Dim& most = Dim::unbounded) const;
  /// The same for an integer of rank 0. Its symbol is named after this node, and `axis`.
  Dim size(const Tensor& value, const Dim& most = Dim::unbounded,
           std::optional<int> axis = std::nullopt) const;
  /// An input whose data decide a size: a constant, if the import was given all that it needs.
  Tensor deciding(std::size_t index) const;

  // Inputs that decide a rank, an axis or an attribute. They must be known at import.
  Integers integers_at(std::size_t index) const;
  std::int64_t integer_at(std::size_t index) const;

  // Attributes.
  const Attributes& attributes() const { return attributes_; }
  bool has(std::string_view name) const { return attributes_.contains(name); }
  const Attribute& attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t otherwise) const;
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double number(std::string_view name, double otherwise) const;
  Integers integers(std::string_view name, Integers otherwise = {}) const;
  std::string string(std::string_view name, std::string_view otherwise = "") const;
  DType dtype(std::string_view name, DType otherwise) const;
  /// The attribute "axis", counted from the start among `rank` axes.
  int axis(int rank, std::int64_t otherwise) const;
  /// What the attribute's string stands for. The first choice is the default.
  template <class T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const std::string given = string(name, choices.begin()->first);
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == given) return meaning;
    }
    fail("the {} \"{}\" is not supported", name, given);
  }

  /// A list that was an attribute in older opsets, and is an input in newer ones.
  std::optional<Amounts> amounts_from(std::string_view name, std::size_t index) const;
  std::optional<Integers> integers_from(std::string_view name, std::size_t index) const;

  const GraphProto& graph(std::string_view name) const;
  /// Records a subgraph, which sees the names around this node.
  Values call(const GraphProto& graph, const Values& arguments) const {
    return call_(graph, arguments);
  }

  /// Records what `other` would in this node's place, with those tensors and attributes.
  Values convert_as(const Operator& other, Values inputs, const Attributes& attributes,
                    std::int64_t opset) const;

 private:
  std::string describe_input(std::size_t index) const;

  const NodeProto& proto_;
  const Attributes& attributes_;
  Values inputs_;
  std::int64_t opset_;
  std::int64_t used_rows_;
  Folder& folder_;
  Conditions& conditions_;
  GraphCall call_;
};

/// Many exporters leave nodes unnamed, but an output always has a name.
const std::string& label_of(const NodeProto& node);
/// What a symbol can be called. A file may use any text, such as "past + 1".
std::string identifier_for(const std::string& name);

/// `axis` counted from the start, among `rank` axes.
int resolve_axis(std::int64_t axis, int rank);
/// The same for distinct axes, in the order given.
std::vector<int> resolve_axes(const Integers& axes, int rank);

}  // namespace sinter::onnx
