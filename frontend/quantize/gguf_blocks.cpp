#include "frontend/quantize/gguf_blocks.h"

#include <sinter/ops.h>

#include "frontend/quantize/format.h"
#include "graph/io/gguf.h"
#include "graph/support/fail.h"

namespace sinter::frontend {

/// Blocks of one of GGUF's formats, as u8 [blocks, bytes]. Each function gives [blocks, values].
struct GgufBlocks {
  Tensor bytes(int offset, int count) const { return astype(narrow(all, 1, offset, count), i32); }
  Tensor signed_bytes(int offset, int count) const {
    return astype(bitcast(narrow(all, 1, offset, count), i8), i32);
  }
  Tensor half(int offset) const {
    return bitcast(astype(bytes(offset, 1) | bytes(offset + 1, 1) << 8, u16), f16);
  }
  Tensor single(int offset) const {
    return bitcast(astype(sum(bytes(offset, 4) << 8 * arange(4), 1, keep_dims), u32), f32);
  }

  /// Fields of `width` bits. Each `run` of bytes gives the lowest field of each, then the next.
  Tensor fields(int offset, int count, int width, int run) const {
    const Tensor runs = reshape(bytes(offset, count), {all.shape(0), count / run, 1, run});
    const Tensor shifts = expand_dims(arange(8 / width, i32) * width, 1);
    return flatten(runs >> shifts & ((1 << width) - 1), 1);
  }

  /// Each byte is a fraction of 256. Gives the first of its digits in base 3 for each, then the
  /// next.
  Tensor trits(int offset, int count, int digits) const {
    const Tensor powers =
        narrow(tensor({1, 3, 9, 27, 81}, {5, 1}, {i32, all.device()}), 0, 0, digits);
    return flatten((expand_dims(bytes(offset, count), 1) * powers & 255) * 3 >> 8, 1);
  }

  Tensor all;
};

namespace {

using Fields = QuantizedMatrix::Parts;

Tensor five_bits(const GgufBlocks& b, int offset) {
  return b.fields(offset, 4, 1, 1) << 4 | b.fields(offset + 4, 16, 4, 16);
}

/// Q4_K and Q5_K have eight scales and eight minima of six bits, in twelve bytes.
Fields with_minima(const GgufBlocks& b, const Tensor& codes) {
  const auto six_bits = [&](int offset, int shift) {
    const Tensor first = b.bytes(offset, 4);
    return concatenate({first & 63, (b.bytes(12, 4) >> shift & 15) | first >> 6 << 4}, 1);
  };
  return {.codes = codes,
          .scales = six_bits(4, 0),
          .offsets = six_bits(8, 4),
          .group_scales = b.half(0),
          .group_offsets = -b.half(2)};
}

Tensor nonlinear(const Tensor& codes) {
  return take(tensor({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                     {16}, {i32, codes.device()}),
              codes, 0);
}

Fields nvfp4(const GgufBlocks& b) {
  // Floats of four bits of exponent and three of fraction, whose NaN counts as 0.
  const Tensor stored = b.bytes(0, 4);
  const Tensor exponent = stored >> 3 & 15;
  const Tensor steps = where(exponent == 0, (stored & 7) << 1, (8 | (stored & 7)) << exponent);
  return {.codes = b.fields(4, 32, 4, 8),
          .scales = astype(astype(where(stored == 127, 0, steps), f32) / 1024, bf16)};
}

using B = const GgufBlocks&;
using enum Coding;
using enum Scaling;

// Codes of 2 bits reach from -2 to 1, so formats that reach from -1 to 2 have both signs turned.
// clang-format off
constexpr auto layouts = std::to_array<BlockLayout>({
    {"q1_0", {2, 128}, [](B b) { return Fields{.codes = 2 * b.fields(2, 16, 1, 1) - 1, .scales = b.half(0)}; }},
    {"q2_0", {2, 64}, [](B b) { return Fields{.codes = 1 - b.fields(2, 16, 2, 1), .scales = -b.half(0)}; }},
    {"q4_0", {4, 32}, [](B b) { return Fields{.codes = b.fields(2, 16, 4, 16) - 8, .scales = b.half(0)}; }},
    {"q4_1", {4, 32, false, offset}, [](B b) {
       return Fields{.codes = b.fields(4, 16, 4, 16), .scales = b.half(0), .offsets = b.half(2)};
     }},
    {"q5_0", {5, 32}, [](B b) { return Fields{.codes = five_bits(b, 2) - 16, .scales = b.half(0)}; }},
    {"q5_1", {5, 32, false, offset}, [](B b) {
       return Fields{.codes = five_bits(b, 4), .scales = b.half(0), .offsets = b.half(2)};
     }},
    {"q8_0", {8, 32}, [](B b) { return Fields{.codes = b.signed_bytes(2, 32), .scales = b.half(0)}; }},
    {"q8_1", {8, 32}, [](B b) { return Fields{.codes = b.signed_bytes(4, 32), .scales = b.half(0)}; }},
    {"q2_k", {2, 16, false, offset, grouped}, [](B b) {
       return Fields{.codes = b.fields(16, 64, 2, 32), .scales = b.bytes(0, 16) & 15,
                     .offsets = b.bytes(0, 16) >> 4, .group_scales = b.half(80),
                     .group_offsets = -b.half(82)};
     }},
    {"q3_k", {3, 16, false, symmetric, grouped}, [](B b) {
       return Fields{.codes = (b.fields(32, 64, 2, 32) | b.fields(0, 32, 1, 32) << 2) - 4,
                     .scales = (b.fields(96, 8, 4, 8) | b.fields(104, 4, 2, 4) << 4) - 32,
                     .group_scales = b.half(108)};
     }},
    {"q4_k", {4, 32, false, offset, grouped}, [](B b) { return with_minima(b, b.fields(16, 128, 4, 32)); }},
    {"q5_k", {5, 32, false, offset, grouped}, [](B b) {
       return with_minima(b, b.fields(48, 128, 4, 32) | b.fields(16, 32, 1, 32) << 4);
     }},
    {"q6_k", {6, 16, false, symmetric, grouped}, [](B b) {
       return Fields{.codes = (b.fields(0, 128, 4, 64) | b.fields(128, 64, 2, 32) << 4) - 32,
                     .scales = b.signed_bytes(192, 16), .group_scales = b.half(208)};
     }},
    {"q8_k", {8, 256}, [](B b) { return Fields{.codes = b.signed_bytes(4, 256), .scales = b.single(0)}; }},
    {"iq4_nl", {8, 32}, [](B b) { return Fields{.codes = nonlinear(b.fields(2, 16, 4, 16)), .scales = b.half(0)}; }},
    {"iq4_xs", {8, 32, false, symmetric, grouped}, [](B b) {
       return Fields{.codes = nonlinear(b.fields(8, 128, 4, 16)),
                     .scales = (b.fields(4, 4, 4, 1) | b.fields(2, 2, 2, 1) << 4) - 32,
                     .group_scales = b.half(0)};
     }},
    {"tq1_0", {2, 256}, [](B b) {
       return Fields{.codes = concatenate({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}, 1) - 1,
                     .scales = b.half(52)};
     }},
    {"tq2_0", {2, 256}, [](B b) { return Fields{.codes = 1 - b.fields(0, 64, 2, 32), .scales = -b.half(64)}; }},
    {"mxfp4", {4, 32, false, e2m1, power_of_two}, [](B b) {
       return Fields{.codes = b.fields(1, 16, 4, 16), .scales = narrow(b.all, 1, 0, 1)};
     }},
    {"nvfp4", {4, 16, false, e2m1}, nvfp4},
});
// clang-format on

}  // namespace

std::span<const BlockLayout> block_layouts() {
  return layouts;
}

QuantizedMatrix matrix_from_blocks(std::string_view type, const Tensor& bytes, const Dim& rows,
                                   std::int64_t columns) {
  const auto* layout = std::ranges::find(layouts, type, &BlockLayout::name);
  if (layout == layouts.end()) fail("the format \"{}\" is not supported", type);
  const ir::GgufType& sizes = *std::ranges::find(ir::gguf_types, type, &ir::GgufType::name);
  const std::int64_t in_a_row = columns / sizes.elements;
  Fields parts = layout->decode({reshape(bytes, {rows * in_a_row, sizes.bytes})});
  const Quantization& format = parts.format = layout->format;
  parts.columns = columns;
  if (format.coding == symmetric) parts.codes = parts.codes + zero_code(format);
  parts.codes = packed_codes(parts.codes, format);
  for (Tensor* factors : {&parts.scales, &parts.offsets}) {
    if (format.scaling == grouped && factors->is_defined()) *factors = astype(*factors + 128, u8);
  }
  return QuantizedMatrix(with_rows(
      parts, [&](const Tensor& part) { return reshape(part, {rows, part.shape(1) * in_a_row}); }));
}

}  // namespace sinter::frontend
