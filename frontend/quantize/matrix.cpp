#include "frontend/quantize/matrix.h"

#include <sinter/ops/indexing.h>
#include <sinter/ops/manipulation.h>

#include <bit>

#include "frontend/quantize/format.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

using namespace frontend;

struct MatrixFinder final : StateVisitor {
  void on_tensor(Tensor& /*tensor*/) override {}
  void add(QuantizedMatrix& matrix) {
    // In a tree of gradients, buffers are empty handles.
    if (matrix.parts().codes.is_defined()) found.push_back({path(), &matrix});
  }
  std::vector<NamedMatrix> found;
};

/// `dtype` is u8, or else stands for any floating one.
void check_part(const char* name, const Tensor& part, DType dtype, const Shape& shape,
                Device device) {
  if (!part.is_defined()) fail("QuantizedMatrix: expected {}, got an empty handle", name);
  if (part.shape() != shape || (dtype == u8 ? part.dtype() != u8 : !is_floating(part.dtype()))) {
    fail("QuantizedMatrix: expected {} {} of {}, got {}{}", dtype == u8 ? "u8" : "floating", name,
         shape, part.dtype(), part.shape());
  }
  if (part.device() != device)
    fail("QuantizedMatrix: expected {} on {}, got them on {}", name, device, part.device());
}

}  // namespace

void frontend::check_format(const char* function, const Quantization& format, bool is_calibrated) {
  constexpr std::int64_t longest_block = 1 << 16;
  if (format.bits != 8 && format.bits != 4)
    fail("{}: expected 8 or 4 bits, got {}", function, format.bits);
  if (format.dynamic && is_calibrated)
    fail("{}: a dynamic format finds the range of each input itself, and takes no calibration",
         function);
  if (format.block == per_channel) return;
  if (format.block < codes_in_a_run || format.block > longest_block ||
      !std::has_single_bit(static_cast<std::uint64_t>(format.block))) {
    fail("{}: expected a block that is per_channel or a power of two from {} to {}, got {}",
         function, codes_in_a_run, longest_block, format.block);
  }
  if (is_calibrated) {
    fail("{}: calibrated int8 inputs need a format that is per_channel, got blocks of {}", function,
         format.block);
  }
}

std::vector<NamedMatrix> frontend::quantized_matrices_of(TreeView tree) {
  MatrixFinder finder;
  tree.walk(finder);
  return std::move(finder.found);
}

QuantizedMatrix::QuantizedMatrix(Parts parts) : parts_(std::move(parts)) {
  const auto& [format, columns, dtype, codes, scales, input_scales] = parts_;
  const bool rounds_inputs = input_scales.is_defined() || rounds_whole_rows(format);
  check_format("QuantizedMatrix", format, input_scales.is_defined());
  // With int8 inputs, a longer sum could overflow i32.
  const std::int64_t most_columns = std::int64_t{1} << (rounds_inputs ? 17 : 48);
  if (columns < 1 || columns > most_columns) {
    fail("QuantizedMatrix: expected 1 to {} columns{}, got {}", most_columns,
         rounds_inputs ? " with int8 inputs" : "", columns);
  }
  if (!is_floating(dtype)) fail("QuantizedMatrix: expected a floating dtype, got {}", dtype);
  if (!codes.is_defined() || codes.rank() != 2)
    fail("QuantizedMatrix: expected codes of [rows, bytes]");
  const Dim rows = codes.shape(0);
  check_part("codes", codes, u8, {rows, padded_columns(format, columns) * format.bits / 8},
             device());
  check_part("scales", scales, f32, {rows, blocks_in_a_row(format, columns)}, device());
  if (input_scales.is_defined()) check_part("input_scales", input_scales, f32, {columns}, device());
}

Shape QuantizedMatrix::shape() const {
  return {parts_.codes.shape(0), parts_.columns};
}

Device QuantizedMatrix::device() const {
  return parts_.codes.device();
}

QuantizedMatrix QuantizedMatrix::to(Device device) const {
  Parts moved = parts_;
  for (Tensor* part : {&moved.codes, &moved.scales, &moved.input_scales}) {
    if (part->is_defined()) *part = part->to(device);
  }
  return QuantizedMatrix(std::move(moved));
}

QuantizedMatrix QuantizedMatrix::to(DType dtype) const {
  Parts converted = parts_;
  converted.dtype = dtype;
  return QuantizedMatrix(std::move(converted));
}

QuantizedMatrix QuantizedMatrix::rows(const Dim& start, const Dim& count) const {
  Parts view = parts_;
  view.codes = narrow(parts_.codes, 0, start, count);
  view.scales = narrow(parts_.scales, 0, start, count);
  return QuantizedMatrix(std::move(view));
}

void QuantizedMatrix::visit_state(StateVisitor& visit) {
  if (auto* finder = dynamic_cast<MatrixFinder*>(&visit)) finder->add(*this);
  visit.buffer("codes", parts_.codes);
  visit.buffer("scales", parts_.scales);
  visit.buffer("input_scales", parts_.input_scales);
  visit.key(parts_.format.bits);
  visit.key(parts_.format.block);
  visit.key(parts_.format.dynamic ? 1 : 0);
  visit.key(parts_.columns);
  visit.key(static_cast<std::int64_t>(parts_.dtype));
}

}  // namespace sinter
