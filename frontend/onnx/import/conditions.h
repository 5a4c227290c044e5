#pragma once

#include <sinter/dim.h>

#include <string>
#include <vector>

namespace sinter::onnx {

/// Something that the import took to be true of symbolic extents, and that each call must check.
struct Condition {
  Dim gap;  ///< Is 0 if it holds.
  /// Such as "takes n to be m".
  std::string reason;
  /// The extents whose meaning it settles.
  std::vector<Dim> extents = {};
  /// It comes with the branch of an `If` that the import took.
  bool is_of_branch = false;
};
using Conditions = std::vector<Condition>;

}  // namespace sinter::onnx
