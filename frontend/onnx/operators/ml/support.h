#pragma once

#include "frontend/onnx/operators/support.h"

/// The domain ai.onnx.ml: what the converters of scikit-learn, XGBoost and LightGBM write.
namespace sinter::onnx::ml {

using Numbers = std::vector<double>;

/// The floats of an attribute, or of its form NAME_as_tensor. Empty if there is neither.
Numbers numbers_of(const Node& node, const std::string& name);
Tensor stored(const Node& node, const Numbers& numbers, const Shape& shape, DType dtype = f32);
/// An attribute that has `count` floats.
Tensor stored_vector(const Node& node, const std::string& name, std::size_t count);

/// The first input as [rows, features]. A vector is one row.
Tensor feature_rows(const Node& node);
/// `feature_rows` in f32, times the transpose of a matrix that has `count` rows.
Tensor times_rows_of(const Node& node, const Numbers& matrix, std::int64_t count);

/// In the order of the codes that `TreeEnsemble` gives them.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };
Transform transform_of(const Node& node);
Tensor transformed(const Tensor& scores, Transform transform);
/// The same, but a single score takes only `probit`, as in ONNX Runtime.
Tensor regressed(const Tensor& scores, Transform transform);
/// The scores of two classes, from `score` [rows, 1] of the second, which is either a probability
/// or a distance from their border. Only `logistic` changes it, as in ONNX Runtime.
Tensor for_both_classes(const Tensor& score, Transform transform, bool is_probability);

/// A classifier's labels. One that is a string becomes its position among them.
Integers labels_of(const Node& node);
/// Those of `positions` [rows].
Tensor labelled(const Node& node, const Tensor& positions);

// One for each file.
Operators feature_operators();
Operators linear_operators();
Operators tree_operators();

}  // namespace sinter::onnx::ml
