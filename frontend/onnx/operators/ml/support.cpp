#include "frontend/onnx/operators/ml/support.h"

#include <numbers>
#include <numeric>

namespace sinter::onnx::ml {

Numbers numbers_of(const Node& node, const std::string& name) {
  const std::string spelled = node.has(name) ? name : name + "_as_tensor";
  if (!node.has(spelled)) return {};
  const Attribute& given = node.attribute(spelled);
  if (!given.tensor) return {given.numbers.begin(), given.numbers.end()};
  dtype_of_code(given.tensor->code);
  return Known{given.tensor->type, given.tensor->storage}.numbers();
}

Tensor stored(const Node& node, const Numbers& numbers, const Shape& shape, DType dtype) {
  return tensor(numbers, shape, {dtype, node.device()});
}

Tensor stored_vector(const Node& node, const std::string& name, std::size_t count) {
  const Numbers numbers = numbers_of(node, name);
  expect_count(numbers.size(), count, name);
  return stored(node, numbers, {count});
}

Tensor feature_rows(const Node& node) {
  return with_rank(node[0], 1, 2).rank() == 1 ? expand_dims(node[0], 0) : node[0];
}

Tensor times_rows_of(const Node& node, const Numbers& matrix, std::int64_t count) {
  if (count < 1 || std::ssize(matrix) % count != 0)
    fail("expected {} rows of weights, got {} weights", count, matrix.size());
  const Tensor weights = stored(node, matrix, {count, std::ssize(matrix) / count});
  return matrix_product(node, astype(feature_rows(node), f32), transpose(weights));
}

Transform transform_of(const Node& node) {
  return node.choice<Transform>("post_transform", {{"NONE", Transform::none},
                                                   {"SOFTMAX", Transform::softmax},
                                                   {"LOGISTIC", Transform::logistic},
                                                   {"SOFTMAX_ZERO", Transform::softmax_zero},
                                                   {"PROBIT", Transform::probit}});
}

Tensor transformed(const Tensor& scores, Transform transform) {
  switch (transform) {
    case Transform::softmax: return softmax(scores);
    case Transform::logistic: return sigmoid(scores);
    case Transform::softmax_zero: return softmax(where(abs(scores) > 1e-7, scores, -infinity));
    case Transform::probit: return std::numbers::sqrt2 * erfinv(2 * scores - 1);
    case Transform::none: break;
  }
  return scores;
}

Tensor regressed(const Tensor& scores, Transform transform) {
  const bool applies = scores.shape(1) != 1 || transform == Transform::probit;
  return applies ? transformed(scores, transform) : scores;
}

Tensor for_both_classes(const Tensor& score, Transform transform, bool is_probability) {
  if (transform == Transform::probit) fail("PROBIT is not supported for one score of two classes");
  const bool is_logit = transform == Transform::logistic;
  const Tensor both = where(iota(2) == 1, score, is_probability && !is_logit ? 1 - score : -score);
  return is_logit ? sigmoid(both) : both;
}

Integers labels_of(const Node& node) {
  Integers labels = node.integers("classlabels_ints", node.integers("classlabels_int64s"));
  if (labels.empty() && node.has("classlabels_strings")) {
    labels.resize(node.attribute("classlabels_strings").strings.size());
    std::iota(labels.begin(), labels.end(), 0);
  }
  if (labels.empty()) fail("it has no class labels");
  return labels;
}

Tensor labelled(const Node& node, const Tensor& positions) {
  const Integers labels = labels_of(node);
  bool counts_up = true;
  for (std::int64_t i = 0; i < std::ssize(labels); ++i) counts_up = counts_up && labels[i] == i;
  const Tensor indices = astype(positions, i64);
  return counts_up ? indices : take(tensor(labels, node.device()), indices, 0);
}

}  // namespace sinter::onnx::ml
