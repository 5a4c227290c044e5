#include "graph/named/algorithms.h"

#include "graph/support/fail.h"

namespace sinter::ir {

TensorType FourierParameters::result_type(std::span<const TensorType* const> operands) const {
  if (operands.size() != 1) fail("fourier: expected one operand, got {}", operands.size());
  const auto& [dtype, shape] = *operands[0];
  const int rank = shape.rank() - (takes_reals() ? 0 : 1);
  if ((dtype != f32 && dtype != f64) || axis < 0 || axis >= rank || (is_real && axis != rank - 1))
    fail("fourier: cannot transform axis {} of {}", axis, *operands[0]);
  Shape signal = std::vector<Dim>(shape.begin(), shape.begin() + rank);
  Shape spectrum = signal;
  signal[axis] = length;
  spectrum[axis] = bins();
  spectrum.push_back(2);
  const Shape& expected = takes_reals() ? signal : spectrum;
  if (shape != expected) fail("fourier: expected {}, got {}", expected, shape);
  return {dtype, gives_reals() ? signal : spectrum};
}

}  // namespace sinter::ir
