#include <algorithm>

#include "frontend/onnx/operators/support.h"
#include "frontend/quantize/gguf_blocks.h"
#include "graph/io/gguf.h"

namespace sinter::onnx {
namespace {

Tensor dequantized(const Node& node) {
  const std::string format = node.string("format");
  const auto* layout = std::ranges::find_if(ir::gguf_types, [&](const ir::GgufType& each) {
    return each.elements > 1 && text("gguf:{}", each.name) == format;
  });
  if (layout == ir::gguf_types.end()) fail("the format \"{}\" is not supported", format);
  const Integers extents = node.integers("shape");
  if (extents.empty() || std::ranges::min(extents) < 0 || extents.back() % layout->elements != 0)
    fail("expected a shape that ends in a multiple of {}, got {}", layout->elements,
         Shape(extents));
  const Dim blocks = Shape(extents).elements() / layout->elements;
  const Tensor x = with_extent(node, with_rank(node[0], 1, 1), 0, blocks * layout->bytes);
  if (x.dtype() != u8 || x.shape(0) != blocks * layout->bytes)
    fail("expected u8[{}], got {}{}", blocks * layout->bytes, x.dtype(), x.shape());
  const QuantizedMatrix matrix =
      frontend::matrix_from_blocks(layout->name, x, blocks, layout->elements);
  return astype(reshape(dequantize(matrix), extents), node.dtype("output_dtype", f32));
}

}  // namespace

Operators gguf_operators() {
  return {{"DequantizePacked", dequantized, "format output_dtype shape"}};
}

}  // namespace sinter::onnx
