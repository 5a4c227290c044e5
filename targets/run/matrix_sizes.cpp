#include "targets/run/matrix_sizes.h"

#include <algorithm>
#include <utility>

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"

namespace sinter::targets {

MatrixSizes::MatrixSizes(const SizedAlgorithm& algorithm)
    : how(std::get<ir::MatrixParameters>(*algorithm.parameters)) {
  const auto narrowed = [&](std::int64_t extent) {
    if (!std::in_range<int>(extent)) {
      fail(
          "{}: an extent of {} is too great for a library; turn the setting algorithm_libraries "
          "off",
          ir::to_string(how.routine), extent);
    }
    return static_cast<int>(extent);
  };
  const SizedAlgorithm::Tensor& a = algorithm.operands[0];
  for (const std::int64_t extent : std::span(a.extents).first(a.extents.size() - 2))
    batch = narrowed(batch * extent);
  m = narrowed(a.extent(-1));
  n = narrowed(a.extent(-2));
  k = std::min(m, n);
  leading = std::max(m, 1);
  wide = how.routine == ir::MatrixParameters::Routine::substitute
             ? narrowed(algorithm.operands[1].extent(-1))
         : how.is_complete ? m
                           : k;
}

MatrixGuess::MatrixGuess(std::span<const ir::TensorType> operands) {
  const Shape& shape = operands[0].shape;
  const int rank = shape.rank();
  for (int axis = 0; axis < rank - 2; ++axis) batch *= ir::estimate(shape[axis]);
  shorter = std::min(ir::estimate(shape[rank - 2]), ir::estimate(shape[rank - 1]));
  longer = std::max(ir::estimate(shape[rank - 2]), ir::estimate(shape[rank - 1]));
}

std::optional<std::string> MatrixGuess::objection_up_to(std::int64_t side) const {
  if (longer > side) return std::nullopt;
  return "is slower for matrices this small";
}

}  // namespace sinter::targets
