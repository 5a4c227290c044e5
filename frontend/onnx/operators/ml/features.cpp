#include "frontend/onnx/operators/ml/support.h"
#include "frontend/ops/support/positions.h"

namespace sinter::onnx::ml {
namespace {

/// The attribute NAME_int64s, NAME_floats or NAME_tensor, or a single one of those kinds. An empty
/// handle if there is none.
Tensor typed_attribute(const Node& node, const std::string& name) {
  for (const char* kind : {"_int64s", "_int64", "_floats", "_float", "_tensor"}) {
    if (!node.has(name + kind)) continue;
    const Attribute& given = node.attribute(name + kind);
    if (given.tensor) return flatten(stored_value(*given.tensor, node.folder()).as_tensor());
    if (!given.integers.empty()) return tensor(given.integers, node.device());
    if (!given.numbers.empty()) return tensor(given.numbers, node.device());
  }
  return {};
}

Tensor required_attribute(const Node& node, const std::string& name) {
  Tensor found = typed_attribute(node, name);
  if (!found.is_defined()) fail("expected numbers for its {}; strings are not supported", name);
  return found;
}

/// `x`, with as many features as `values` has, unless that is one for all.
Tensor beside(const Node& node, const Tensor& x, const Tensor& values) {
  return values.shape(0) == 1 ? x : with_extent(node, with_rank(x, 1, 16), -1, values.shape(0));
}

Tensor is_same(const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? a == b || (isnan(a) && isnan(b)) : a == b;
}

Tensor scaled(const Node& node) {
  const std::size_t count = node.attribute("scale").numbers.size();
  const Tensor scale = stored_vector(node, "scale", count);
  return astype((beside(node, node[0], scale) - stored_vector(node, "offset", count)) * scale, f32);
}

Tensor imputed(const Node& node) {
  const Tensor values = astype(required_attribute(node, "imputed_value"), node[0].dtype());
  const Tensor x = beside(node, node[0], values);
  const Tensor missing = is_floating(x.dtype())
                             ? full({}, node.number("replaced_value_float", 0), x.dtype())
                             : full({}, node.integer("replaced_value_int64", 0), x.dtype());
  return where(is_same(x, missing), values, x);
}

Tensor normalized_rows(const Node& node) {
  const Tensor x = astype(with_rank(node[0], 1, 2), f32);
  const int power = node.choice<int>("norm", {{"MAX", 0}, {"L1", 1}, {"L2", 2}});
  const Tensor norm = power == 0   ? max(x, -1, keep_dims)
                      : power == 1 ? sum(abs(x), -1, keep_dims)
                                   : sqrt(sum(x * x, -1, keep_dims));
  return x / where(norm == 0, 1, norm);
}

Tensor binarized(const Node& node) {
  return astype(node[0] > node.number("threshold", 0), node[0].dtype());
}

Tensor chosen_features(const Node& node) {
  const Tensor x = with_rank(node[0], 1, 16).rank() == 1 ? expand_dims(node[0], 0) : node[0];
  return take(x, frontend::without_wrapping(flatten(node[1])), -1);
}

/// Each input is cut or padded to its stated width.
Tensor joined_features(const Node& node) {
  const Integers widths = node.integers("inputdimensions");
  Tensors parts = node.tensors();
  expect_count(parts.size(), widths.size(), "inputs");
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Tensor rows = parts[i].rank() < 2 ? reshape(parts[i], {1, -1}) : flatten(parts[i], 1);
    const Dim kept = min(rows.shape(1), widths[i]);
    parts[i] = pad(narrow(astype(rows, f32), 1, 0, kept), {{}, {0, widths[i] - kept}});
  }
  return joined_along(node, parts, 1);
}

Tensor encoded_one_hot(const Node& node) {
  const Tensor categories = required_attribute(node, "cats");
  const Tensor matches = expand_dims(astype(node[0], i64), -1) == categories;
  if (node.integer("zeros", 1) != 0) return astype(matches, f32);
  // An unknown category becomes an index that is out of range.
  const Dim count = categories.shape(0);
  return one_hot(where(any(matches, -1), argmax(matches, -1), count), count, f32);
}

Tensor encoded_labels(const Node& node) {
  const Tensor keys = astype(required_attribute(node, "keys"), node[0].dtype());
  const Tensor values = required_attribute(node, "values");
  expect_count(values.shape(0).value(), keys.shape(0).value(), "values");
  const Tensor given = typed_attribute(node, "default");
  const Tensor otherwise = given.is_defined() && given.dtype() == values.dtype()
                               ? reshape(given, {})
                               : full({}, is_floating(values.dtype()) ? -0.0 : -1, values.dtype());
  const Tensor order = argsort(keys);
  const Tensor sorted = take(keys, order, 0);
  const Tensor place = minimum(searchsorted(sorted, node[0]), keys.shape(0) - 1);
  return where(is_same(take(sorted, place, 0), node[0]), take(take(values, order, 0), place, 0),
               otherwise);
}

}  // namespace

Operators feature_operators() {
  return {
      {"ArrayFeatureExtractor", chosen_features},
      {"Binarizer", binarized, "threshold"},
      {"FeatureVectorizer", joined_features, "inputdimensions"},
      {"Imputer", imputed,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
      {"LabelEncoder", encoded_labels,
       "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
       "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"},
      {"Normalizer", normalized_rows, "norm"},
      {"OneHotEncoder", encoded_one_hot, "cats_int64s cats_strings zeros"},
      {"Scaler", scaled, "offset scale"},
      // Each row's map from labels to scores stays a row, in the order of the labels.
      {"ZipMap", +[](const Node& n) { return feature_rows(n); },
       "classlabels_int64s classlabels_strings"},
  };
}

}  // namespace sinter::onnx::ml
