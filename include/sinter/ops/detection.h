#pragma once

#include <sinter/tensor.h>

/// Greedy non-maximum suppression. Boxes are taken by falling score, the first of equal ones first,
/// and one is dropped if its intersection over union with a box that was kept is above `overlap`.
/// A box is two opposite corners: [x1, y1, x2, y2].
namespace sinter {

/// The positions of the kept boxes among `boxes` [n, 4], by falling `scores` [n].
SINTER_API Tensor nms(const Operand& boxes, const Operand& scores, const Operand& overlap);

struct SuppressionOptions {
  /// The most boxes to keep for each image and class, as one integer. No limit if it is empty.
  Tensor most = {};
  /// Only a box whose score is above this number takes part.
  Tensor least_score = {};
};
/// The same for each image of `boxes` [images, n, 4] and each class of `scores` [images, classes,
/// n]. Gives rows of image, class and position, in that order.
SINTER_API Tensor non_max_suppression(const Operand& boxes, const Operand& scores,
                                      const Operand& overlap,
                                      const SuppressionOptions& options = {});

}  // namespace sinter
