#pragma once

#include <span>

#include "graph/reference/array.h"

/// Each of these fills `result`, which is allocated already.
namespace sinter::ir::reference {

using Operands = std::span<const Array* const>;

inline std::uint64_t dot_bytes(std::uint64_t unsigned_word, std::uint64_t signed_word) {
  std::int64_t sum = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    sum += std::int64_t{static_cast<std::uint8_t>(unsigned_word >> shift)} *
           static_cast<std::int8_t>(signed_word >> shift);
  }
  return static_cast<std::uint64_t>(sum);
}

void elementwise(Op op, Operands operands, Array& result);

/// The views other than `reshape`, and `slice_update`.
void rearrange(const Node& node, Operands operands, const Bindings& bindings, Array& result);

/// A bad index throws in the name of `blamed`.
void gather(int axis, Operands operands, const Node& blamed, Array& result);
void pack_bytes(int axis, const Array& bytes, Array& result);
void scatter(const ScatterAttributes& how, Operands operands, const Node& blamed, Array& result);
void scatter_runs(const RunsAttributes& how, std::int64_t longest, Operands operands,
                  const Node& blamed, Array& result);

void reduce(const ReduceAttributes& how, const Array& source, Array& result);
void cumulative(const CumulativeAttributes& how, const Array& source, Array& result);
void run_in_parts(Reduction kind, std::size_t part, Operands operands, Array& result);
void sort(const SortAttributes& how, const Array& source, Array& result);
void fourier(const FourierParameters& how, const Array& source, Array& result);
void overlap_add(const WindowAttributes& window, const Array& windows, Array& result);
void matmul(const Array& left, const Array& right, Array& result);

}  // namespace sinter::ir::reference
