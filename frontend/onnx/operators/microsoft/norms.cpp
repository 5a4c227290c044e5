#include "frontend/onnx/operators/microsoft/support.h"

namespace sinter::onnx::microsoft {
namespace {

double small_epsilon(const Node& node) {
  return node.number("epsilon", 1e-12);
}

/// The statistics, which only training wants, are left out.
template <bool IsCentred>
Values skip_normalized(const Node& node) {
  const Tensor sum = plus_input(node, plus_input(node, in_full(node[0]), 1), IsCentred ? 4 : 3);
  const Tensor x = with_extent(node, sum, -1, with_rank(node[2], 1, 1).shape(0));
  const Tensor result = IsCentred ? layer_norm(x, node[2], node.optional(3), small_epsilon(node))
                                  : rms_norm(x, node[2], small_epsilon(node));
  return {astype(result, node[0].dtype()), {}, {}, astype(sum, node[0].dtype())};
}

/// `stored` gives the values of the input at an index: all, or the rows that it is given.
Values embedded(const Node& node, const Tensor& given_positions,
                const std::function<Tensor(std::size_t index, const Tensor& rows)>& stored) {
  const Tensor words = with_rank(node[0], 2, 2);
  const Tensor positions = given_positions.is_defined() ? given_positions : iota(words.shape(1));
  const Tensor gain = stored(5, {});
  Tensor sum = standard(node, "Add", {in_full(stored(2, words)), in_full(stored(3, positions))});
  if (node.has_input(1)) sum = standard(node, "Add", {sum, in_full(stored(4, node[1]))});
  const Tensor lengths =
      node.has_input(7) ? count_nonzero(with_rank(node[7], 2, 2) == 1, 1) : zeros({words.shape(0)});
  return {astype(layer_norm(sum, gain, stored(6, {}), small_epsilon(node)), gain.dtype()),
          astype(lengths, i32), astype(sum, gain.dtype())};
}

Tensor rows_of(const Tensor& table, const Tensor& rows) {
  return rows.is_defined() ? embedding(rows, table) : table;
}

Values embedded_floats(const Node& node) {
  return embedded(node, node.optional(8), [&](std::size_t index, const Tensor& rows) {
    return rows_of(node[index], rows);
  });
}

Values embedded_integers(const Node& node) {
  return embedded(node, {}, [&](std::size_t index, const Tensor& rows) {
    return Quantized{rows_of(node[index], rows), node[index + 6], node[index + 11]}.values(node);
  });
}

}  // namespace

Operators norm_operators() {
  return {
      {"EmbedLayerNormalization", embedded_floats, "epsilon mask_index_type"},
      {"QEmbedLayerNormalization", embedded_integers, "epsilon"},
      {"SkipLayerNormalization", skip_normalized<true>, "epsilon"},
      {"SkipSimplifiedLayerNormalization", skip_normalized<false>, "epsilon"},
  };
}

}  // namespace sinter::onnx::microsoft
