#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>

#include "graph/interpreter.h"
#include "graph/reference/accumulator.h"
#include "graph/reference/primitives.h"
#include "graph/words.h"

namespace sinter::ir::reference {
namespace {

/// Calls `visit(index in the source, index in the result)` for each element of the source.
void for_each_term(const Array& source, const std::vector<int>& axes, const Array& result,
                   auto&& visit) {
  Layout target = result.layout();
  for (const int axis : axes) target.strides.insert(target.strides.begin() + axis, 0);
  for_each_position(source.extents, source.layout(), target, visit);
}

template <class Wide>
void sum_or_product(const ReduceAttributes& how, const Array& source, Array& result) {
  const bool is_sum = how.kind == Reduction::sum;
  std::vector<Wide> totals(result.size(), is_sum ? 0 : 1);
  for_each_term(source, how.axes, result, [&](std::size_t from, std::size_t to) {
    const Wide term = widen<Wide>(source.get(from));
    totals[to] = is_sum ? totals[to] + term : totals[to] * term;
  });
  for (std::size_t i = 0; i < totals.size(); ++i) result.set(i, narrow(totals[i], result.dtype));
}

void extreme(const ReduceAttributes& how, const Array& source, Array& result) {
  const Op op = how.kind == Reduction::max ? Op::maximum : Op::minimum;
  const Scalar identity = identity_of(how.kind, result.dtype);
  for (std::size_t i = 0; i < result.size(); ++i) result.set(i, identity);
  for_each_term(source, how.axes, result, [&](std::size_t from, std::size_t to) {
    result.set(
        to, evaluate_elementwise(op, result.dtype, std::array{result.get(to), source.get(from)}));
  });
}

bool holds(Op comparison, Scalar a, Scalar b) {
  return evaluate_elementwise(comparison, boolean, std::array{a, b}).bits != 0;
}

void position_of_extreme(const ReduceAttributes& how, const Array& source, Array& result) {
  const int axis = how.axes[0];
  const std::size_t stride = source.layout().strides[axis];
  const Extents starts = line_starts(source.extents, axis);
  for_each_position(starts, source.layout(), dense(starts), [&](std::size_t first, std::size_t to) {
    std::size_t position = 0;
    Scalar best = source.get(first);
    for (std::size_t k = 1; k < source.extents[axis] && holds(Op::equal, best, best); ++k) {
      const Scalar value = source.get(first + k * stride);
      // A NaN fails either comparison, and so wins.
      const bool loses = how.kind == Reduction::argmax ? holds(Op::less_equal, value, best)
                                                       : holds(Op::less_equal, best, value);
      if (loses) continue;
      best = value;
      position = k;
    }
    result.set(to, Scalar::of(position, i64));
  });
}

template <class Wide>
void multiply_matrices(const Array& left, const Array& right, Array& result, auto&& times) {
  const std::size_t rank = result.extents.size();
  const std::size_t rows = result.extents[rank - 2];
  const std::size_t columns = result.extents[rank - 1];
  const std::size_t depth = left.extents[rank - 1];
  std::vector<Wide> factors(rows * depth);
  std::vector<Wide> column(depth);
  for (std::size_t batch = 0; batch * rows * columns < result.size(); ++batch) {
    for (std::size_t i = 0; i < factors.size(); ++i) {
      factors[i] = widen<Wide>(left.get(batch * factors.size() + i));
    }
    for (std::size_t j = 0; j < columns; ++j) {
      for (std::size_t k = 0; k < depth; ++k) {
        column[k] = widen<Wide>(right.get((batch * depth + k) * columns + j));
      }
      for (std::size_t i = 0; i < rows; ++i) {
        Wide total = 0;
        for (std::size_t k = 0; k < depth; ++k) total += times(factors[i * depth + k], column[k]);
        result.set((batch * rows + i) * columns + j, narrow(total, result.dtype));
      }
    }
  }
}

}  // namespace

void reduce(const ReduceAttributes& how, const Array& source, Array& result) {
  if (gives_position(how.kind)) {
    position_of_extreme(how, source, result);
  } else if (how.kind == Reduction::max || how.kind == Reduction::min) {
    extreme(how, source, result);
  } else {
    with_accumulator(result.dtype,
                     [&]<class Wide>(Wide /*zero*/) { sum_or_product<Wide>(how, source, result); });
  }
}

void cumulative(const CumulativeAttributes& how, const Array& source, Array& result) {
  const Layout layout = source.layout();
  const std::size_t extent = source.extents[how.axis];
  with_accumulator(result.dtype, [&]<class Wide>(Wide /*zero*/) {
    const auto run_line = [&](std::size_t first, std::size_t /*same*/) {
      Total<Wide> total(how.kind, identity_of(how.kind, result.dtype));
      for (std::size_t k = 0; k < extent; ++k) {
        const std::size_t i = first + (how.reverse ? extent - 1 - k : k) * layout.strides[how.axis];
        total.include(source.get(i));
        result.set(i, total.value());
      }
    };
    for_each_position(line_starts(source.extents, how.axis), layout, layout, run_line);
  });
}

void run_in_parts(Reduction kind, std::size_t part, Operands operands, Array& result) {
  const std::size_t length = result.extents.back();
  const Array& starts = *operands[1];
  with_accumulator(result.dtype, [&]<class Wide>(Wide /*zero*/) {
    std::optional<Total<Wide>> total;
    for (std::size_t i = 0; i < result.size(); ++i) {
      if (i % length % part == 0)
        total.emplace(kind, starts.get(i / length * starts.extents.back() + i % length / part));
      total->include(operands[0]->get(i));
      result.set(i, total->value());
    }
  });
}

void sort(const SortAttributes& how, const Array& source, Array& result) {
  const std::size_t count = result.extents.back();
  // It holds every value of every dtype.
  std::vector<long double> keys(source.extents.back());
  std::vector<std::size_t> order(keys.size());
  const auto comes_first = [&](std::size_t a, std::size_t b) {
    if (how.descending) std::swap(a, b);
    return keys[a] < keys[b] || (std::isnan(keys[b]) && !std::isnan(keys[a]));
  };
  for (std::size_t row = 0; row * count < result.size(); ++row) {
    const std::size_t first = row * keys.size();
    for (std::size_t k = 0; k < keys.size(); ++k) {
      const Scalar value = source.get(first + k);
      keys[k] = is_floating(value.dtype)         ? static_cast<long double>(value.to_double())
                : is_signed_integer(value.dtype) ? static_cast<long double>(value.to_int64())
                                                 : static_cast<long double>(value.bits);
      order[k] = k;
    }
    std::ranges::stable_sort(order, comes_first);
    for (std::size_t k = 0; k < count; ++k) {
      result.set(row * count + k,
                 how.positions ? Scalar::of(order[k], i64) : source.get(first + order[k]));
    }
  }
}

void overlap_add(const WindowAttributes& window, const Array& windows, Array& result) {
  Layout target = result.layout();
  target.strides.push_back(target.strides[window.axis] * static_cast<std::size_t>(window.dilation));
  target.strides[window.axis] *= static_cast<std::size_t>(window.stride);
  with_accumulator(result.dtype, [&]<class Wide>(Wide zero) {
    std::vector<Wide> totals(result.size(), zero);
    for_each_position(
        windows.extents, windows.layout(), target,
        [&](std::size_t from, std::size_t to) { totals[to] += widen<Wide>(windows.get(from)); });
    for (std::size_t i = 0; i < totals.size(); ++i) result.set(i, narrow(totals[i], result.dtype));
  });
}

void matmul(const Array& left, const Array& right, Array& result) {
  if (result.size() == 0) return;
  if (are_words(left.dtype, right.dtype)) {
    return multiply_matrices<std::uint64_t>(left, right, result, [&](auto a, auto b) {
      return left.dtype == u32 ? dot_bytes(a, b) : dot_bytes(b, a);
    });
  }
  with_accumulator(result.dtype, [&]<class Wide>(Wide /*zero*/) {
    multiply_matrices<Wide>(left, right, result, std::multiplies());
  });
}

}  // namespace sinter::ir::reference
