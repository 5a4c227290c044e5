#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "targets/run/algorithm_call.h"

namespace sinter::targets {

/// The sizes of an algorithm of `ir::MatrixParameters`, as LAPACK's interface has them.
struct MatrixSizes {
  /// Throws if one is beyond an int.
  explicit MatrixSizes(const SizedAlgorithm& algorithm);

  ir::MatrixParameters how;
  int batch = 1;
  int m = 0;  ///< The rows of the first operand, which is by columns.
  int n = 0;
  int k = 0;        ///< The lesser of those.
  int leading = 1;  ///< m, but at least 1.
  /// The columns of Q, of U, or of a right side.
  int wide = 0;

  std::int64_t elements() const { return std::int64_t{m} * n; }
  std::int64_t wide_elements() const { return std::int64_t{m} * wide; }
};

/// The same as a planner can guess them.
struct MatrixGuess {
  explicit MatrixGuess(std::span<const ir::TensorType> operands);

  /// A library's objection to matrices with no side longer than this.
  std::optional<std::string> objection_up_to(std::int64_t side) const;

  std::int64_t batch = 1;
  std::int64_t shorter = 0;
  std::int64_t longer = 0;
};

}  // namespace sinter::targets
