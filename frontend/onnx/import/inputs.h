#pragma once

#include <sinter/onnx.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontend/onnx/format/model.h"
#include "frontend/onnx/import/conditions.h"

namespace sinter::onnx {

bool has_default(const GraphProto& graph, const std::string& input);
/// From `values` or `examples`; null if neither has it.
const Tensor* value_for(const OnnxOptions& options, const std::string& input);

/// The inputs of a graph, with the dimensions and values of the options applied to their shapes.
/// One that has a default is left out unless it is given a value.
///
/// Runtimes do not hold a model to the names of its axes, so two of one name may differ.
class Inputs {
 public:
  /// A free axis runs from `least` up.
  Inputs(const GraphProto& graph, const OnnxOptions& options, std::int64_t least);

  /// With a symbol for each free axis.
  const std::vector<TensorSpec>& apart() const { return specs_; }
  /// With one for each name.
  std::vector<TensorSpec> as_named() const;
  /// With one for those axes of a name that `conditions`, from an import of `apart`, show to belong
  /// together.
  std::vector<TensorSpec> as_needed_by(const Conditions& conditions) const;

  /// Of the free axes, whether or not they were fixed.
  const std::set<std::string>& names() const { return names_; }
  /// The options' dimensions that name no axis.
  const std::map<std::string, Dim>& other_dims() const { return other_dims_; }

  struct FreeAxis {
    Dim own;
    Dim named;  ///< The symbol of the first axis that has its name.
  };

 private:
  std::vector<TensorSpec> specs_;
  std::vector<FreeAxis> axes_;
  std::set<std::string> names_;
  std::map<std::string, Dim> other_dims_;
};

}  // namespace sinter::onnx
