#pragma once

#include <sinter/tensor.h>

#include <set>
#include <string>
#include <unordered_map>

#include "frontend/onnx/import/known.h"

namespace sinter::onnx {

/// Of a constant shape, and with no more elements than a list of extents, axes or paddings has.
bool is_small(const Shape& shape);

/// Works out, while a model is being recorded, the values that decide its shapes and attributes. It
/// evaluates the primitives that were recorded, so no operator needs a rule of its own for this.
class Folder {
 public:
  explicit Folder(Device device) : device_(device) {}

  Device device() const { return device_; }

  /// An input or a parameter: a tensor that may change after the import, unless it gets *pinned*
  /// to its value.
  struct Variable {
    std::string name;
    Tensor handle;
    Tensor value;  ///< Empty for an input that was given none.
    bool is_example = false;
  };
  void declare(Variable variable);

  /// The value of `tensor`, if it follows from constants and shapes alone.
  std::optional<Known> find(const Tensor& tensor);
  /// The same for a tensor that decides a size. It may pin variables, but no examples.
  std::optional<Known> settle(const Tensor& tensor);
  /// Whether `settle` has a value for all that `tensor` is computed from.
  bool has_values_for(const Tensor& tensor) const;
  /// The value of `tensor`, for which examples are pinned too. Throws if that is not enough, and
  /// then calls the tensor `what`.
  Known require(const Tensor& tensor, const std::string& what);
  bool is_pinned(const std::string& name) const { return pinned_.contains(name); }

  /// Equal elements become a literal, which passes can see.
  Tensor constant(const Known& value) const;
  /// An i64 tensor of the given shape.
  Tensor from_dims(const std::vector<Dim>& dims, const Shape& shape) const;
  /// The value of `tensor` in place of its computation, if it is small and `find` knows it.
  Tensor simplified(const Tensor& tensor);

  /// The branch to take, and to check at each call, where sizes choose between two that differ in
  /// rank. Without it such an `If` is refused.
  std::optional<bool> assumed_branch;

 private:
  struct Computation {
    ir::Graph graph;
    std::vector<Tensor> leaves;
  };

  static Computation computation_of(const Tensor& tensor);
  std::optional<Known> evaluate(const Computation& computation) const;
  /// Each leaf must be evaluated, or a variable that has a value.
  std::optional<Known> evaluate_and_pin(Computation computation, const std::string& what);
  bool has_values_for(const Computation& computation) const;
  const Variable* variable_for(const Tensor& leaf) const;

  Device device_;
  std::unordered_map<const frontend::LazyNode*, Variable> variables_;
  std::set<std::string> pinned_;
};

}  // namespace sinter::onnx
