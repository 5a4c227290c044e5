#include <sinter/quantize.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "frontend/onnx/operators/microsoft/support.h"
#include "frontend/quantize/format.h"
#include "graph/types/symbolic.h"

// Weights of a few bits, with a scale for each block. A byte holds its first code in its low bits.

namespace sinter::onnx::microsoft {
namespace {

using frontend::codes_in_a_run;

int bits_of(const Node& node) {
  const std::int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("expected 2, 4 or 8 bits, got {}", bits);
  return static_cast<int>(bits);
}

std::int64_t block_of(std::int64_t block) {
  if (block < 16 || block > (1 << 16) || !std::has_single_bit(static_cast<std::uint64_t>(block)))
    fail("expected a block_size that is a power of two from 16 to 65536, got {}", block);
  return block;
}

/// `x` as `shape`, in which older files do not store it.
Tensor shaped(const Tensor& x, const Shape& shape, const char* what) {
  if (x.shape().elements() != shape.elements())
    fail("expected {} of {}, got {}", what, shape, x.shape());
  return reshape(x, shape);
}

/// The first `count` codes of each row of `bytes`, as i32.
Tensor codes_in(const Tensor& bytes, int bits, const Dim& count) {
  const Tensor wide = expand_dims(astype(bytes, i32), -1);
  const Tensor codes = (wide >> astype(iota(8 / bits), i32) * bits) & ((1 << bits) - 1);
  return narrow(flatten(codes, -2), -1, 0, count);
}

/// A stored u8 tensor of `shape`, whose rows `fill` makes from those of `source`. They start as 0.
Tensor rewritten(const Node& node, const Tensor& source, const Shape& shape,
                 const std::function<void(const std::uint8_t*, std::uint8_t*)>& fill) {
  if (size_of(source.dtype()) != 1) fail("expected codes in bytes, got {}", source.dtype());
  const Known known = node.folder().require(source, "its matrix of codes");
  const std::int64_t rows = axes_between(shape, 0, shape.rank() - 1).elements().value();
  const std::int64_t row_bytes = shape[shape.rank() - 1].value();
  const ir::StoragePtr storage = ir::allocate_host(rows * row_bytes);
  auto* to = static_cast<std::uint8_t*>(storage->address_to_fill());
  const auto* from = static_cast<const std::uint8_t*>(known.storage->address());
  std::memset(to, 0, rows * row_bytes);
  for (std::int64_t row = 0; row < rows; ++row)
    fill(from + row * (source.shape().elements().value() / rows), to + row * row_bytes);
  return node.folder().constant({{u8, shape}, storage});
}

/// Where the columns of a MatMulNBits go in a QuantizedMatrix: those of one scale lie together, in
/// a block that is at least one run.
struct Columns {
  explicit Columns(const Node& node)
      : count(positive(node, "K")),
        own_block(block_of(node.integer("block_size"))),
        block(std::max(own_block, codes_in_a_run)),
        blocks((count - 1) / own_block + 1) {}

  /// For each place, its column, or `count` if it has none.
  Integers sources(const Node& node) const {
    const Integers groups = node.has_input(4) ? node.integers_at(4) : Integers();
    if (node.has_input(4) && std::ssize(groups) < count)
      expect_count(groups.size(), count, "group indices");
    Integers result(blocks * block, count);
    Integers filled(blocks);
    for (std::int64_t column = 0; column < count; ++column) {
      const std::int64_t group = groups.empty() ? column / own_block : groups[column];
      if (group < 0 || group >= blocks || filled[group] == block)
        fail("expected {} groups of at most {} columns, got one more in {}", blocks, block, group);
      result[group * block + filled[group]++] = column;
    }
    return result;
  }

  std::int64_t count;
  std::int64_t own_block;
  std::int64_t block;
  std::int64_t blocks;
};

/// In Sinter's order. Codes of 2 bits get 4, and keep their distance from the middle one.
Tensor repacked_codes(const Node& node, const Quantization& format, const Integers& sources,
                      std::int64_t columns) {
  const int bits = bits_of(node);
  const int raised = frontend::zero_code(format) - (1 << (bits - 1));
  const std::int64_t places = std::ssize(sources);
  const std::int64_t* source = sources.data();
  const auto fill = [&](const std::uint8_t* from, std::uint8_t* to) {
    constexpr std::int64_t half = codes_in_a_run / 2;
    for (std::int64_t place = 0; place < places; ++place) {
      const std::int64_t bit = source[place] * bits;
      const int code = source[place] == columns
                           ? frontend::zero_code(format)
                           : ((from[bit / 8] >> bit % 8) & ((1 << bits) - 1)) + raised;
      if (format.bits == 8) {
        to[place] = static_cast<std::uint8_t>(code);
      } else {
        to[place / codes_in_a_run * half + place % half] |= code << (place / half % 2 * 4);
      }
    }
  };
  return rewritten(node, node[1], {node.integer("N"), places * format.bits / 8}, fill);
}

Tensor block_product(const Node& node) {
  refuse_flags(node, {"weight_prepacked"});
  const int bits = bits_of(node);
  const std::int64_t rows = positive(node, "N");
  const Columns columns(node);
  shaped(node[1], {rows, columns.blocks, Dim(columns.own_block) * bits / 8}, "codes");
  const Tensor scales = shaped(node[2], {rows, columns.blocks}, "scales");
  const Integers sources = columns.sources(node);
  // The lower levels allow only floats that are less precise than ours, and no faster.
  constexpr int level_of_int8 = 4;
  const Quantization format{std::max(bits, 4), columns.block,
                            node.integer("accuracy_level", 0) == level_of_int8};

  Tensor x = in_full(with_extent(node, with_rank(node[0], 1, 16), -1, columns.count));
  if (x.shape(-1) != columns.count) fail("expected {} columns, got {}", columns.count, x.shape());
  const auto padded = [&](const Dim& width) {
    std::vector<PadWidth> widths(x.rank());
    widths.back().after = width - x.shape(-1);
    return pad(x, widths);
  };
  if (!std::ranges::is_sorted(sources))
    x = take(padded(columns.count + 1), tensor(sources, node.device()), -1);
  const QuantizedMatrix weight({format, x.shape(-1).value(), x.dtype(),
                                repacked_codes(node, format, sources, columns.count), scales});
  Tensor result = quantized_linear(x, weight, node.optional(5));
  if (node.has_input(3)) {
    // A zero point moves its whole block, so it needs only the sum of that block's inputs.
    const Dim row_bytes = ir::ceil_divide(columns.blocks * bits, 8);
    const Tensor zero =
        is_floating(node[3].dtype())
            ? shaped(node[3], scales.shape(), "zero points")
            : codes_in(shaped(node[3], {rows, row_bytes}, "zero points"), bits, columns.blocks);
    const Shape leading = axes_between(x.shape(), 0, x.rank() - 1);
    const Tensor sums = sum(
        reshape(padded(std::ssize(sources)), joined(leading, {columns.blocks, columns.block})), -1);
    result = result + linear(sums, ((1 << (bits - 1)) - astype(zero, x.dtype())) * scales);
  }
  return astype(result, node[0].dtype());
}

/// What the codes of a MatMulBnb4 stand for. A choice for each bit is faster than a lookup.
Tensor codebook_values(const Node& node, const Tensor& codes) {
  // Quantiles of the normal distribution, from the paper on QLoRA.
  constexpr std::array normal{-1.0F,        -0.69619280F, -0.52507305F,  -0.39491749F,
                              -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
                              0.079580300F, 0.16093020F,  0.24611230F,   0.33791524F,
                              0.44070983F,  0.56261700F,  0.72295684F,   1.0F};
  constexpr std::array twelfths{0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F};
  const std::int64_t type = node.integer("quant_type");
  if (type != 0 && type != 1) fail("expected a quant_type of 0 or 1, got {}", type);
  Tensors values;
  for (std::size_t code = 0; code < normal.size(); ++code) {
    values.push_back(
        tensor(type == 1 ? normal[code] : twelfths[code % 8] / (code < 8 ? 12.0F : -12.0F)));
  }
  for (int bit = 8; bit > 0; bit /= 2) {
    const Tensor is_set = (codes & bit) != 0;
    for (int i = 0; i < bit; ++i) values[i] = where(is_set, values[i + bit], values[i]);
  }
  return values[0];
}

/// Its blocks run on from row to row.
Tensor codebook_product(const Node& node) {
  if (node.integer("transB", 1) == 0) fail("transB is supported only as 1");
  const Shape shape{positive(node, "N"), positive(node, "K")};
  const std::int64_t block = block_of(node.integer("block_size"));
  const Dim bytes = ir::ceil_divide(shape.elements(), 2);
  const Dim blocks = ir::ceil_divide(shape.elements(), block);
  shaped(node[1], {bytes}, "codes");
  // A byte comes with neighbours, the first in its high bits. It gets a code from each half of a
  // block, so that one shift unpacks a whole vector.
  const std::int64_t count = shape.elements().value();
  const auto fill = [&](const std::uint8_t* from, std::uint8_t* to) {
    const std::int64_t half = block / 2;
    for (std::int64_t i = 0; i < count; ++i) {
      const int code = i % 2 == 0 ? from[i / 2] >> 4 : from[i / 2] & 15;
      to[i / block * half + i % half] |= code << (i / half % 2 * 4);
    }
  };
  const Tensor pairs =
      reshape(rewritten(node, node[1], {blocks * block / 2}, fill), {blocks, 1, block / 2});
  const Tensor codes = astype(pairs, i32) >> astype(along_axis(iota(2), 0, 2), i32) * 4;
  const Tensor values =
      codebook_values(node, codes) * in_full(shaped(node[2], {blocks, 1, 1}, "scales"));
  const Tensor weight = reshape(narrow(flatten(values), 0, 0, shape.elements()), shape);
  return astype(matrix_product(node, in_full(node[0]), transpose(weight)), node[0].dtype());
}

/// Slices of stored 4-bit integers, as i32. The reader gave each a byte, so they are paired again.
Tensor taken_nibbles(const Node& node, const Tensor& data, const Tensor& indices, int axis) {
  if (axis == data.rank() - 1) return astype(take(data, indices, axis), i32);
  const std::int64_t count = data.shape(-1).value();
  const int raised = data.dtype() == i8 ? 8 : 0;
  const Tensor pairs =
      rewritten(node, data, frontend::with_extent(data.shape(), data.rank() - 1, (count + 1) / 2),
                [&](const std::uint8_t* from, std::uint8_t* to) {
                  for (std::int64_t i = 0; i < count; ++i)
                    to[i / 2] |= ((from[i] + raised) & 15) << (i % 2 * 4);
                });
  return codes_in(take(pairs, indices, axis), 4, count) - raised;
}

/// Only the slices that are taken are unpacked. An index out of range gives zeros.
Tensor block_gather(const Node& node) {
  const Tensor& data = node.widened(0);
  const bool is_bytes = node.value(0).foreign_type == 0;
  if (is_bytes && data.dtype() != u8) fail("expected u8 or 4-bit codes, got {}", data.dtype());
  const int bits = is_bytes ? bits_of(node) : 4;
  const int rank = with_rank(data, 1, 16).rank();
  const int axis = resolve_axis(node.integer("gather_axis", 0), rank);
  const int blocked = resolve_axis(node.integer("quantize_axis", 1), rank);
  const std::int64_t block = block_of(node.integer("block_size", 128));
  const bool is_packed = is_bytes && bits < 8;
  if (is_packed && axis == rank - 1) fail("cannot gather along the axis that is packed");

  const Dim count = data.shape(axis);
  const Tensor given = where(node[1] < 0, node[1] + count, node[1]);
  const Tensor is_inside = given >= 0 && given < count;
  const Tensor indices = where(is_inside, given, 0);
  Tensor steps =
      is_bytes ? astype(take(data, indices, axis), i32) : taken_nibbles(node, data, indices, axis);
  if (is_packed) steps = codes_in(steps, bits, data.shape(-1) * (8 / bits));

  const auto spread = [&](const Tensor& each_block) {
    if (axis == blocked)
      return take(with_rank(each_block, rank, rank), floor_divide(indices, block), axis);
    const int moved = blocked < axis ? blocked : blocked + indices.rank() - 1;
    const Tensor taken = take(with_rank(each_block, rank, rank), indices, axis);
    return narrow(repeat(taken, block, moved), moved, 0, steps.shape(moved));
  };
  if (node.has_input(3)) {
    const Tensor& zero = node.widened(3);
    steps = steps - spread(is_packed ? codes_in(zero, bits, node[2].shape(-1)) : astype(zero, i32));
  } else if (is_bytes) {
    steps = steps - (1 << (bits - 1));
  }
  const Shape each_slice = joined(indices.shape(), std::vector<Dim>(rank - 1 - axis, 1));
  return astype(where(reshape(is_inside, each_slice), steps * in_full(spread(node[2])), 0),
                node[2].dtype());
}

}  // namespace

Operators block_operators() {
  return {
      {"GatherBlockQuantized", block_gather, "bits block_size gather_axis quantize_axis"},
      {"MatMulBnb4", codebook_product, "K N block_size quant_type training_mode transB"},
      {"MatMulNBits", block_product, "K N accuracy_level bits block_size weight_prepacked"},
  };
}

}  // namespace sinter::onnx::microsoft
