#include "passes/axis_order.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "graph/infer_type.h"
#include "graph/types/symbolic.h"

namespace sinter::passes {
namespace {

/// Elements that follow each other both in the tensor and, at even steps, in memory.
struct Stretch {
  Dim extent;
  int place = 0;  ///< Orders stretches in memory.
};

std::deque<Stretch> stretches_of(const Shape& inner, const std::vector<int>& axes) {
  std::deque<Stretch> stretches;
  int next = -1;
  for (const int axis : axes) {
    if (inner[axis] == 1) continue;
    if (axis == next) {
      stretches.back().extent = stretches.back().extent * inner[axis];
    } else {
      stretches.push_back({inner[axis], axis});
    }
    for (next = axis + 1; next < inner.rank() && inner[next] == 1;) ++next;
  }
  return stretches;
}

}  // namespace

std::vector<int> AxisOrder::permutation() const {
  std::vector<int> axes;
  for (const std::vector<int>& own : parts) axes.insert(axes.end(), own.begin(), own.end());
  return axes;
}

AxisOrder AxisOrder::permuted(const std::vector<int>& axes) const {
  AxisOrder order{inner, {}};
  for (const int axis : axes) order.parts.push_back(parts[axis]);
  return order;
}

bool AxisOrder::is_plain() const {
  std::vector<int> axes = permutation();
  std::erase_if(axes, [&](int axis) { return inner[axis] == 1; });
  return std::ranges::is_sorted(axes);
}

std::optional<AxisOrder> order_of_axes(const Shape& inner, const std::vector<int>& axes,
                                       const Shape& shape) {
  if (inner.elements() != shape.elements() || shape.elements() == 0) return std::nullopt;
  std::deque<Stretch> stretches = stretches_of(inner, axes);
  int innermost = -1;
  for (const Stretch& stretch : stretches) innermost = std::max(innermost, stretch.place);

  struct Part : Stretch {
    int axis = 0;
    int number = 0;
  };
  std::vector<Part> parts;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int number = 0;
    if (shape[axis] == 1) {
      // If it is repeated later, that is best done beside the axis before it, but not innermost.
      const int place = parts.empty() ? -1 : std::min(parts.back().place, innermost - 1);
      parts.push_back({{1, place}, axis});
    }
    for (Dim rest = shape[axis]; rest != 1; ++number) {
      if (stretches.empty()) return std::nullopt;
      Stretch& stretch = stretches.front();
      if (const std::optional<Dim> more = ir::exact_quotient(rest, stretch.extent)) {
        parts.push_back({stretch, axis, number});
        stretches.pop_front();
        rest = *more;
      } else if (const std::optional<Dim> left = ir::exact_quotient(stretch.extent, rest)) {
        parts.push_back({{std::exchange(rest, 1), stretch.place}, axis, number});
        stretch.extent = *left;
      } else {
        return std::nullopt;
      }
    }
  }
  if (std::ssize(parts) > ir::max_rank) return std::nullopt;

  std::ranges::stable_sort(parts, {}, &Part::place);
  AxisOrder order{{}, std::vector<std::vector<int>>(shape.size())};
  for (const Part& part : parts) order.parts[part.axis].emplace_back();
  for (const Part& part : parts) {
    order.parts[part.axis][part.number] = order.inner.rank();
    order.inner.push_back(part.extent);
  }
  return order;
}

std::vector<int> ranks_of(const std::vector<int>& values) {
  std::vector<int> ranks;
  ranks.reserve(values.size());
  for (const int value : values) {
    ranks.push_back(
        static_cast<int>(std::ranges::count_if(values, [&](int other) { return other < value; })));
  }
  return ranks;
}

}  // namespace sinter::passes
