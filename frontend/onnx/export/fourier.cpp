#include "frontend/onnx/export/translate.h"

#include "passes/complex/fourier.h"

namespace sinter::onnx::exporting {

Held translate_fourier(const Step& step) {
  const auto& how = step.node.get<ir::FourierParameters>();
  const Shape& shape = step.shape(0);
  if (how.is_real) {
    return translate(step.out, *passes::real_through_complex(how, {step.node.type.dtype, shape}),
                     step.operands, step.origin)[0];
  }
  // Exchanging the two parts turns a transform into its inverse, without a division.
  const auto turned = [&](const Wire& pairs) { return how.is_inverse ? pairs.flipped(3) : pairs; };
  const Wire lines = turned(step[0].reshaped(passes::lines_of(shape, how.axis)));
  Wire result = turned(lines.apply("DFT", {Wire(), step.out.size(1)}));
  if (how.divisor != ir::FourierParameters::Divisor::one) {
    const Wire length = step.out.size(how.length).as(result.dtype);
    result =
        result /
        (how.divisor == ir::FourierParameters::Divisor::length ? length : length.apply("Sqrt"));
  }
  return {result.reshaped(shape), shape};
}

}  // namespace sinter::onnx::exporting
