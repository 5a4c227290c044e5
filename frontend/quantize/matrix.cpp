#include "frontend/quantize/matrix.h"

#include <sinter/ops/indexing.h>
#include <sinter/ops/manipulation.h>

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

std::vector<NamedMatrix> frontend::quantized_matrices_of(TreeView tree) {
  MatrixFinder finder;
  tree.walk(finder);
  return std::move(finder.found);
}

QuantizedMatrix::QuantizedMatrix(Parts parts) : parts_(std::move(parts)) {
  const auto& [format, columns, dtype, codes, scales, input_scales, offsets, group_scales,
               group_offsets] = parts_;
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
  const std::int64_t padded = padded_columns(format, columns);
  check_part("codes", codes, u8, {rows, padded * format.width() / 8}, device());
  const auto check_if = [&](bool is_wanted, const char* name, const Tensor& part, DType type,
                            std::int64_t count) {
    if (is_wanted) check_part(name, part, type, {rows, count}, device());
    if (!is_wanted && part.is_defined()) fail("QuantizedMatrix: its format has no {}", name);
  };
  const DType stored = format.scaling == Scaling::floating ? f32 : u8;
  const bool has_offsets = format.coding == Coding::offset;
  const bool is_grouped = format.scaling == Scaling::grouped;
  check_if(true, "scales", scales, stored, blocks_in_a_row(format, columns));
  check_if(has_offsets, "offsets", offsets, stored, blocks_in_a_row(format, columns));
  check_if(is_grouped, "group_scales", group_scales, f32, padded / columns_in_a_group);
  check_if(is_grouped && has_offsets, "group_offsets", group_offsets, f32,
           padded / columns_in_a_group);
  if (input_scales.is_defined()) check_part("input_scales", input_scales, f32, {columns}, device());
}

Shape QuantizedMatrix::shape() const {
  return {parts_.codes.shape(0), parts_.columns};
}

Device QuantizedMatrix::device() const {
  return parts_.codes.device();
}

QuantizedMatrix QuantizedMatrix::to(Device device) const {
  Parts moved = with_rows(parts_, [&](const Tensor& part) { return part.to(device); });
  if (moved.input_scales.is_defined()) moved.input_scales = moved.input_scales.to(device);
  return QuantizedMatrix(std::move(moved));
}

QuantizedMatrix QuantizedMatrix::to(DType dtype) const {
  Parts converted = parts_;
  converted.dtype = dtype;
  return QuantizedMatrix(std::move(converted));
}

QuantizedMatrix QuantizedMatrix::rows(const Dim& start, const Dim& count) const {
  return QuantizedMatrix(
      with_rows(parts_, [&](const Tensor& part) { return narrow(part, 0, start, count); }));
}

void QuantizedMatrix::visit_state(StateVisitor& visit) {
  if (auto* finder = dynamic_cast<MatrixFinder*>(&visit)) finder->add(*this);
  for (const auto& [name, part] : row_parts) visit.buffer(name, parts_.*part);
  visit.buffer("input_scales", parts_.input_scales);
  visit.key(parts_.format.bits);
  visit.key(parts_.format.block);
  visit.key(parts_.format.dynamic ? 1 : 0);
  visit.key(static_cast<int>(parts_.format.coding));
  visit.key(static_cast<int>(parts_.format.scaling));
  visit.key(parts_.columns);
  visit.key(static_cast<std::int64_t>(parts_.dtype));
}

}  // namespace sinter
