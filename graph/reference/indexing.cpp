#include <cstring>
#include <optional>
#include <utility>

#include "graph/bad_index.h"
#include "graph/reference/accumulator.h"
#include "graph/reference/primitives.h"
#include "graph/support/fail.h"
#include "graph/words.h"

namespace sinter::ir::reference {
namespace {

std::size_t checked_position(Scalar index, std::size_t extent, const Node& blamed) {
  const bool from_end = is_signed_integer(index.dtype) && index.to_int64() < 0;
  const std::size_t position =
      from_end ? extent + static_cast<std::size_t>(index.to_int64()) : index.bits;
  if (position < extent) return position;
  std::optional<BadIndex> found =
      BadIndex{std::to_string(index.bits), static_cast<std::int64_t>(extent)};
  if (from_end) {
    const std::int64_t given = index.to_int64();
    const bool was_refused = given < refused_index && given > 2 * refused_index;
    found->index = std::to_string(was_refused ? given - refused_index : given);
    if (given == refused_index) found.reset();
  }
  throw Error(bad_index_message(blamed, indexed_axis(blamed), found));
}

/// Calls `visit(place among the indices, place in the table)` for each index, in order.
void for_each_index(const Array& table, const Array& indices, int axis, const Node& blamed,
                    auto&& visit) {
  Layout lines = table.layout();
  const std::size_t stride = std::exchange(lines.strides[axis], 0);
  for_each_position(indices.extents, indices.layout(), lines, [&](std::size_t i, std::size_t line) {
    visit(i, line + stride * checked_position(indices.get(i), table.extents[axis], blamed));
  });
}

/// One line at a time, so that the wide totals take little memory.
template <class Wide>
void accumulate(const Array& indices, const Array& updates, const ScatterAttributes& how,
                const Node& blamed, Array& result) {
  const int axis = how.axis;
  const std::size_t stride = result.layout().strides[axis];
  std::vector<std::optional<Total<Wide>>> totals(result.extents[axis]);
  const auto add_line = [&](std::size_t first_update, std::size_t first_result) {
    for (std::size_t k = 0; k < indices.extents[axis]; ++k) {
      const std::size_t i = first_update + k * stride;
      const std::size_t position = checked_position(indices.get(i), totals.size(), blamed);
      std::optional<Total<Wide>>& total = totals[position];
      if (!total) total.emplace(how.kind, result.get(first_result + position * stride));
      total->include(updates.get(i));
    }
    for (std::size_t position = 0; position < totals.size(); ++position) {
      if (const auto total = std::exchange(totals[position], std::nullopt)) {
        result.set(first_result + position * stride, total->value());
      }
    }
  };
  for_each_position(line_starts(indices.extents, axis), indices.layout(), result.layout(),
                    add_line);
}

}  // namespace

void gather(int axis, Operands operands, const Node& blamed, Array& result) {
  const Array& source = *operands[0];
  for_each_index(source, *operands[1], axis, blamed,
                 [&](std::size_t i, std::size_t place) { result.set(i, source.get(place)); });
}

void pack_bytes(int axis, const Array& bytes, Array& result) {
  Layout first_bytes = bytes.layout();
  const std::size_t step = first_bytes.strides[axis];
  first_bytes.strides[axis] *= word_bytes;
  for_each_position(result.extents, first_bytes, result.layout(),
                    [&](std::size_t from, std::size_t to) {
                      for (std::size_t i = 0; i < word_bytes; ++i)
                        result.address(to)[i] = *bytes.address(from + i * step);
                    });
}

void scatter(const ScatterAttributes& how, Operands operands, const Node& blamed, Array& result) {
  const Array& indices = *operands[1];
  const Array& updates = *operands[2];
  std::memcpy(result.address(0), operands[0]->address(0), result.size() * size_of(result.dtype));
  if (indices.size() == 0) return;
  if (how.accumulate) {
    with_accumulator(result.dtype, [&]<class Wide>(Wide /*zero*/) {
      accumulate<Wide>(indices, updates, how, blamed, result);
    });
  } else {
    for_each_index(result, indices, how.axis, blamed,
                   [&](std::size_t i, std::size_t place) { result.set(place, updates.get(i)); });
  }
}

void scatter_runs(const RunsAttributes& how, std::int64_t longest, Operands operands,
                  const Node& blamed, Array& result) {
  const Array& updates = *operands[4];
  const std::size_t stride = result.layout().strides[how.axis];
  const std::size_t runs = operands[1]->extents[how.axis];
  const std::size_t count = updates.extents[how.axis];
  for (std::size_t i = 0; i < result.size(); ++i) result.set(i, operands[0]->get(i));
  with_accumulator(result.dtype, [&]<class Wide>(Wide /*zero*/) {
    for (std::size_t i = 0; i < operands[1]->size(); ++i) {
      const std::int64_t length = std::min(operands[3]->get(i).to_int64(), longest);
      if (length <= 0) continue;
      const auto at = [&](const Array& array, std::size_t position) {
        return (i / stride / runs * array.extents[how.axis] + position) * stride + i % stride;
      };
      const std::size_t place =
          at(result, checked_position(operands[1]->get(i), result.extents[how.axis], blamed));
      Total<Wide> total(how.kind, result.get(place));
      for (std::int64_t step = 0; step < length; ++step) {
        const std::size_t position = operands[2]->get(i).bits + step;
        if (position < count) total.include(updates.get(at(updates, position)));
      }
      result.set(place, total.value());
    }
  });
}

}  // namespace sinter::ir::reference
