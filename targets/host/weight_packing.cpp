#include "targets/host/weight_packing.h"

#include <algorithm>
#include <cstring>

#include "graph/support/parallel.h"
#include "passes/layout/panels.h"

namespace sinter::targets {
namespace {

constexpr std::int64_t panel_width = passes::panel_columns;

/// Calls `move(plain, packed, count, stride)` for each row of each panel: where it starts in either
/// form, how many columns it has, and how far apart they lie in the plain one.
void for_each_panel_row(const passes::PackedWeight& weight, const auto& move) {
  // A task goes through whole lines of the plain form, a panel's width of them at a time.
  constexpr std::int64_t task_elements = std::int64_t{1} << 18;
  const std::int64_t lines = weight.is_transposed ? weight.columns : weight.depth;
  const std::int64_t length = weight.is_transposed ? weight.depth : weight.columns;
  const std::int64_t span = (task_elements / length / panel_width + 1) * panel_width;
  const auto move_block = [&](std::int64_t column, std::int64_t first_row, std::int64_t end_row) {
    const std::int64_t count = std::min(panel_width, weight.columns - column);
    for (std::int64_t row = first_row; row < end_row; ++row) {
      move(weight.is_transposed ? column * length + row : row * length + column,
           column * weight.depth + row * panel_width, count, weight.is_transposed ? length : 1);
    }
  };
  move_in_parallel((lines + span - 1) / span, [&](std::size_t task) {
    const std::int64_t start = static_cast<std::int64_t>(task) * span;
    for (std::int64_t line = start; line < std::min(start + span, lines); line += panel_width) {
      if (weight.is_transposed) {
        move_block(line, 0, weight.depth);
        continue;
      }
      for (std::int64_t column = 0; column < weight.columns; column += panel_width)
        move_block(column, line, std::min(line + panel_width, lines));
    }
  });
}

void copy_row(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
              std::int64_t count) {
  if (count == panel_width && from_stride == to_stride) {
    std::memcpy(to, from, panel_width * sizeof(float));
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
}

}  // namespace

ir::StoragePtr pack_weight(const ir::StoragePtr& source, const passes::PackedWeight& weight) {
  const auto pack = [weight](const void* plain, void* packed) {
    for_each_panel_row(weight, [&](auto from, auto to, auto count, auto stride) {
      float* row = static_cast<float*>(packed) + to;
      copy_row(static_cast<const float*>(plain) + from, stride, row, 1, count);
      std::fill(row + count, row + panel_width, 0.0F);
    });
  };
  const auto unpack = [weight](const void* packed, void* plain) {
    for_each_panel_row(weight, [&](auto to, auto from, auto count, auto stride) {
      copy_row(static_cast<const float*>(packed) + from, 1, static_cast<float*>(plain) + to, stride,
               count);
    });
  };
  const std::int64_t padded = (weight.columns + panel_width - 1) / panel_width * panel_width;
  return ir::Storage::pack(source, {padded * weight.depth * sizeof(float), pack, unpack});
}

}  // namespace sinter::targets
