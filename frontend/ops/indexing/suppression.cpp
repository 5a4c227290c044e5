#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include <limits>
#include <tuple>

#include "frontend/core/found_sizes.h"
#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

// Each pair of an image and a class is a *list* of boxes, and all lists are worked on at once.
// Boxes lie as five planes, [5, lists, boxes]: two least coordinates, two greatest, and the area.
namespace sinter {
namespace {

using namespace frontend;

/// Boxes that are settled at a time. Among themselves they take this squared, a few times over.
constexpr int boxes_in_a_turn = 128;

Tensor planes_of(const Tensor& boxes) {
  const Tensor corners = moveaxis(boxes, -1, 0);
  const Tensor low = minimum(narrow(corners, 0, 0, 2), narrow(corners, 0, 2, 2));
  const Tensor high = maximum(narrow(corners, 0, 0, 2), narrow(corners, 0, 2, 2));
  return concatenate({low, high, expand_dims((high[0] - low[0]) * (high[1] - low[1]), 0)}, 0);
}

/// [lists, later, earlier]: whether the earlier box would suppress the later one.
Tensor suppresses(const Tensor& later, const Tensor& earlier, const Tensor& overlap) {
  const Tensor a = expand_dims(later, 3);
  const Tensor b = expand_dims(earlier, 2);
  // One instruction each, as they need not pass a NaN on: the area does.
  const auto smaller = [](const Tensor& x, const Operand& y) { return where(x < y, x, y); };
  const auto larger = [](const Tensor& x, const Operand& y) { return where(x > y, x, y); };
  const auto shared_along = [&](int axis) {
    return larger(smaller(a[2 + axis], b[2 + axis]) - larger(a[axis], b[axis]), 0);
  };
  const Tensor shared = shared_along(0) * shared_along(1);
  return (shared > 0) & (shared / (a[4] + b[4] - shared) > overlap);
}

/// Which of the `alive` boxes of one turn stay. Each round settles at least the next of them.
Tensor survivors(const Tensor& boxes, const Tensor& alive, const Tensor& overlap) {
  const Tensor own = iota(boxes_in_a_turn);
  const Tensor threats = suppresses(boxes, boxes, overlap) & (own < expand_dims(own, 1));
  using Round = std::pair<Tensor, Tensor>;  // Whether it changed anything, and what stays.
  const auto next = [&](const Round& last) {
    const Tensor stays = alive & ~any(threats & expand_dims(last.second, 1), 2);
    return Round(any(stays != last.second), stays);
  };
  return while_loop([](const Round& last) { return last.first; }, next, Round(any(alive), alive))
      .second;
}

/// `into`, with the `chosen` of `values` at `ranks` of the last axis. That ends in spare places,
/// one for each value, so that no two writes meet.
Tensor with_chosen(const Tensor& into, const Tensor& values, const Tensor& chosen,
                   const Tensor& ranks) {
  const Dim count = values.shape(-1);
  const Tensor places = where(chosen, ranks, iota(count) + (into.shape(-1) - count));
  return record(ir::Op::scatter, {into, broadcast(places, values.shape()), values},
                ir::ScatterAttributes{.axis = into.rank() - 1, .unique = true});
}

/// For each list, the positions of the boxes that take part, by falling score, and their number.
std::pair<Tensor, Tensor> candidates(const Tensor& scores, const Tensor& least) {
  const Dim lists = scores.shape(0);
  const Dim boxes = scores.shape(1);
  if (!least.is_defined())
    return {argsort(scores, 1, Order::descending),
            broadcast(as_dtype(Operand(boxes), i64), {lists})};
  const Tensor passes = scores > reshaped(least, {});
  const Tensor counts = sum(passes, 1);
  const Dim most = read_extent(max(pad(counts, {{1, 0}})), boxes, "candidates");
  const Tensor positions =
      narrow(with_chosen(zeros({lists, most + boxes}, {i64, scores.device()}),
                         broadcast(iota(boxes), scores.shape()), passes, cumsum(passes, 1) - 1),
             1, 0, most);
  const Tensor keys =
      where(iota(most) < expand_dims(counts, 1), take_along_axis(scores, positions, 1),
            -std::numeric_limits<double>::infinity());
  return {take_along_axis(positions, argsort(keys, 1, Order::descending), 1), counts};
}

/// For each list of `boxes`, the first `counts` of which take part: the places of those that are
/// kept, followed by others, and their number.
std::pair<Tensor, Tensor> kept_places(const Tensor& boxes, const Tensor& counts,
                                      const Tensor& overlap, const Tensor& most) {
  const Dim lists = boxes.shape(1);
  const Dim length = boxes.shape(2);
  const Tensor padded = pad(boxes, {{0, 0}, {0, 0}, {0, boxes_in_a_turn}});
  // The next place, and of the kept boxes their number, their planes and their places. A box of
  // zeros suppresses none.
  using Progress = std::tuple<Tensor, Tensor, Tensor, Tensor>;
  const auto has_more = [&](const Progress& now) {
    return any((std::get<0>(now) < counts) & (std::get<1>(now) < most));
  };
  const auto turn = [&](const Progress& now) {
    const auto& [start, kept, kept_boxes, places] = now;
    const Tensor own = start + iota(boxes_in_a_turn);
    const Tensor these = take(padded, own, 2);
    const Tensor earlier =
        narrow(kept_boxes, 2, 0, read_extent(max(pad(kept, {{1, 0}})), length, "kept_so_far"));
    const Tensor alive =
        (own < expand_dims(counts, 1)) & ~any(suppresses(these, earlier, overlap), 2);
    const Tensor stays = survivors(these, alive, overlap);
    const Tensor ranks = expand_dims(kept, 1) + cumsum(stays, 1) - 1;
    const Tensor chosen = stays & (ranks < most);
    return Progress(start + boxes_in_a_turn, kept + sum(chosen, 1),
                    with_chosen(kept_boxes, these, chosen, ranks),
                    with_chosen(places, broadcast(own, chosen.shape()), chosen, ranks));
  };
  const TensorOptions whole{i64, boxes.device()};
  const Progress last =
      while_loop(has_more, turn,
                 Progress(zeros({}, whole), zeros({lists}, whole), zeros_like(padded),
                          zeros({lists, padded.shape(2)}, whole)));
  return {narrow(std::get<3>(last), 1, 0, length), std::get<1>(last)};
}

}  // namespace

Tensor non_max_suppression(const Operand& boxes, const Operand& scores, const Operand& overlap,
                           const SuppressionOptions& options) {
  const OpCall call("non_max_suppression", boxes);
  if (boxes.rank() != 3 || scores.rank() != 3 || boxes.shape(2) != 4 ||
      !may_match(boxes.shape(0), scores.shape(0)) || !may_match(boxes.shape(1), scores.shape(2))) {
    refuse("expected boxes of [images, n, 4] and scores of [images, classes, n], got {} and {}",
           boxes.shape(), scores.shape());
  }
  for (const Tensor& number : {Tensor(overlap), options.most, options.least_score}) {
    if (number.is_defined() && number.elements() != 1)
      refuse("expected one number for each limit, got {}", number.shape());
  }
  const Dim images = scores.shape(0);
  const Dim classes = scores.shape(1);
  const Dim count = scores.shape(2);
  if (count == 0) return zeros({0, 3}, {i64, scores.device()});
  const Tensor planes = planes_of(widened(stop_gradient(matched(boxes, {images, count, 4}))));
  const auto [order, counts] = candidates(
      reshaped(widened(stop_gradient(scores)), {images * classes, count}), options.least_score);
  const Dim length = order.shape(1);
  const Tensor sorted =
      reshaped(take_along_axis(planes, reshaped(order, {1, images, classes * length}), 2),
               {5, images * classes, length});
  const Tensor most =
      options.most.is_defined() ? reshaped(as_dtype(options.most, i64), {}) : Operand(count);
  const auto [places, kept] =
      kept_places(sorted, counts, as_dtype(reshaped(overlap, {}), planes.dtype()), most);

  Dim most_each = length;
  if (const std::optional<ir::Scalar> limit = literal_value(most))
    most_each = min(length, std::max<std::int64_t>(limit->to_int64(), 0));
  const std::vector<Tensor> rows =
      nonzero(iota(length) < expand_dims(kept, 1),
              read_extent(sum(kept), images * classes * most_each, "kept"));
  const Tensor& list = rows[0];
  const Tensor positions = order[{list, places[{list, rows[1]}]}];
  return stack({trunc_divide(list, classes), fmod(list, classes), positions}, 1);
}

Tensor nms(const Operand& boxes, const Operand& scores, const Operand& overlap) {
  const OpCall call("nms", boxes);
  if (boxes.rank() != 2 || scores.rank() != 1)
    refuse("expected boxes of [n, 4] and scores of [n], got {} and {}", boxes.shape(),
           scores.shape());
  return non_max_suppression(expand_dims(boxes, 0), expand_dims(scores, {0, 1}),
                             overlap)[{Slice{}, 2}];
}

}  // namespace sinter
