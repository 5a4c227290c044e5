#pragma once

#include <sinter/tensor.h>

#include <optional>
#include <string>
#include <vector>

#include "frontend/onnx/import/folder.h"

/// A model gives sizes and positions as small tensors, in which known elements stand beside those
/// that only a run can tell. Each element is followed back by itself, so that a run reads only the
/// latter, and each of them once.
namespace sinter::onnx {

/// One element of such a tensor.
struct Amount {
  Tensor value;  ///< Of rank 0.
  /// If it is a whole number that follows from constants, extents, and sizes that were read.
  std::optional<Dim> known = std::nullopt;
  /// If it is a constant.
  std::optional<double> number = std::nullopt;
};
using Amounts = std::vector<Amount>;

Amount amount_of(const Dim& known);
/// `tensor` has a constant shape. What follows from values that the import was given is known.
Amounts amounts_of(Folder& folder, const Tensor& tensor);
/// Nothing unless all are known.
std::optional<std::vector<Dim>> known_dims(const Amounts& amounts);

/// `to - from`, if the model computes the one by adding something known to the other.
std::optional<Dim> known_distance(Folder& folder, const Amount& from, const Amount& to);

/// The integer `value`, of rank 0, as a size. Unless it is known, each run reads it as a symbol
/// called `name`, and fails unless it is from 0 to `most`.
Dim read_size(Folder& folder, const Tensor& value, const Dim& most, const std::string& name);

}  // namespace sinter::onnx
