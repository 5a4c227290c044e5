#include <sinter/control_flow.h>

#include <tuple>

#include "frontend/onnx/operators/ml/support.h"

// Linear models, and support vector machines, which are linear in the values of their kernel.

namespace sinter::onnx::ml {
namespace {

Tensor linear_scores(const Node& node, std::int64_t count) {
  const Tensor products = times_rows_of(node, numbers_of(node, "coefficients"), count);
  return node.has("intercepts") ? products + stored_vector(node, "intercepts", count) : products;
}

Tensor linear_regression(const Node& node) {
  return regressed(linear_scores(node, node.integer("targets", 1)), transform_of(node));
}

Values linear_classification(const Node& node) {
  const std::int64_t classes = std::ssize(labels_of(node));
  if (classes == 2 && numbers_of(node, "intercepts").size() == 1) {
    const Tensor score = linear_scores(node, 1);
    return {labelled(node, flatten(score) > 0),
            for_both_classes(score, transform_of(node), /*is_probability=*/true)};
  }
  if (classes < 2) fail("expected at least 2 classes, got {}", classes);
  const Tensor scores = linear_scores(node, classes);
  return {labelled(node, argmax(scores, 1)), transformed(scores, transform_of(node))};
}

/// [rows, count], between each row and each support vector.
Tensor kernel_values(const Node& node, std::int64_t count) {
  enum class Kernel : std::uint8_t { linear, polynomial, radial, sigmoid };
  const auto kernel = node.choice<Kernel>("kernel_type", {{"LINEAR", Kernel::linear},
                                                          {"POLY", Kernel::polynomial},
                                                          {"RBF", Kernel::radial},
                                                          {"SIGMOID", Kernel::sigmoid}});
  const Numbers vectors = numbers_of(node, "support_vectors");
  Tensor products = times_rows_of(node, vectors, count);
  if (kernel == Kernel::linear) return products;
  const Numbers parameters = numbers_of(node, "kernel_params");
  expect_count(parameters.size(), 3, "kernel_params");
  const Tensor shifted = parameters[0] * products + parameters[1];
  if (kernel == Kernel::polynomial) return pow(shifted, parameters[2]);
  if (kernel == Kernel::sigmoid) return tanh(shifted);
  // Distances from the products would cancel for a row that is near a vector.
  const Dim features = std::ssize(vectors) / count;
  const Tensor rows = with_extent(node, astype(feature_rows(node), f32), 1, features);
  const Tensor apart = expand_dims(rows, 1) - stored(node, vectors, {count, features});
  return exp(-parameters[0] * sum(apart * apart, 2));
}

Tensor support_regression(const Node& node) {
  if (transform_of(node) != Transform::none) fail("a post_transform is not supported");
  const std::int64_t count = node.integer("n_supports", 0);
  const Tensor products = count == 0
                              ? times_rows_of(node, numbers_of(node, "coefficients"), 1)
                              : matmul(kernel_values(node, count),
                                       expand_dims(stored_vector(node, "coefficients", count), 1));
  const Tensor scores = products + stored_vector(node, "rho", 1);
  return node.flag("one_class") ? astype(where(scores > 0, 1, -1), f32) : scores;
}

/// Each pair of classes has a machine, in the order (0, 1), (0, 2), ..., (1, 2), ...
struct Contests {
  explicit Contests(std::int64_t classes)
      : count(classes * (classes - 1) / 2), pair(classes * classes) {
    for (std::int64_t i = 0, next = 0; i < classes; ++i) {
      for (std::int64_t j = i + 1; j < classes; ++j)
        pair[i * classes + j] = pair[j * classes + i] = next++;
    }
  }

  std::int64_t count;
  Integers pair;  ///< [classes, classes]
};

/// [rows, contests]. Above 0 is for the first class of a pair.
Tensor decisions(const Node& node, const Integers& sizes, const Contests& contests) {
  const std::int64_t classes = std::ssize(sizes);
  const Numbers coefficients = numbers_of(node, "coefficients");
  Dim total = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0) fail("expected vectors_per_class of 0 or more, got {}", size);
    total = total + size;
  }
  expect_count(coefficients.size(), (total * (classes - 1)).value(), "coefficients");
  const std::int64_t vectors = total.value();
  Numbers matrix(vectors * contests.count);
  for (std::int64_t own = 0, vector = 0; own < classes; ++own) {
    for (std::int64_t i = 0; i < sizes[own]; ++i, ++vector) {
      // A vector has a coefficient against each class but its own.
      for (std::int64_t row = 0; row + 1 < classes; ++row) {
        const std::int64_t other = row < own ? row : row + 1;
        matrix[vector * contests.count + contests.pair[own * classes + other]] =
            coefficients[row * vectors + vector];
      }
    }
  }
  return matmul(kernel_values(node, vectors), stored(node, matrix, {vectors, contests.count})) +
         stored_vector(node, "rho", contests.count);
}

/// The probabilities that best explain `wins` [rows, classes, classes], the chances of each class
/// against each other. It is the iteration of Wu, Lin and Weng (2004), which stops where LIBSVM's
/// does, long before it is exact.
Tensor coupled(const Tensor& wins) {
  const Dim classes = wins.shape(1);
  const Tensor identity = eye(classes);
  const Tensor losses = swapaxes(wins, 1, 2);
  const Tensor form = where(identity != 0, sum(losses * losses, 2, keep_dims), -wins * losses);
  const auto residuals = [&](const Tensor& p) {
    const Tensor image = sum(form * expand_dims(p, 1), 2);
    return sum(p * image, 1, keep_dims) - image;
  };
  const auto is_open = [&](const Tensor& p) {
    return max(abs(residuals(p)), 1, keep_dims) >= 0.005 / static_cast<double>(classes.value());
  };
  const auto adjusted = [&](const Tensor& p, const Tensor& unit) {
    const Tensor step = sum(unit * residuals(p) / diagonal(form, 0, 1, 2), 1, keep_dims);
    return std::pair((p + unit * step) / (1 + step), std::tuple());
  };
  using Carry = std::pair<Tensor, Tensor>;
  const Tensor even = full({wins.shape(0), classes}, 1 / static_cast<double>(classes.value()), f32);
  const auto goes_on = [&](const Carry& now) {
    return now.second < 100 && any(is_open(now.first));
  };
  const auto sweep = [&](const Carry& now) {
    return Carry(where(is_open(now.first), scan(adjusted, now.first, identity).first, now.first),
                 now.second + 1);
  };
  return while_loop(goes_on, sweep, Carry(even, zeros({}, i32))).first;
}

Values support_classification(const Node& node) {
  const Integers sizes = node.integers("vectors_per_class");
  const std::int64_t classes = std::ssize(labels_of(node));
  expect_count(sizes.size(), classes, "vectors_per_class");
  if (classes < 2) fail("expected at least 2 classes, got {}", classes);
  expect_at_most(classes, 256, "classes");
  const Contests contests(classes);
  const Tensor scores = decisions(node, sizes, contests);
  // [rows, classes, classes], from what each contest gives its first class.
  const auto by_classes = [&](const Tensor& firsts) {
    const Tensor spread = take(firsts, tensor(contests.pair, {classes, classes}, node.device()), 1);
    return triu(spread, 1) + tril(1 - spread, -1);
  };
  const Tensor labels = labelled(node, argmax(sum(by_classes(astype(scores > 0, i32)), 2), 1));
  const Transform transform = transform_of(node);
  if (!numbers_of(node, "prob_a").empty()) {
    const Tensor chances = sigmoid(-(scores * stored_vector(node, "prob_a", contests.count) +
                                     stored_vector(node, "prob_b", contests.count)));
    return {labels, transformed(coupled(by_classes(clip(chances, 1e-7, 1 - 1e-7))), transform)};
  }
  return {labels, classes == 2 ? for_both_classes(scores, transform, transform != Transform::none)
                               : transformed(scores, transform)};
}

}  // namespace

Operators linear_operators() {
  return {
      {"LinearClassifier", linear_classification,
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
      {"LinearRegressor", linear_regression, "coefficients intercepts post_transform targets"},
      {"SVMClassifier", support_classification,
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
       "prob_a prob_b rho support_vectors vectors_per_class"},
      {"SVMRegressor", support_regression,
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
       "support_vectors"},
  };
}

}  // namespace sinter::onnx::ml
