#include <sinter/control_flow.h>

#include <algorithm>
#include <map>

#include "frontend/onnx/operators/support.h"
#include "frontend/transforms/region.h"
#include "graph/control.h"
#include "graph/found_sizes.h"

namespace sinter::onnx {
namespace {

using passes::join;
using passes::part_of;

/// Exporters write a greater count for "no limit".
constexpr std::int64_t most_counted_steps = 1 << 20;
/// A scan cannot stop early, so it goes idly through the rest of its steps.
constexpr std::int64_t most_idle_steps = 4096;
constexpr std::int64_t most_unrolled_steps = 4096;
constexpr std::int64_t rows_in_first_block = 16;

/// A loop's *state* is what its body takes: the step, the condition, and then the carries.
constexpr std::size_t first_carry = 2;

Values first_state(const Node& node) {
  if (node.values().size() < 2) fail("expected at least 2 inputs, got {}", node.values().size());
  Values state = node.values();
  state[0] = zeros({}, i64);
  state[1] = node.has_input(1) ? scalar_at(node, 1) : tensor(true);
  return state;
}

/// For a body that is not the same at each step, such as one that adds to a sequence.
Values unrolled(const Node& node) {
  Values state = first_state(node);
  const std::size_t carried = state.size() - 1;
  std::vector<Tensors> collected(node.graph("body").outputs.size() - carried);
  const std::int64_t steps = node.has_input(0) ? node.integer_at(0) : Dim::unbounded;
  for (std::int64_t step = 0; step < steps && is_true(node, state[1].as_tensor()); ++step) {
    if (step == most_unrolled_steps) fail("it has over {} steps", step);
    state[0] = tensor(step);
    const Values results = node.call(node.graph("body"), state);
    std::copy_n(results.begin(), carried, state.begin() + 1);
    for (std::size_t i = 0; i < collected.size(); ++i)
      collected[i].push_back(results[carried + i].as_tensor());
  }
  Values results(state.begin() + first_carry, state.end());
  for (const Tensors& steps_of_one : collected) {
    if (steps_of_one.empty()) fail("it takes no step, so what it collects has no shape");
    results.emplace_back(stack(steps_of_one));
  }
  return results;
}

/// Records a Loop as a scan where it can, since that has reverse derivatives, and otherwise as a
/// `while_loop`. What one step collects are its *rows*.
class LoopRecorder {
 public:
  explicit LoopRecorder(const Node& node) : node_(node), first_(tensors_of(first_state(node))) {
    const frontend::Region probe(first_, [&](const Tensors& state) {
      const auto [next, rows] = advance(state);
      return join(next, rows);
    });
    const std::vector<ir::TensorType> types = ir::output_types(probe.graph);
    is_steady_ = part_of(types, 0, first_.size()) == frontend::types_of(first_);
    rows_ = part_of(types, first_.size());
    std::vector<Dim> symbols;
    for (const ir::TensorType& row : rows_) {
      for (const Dim& extent : row.shape) ir::collect_symbols(extent, symbols);
    }
    for (const Dim& size : ir::sizes_defined_in(probe.graph))
      is_steady_ = is_steady_ && std::ranges::count(symbols, size) == 0;
    if (node.has_input(0)) most_steps_ = known_at(0);
    if (most_steps_) most_steps_ = max(*most_steps_, 0);
    if (most_steps_ && most_steps_->lower_bound() > most_counted_steps) most_steps_.reset();
    starts_ = node.has_input(1) ? known_at(1) : Dim(1);
  }

  Tensors record() {
    if (!is_steady_) return step_by_step();
    if (const std::optional<Dim> steps = known_steps()) return counted(*steps);
    if (rows_.empty()) return step_by_step();
    if (node_.has_input(0) && !may_stop_) {
      const Tensor steps = maximum(scalar_at(node_, 0), 0);
      return counted(node_.size(starts_ == Dim(1) ? steps : where(first_[1], steps, 0),
                                most_steps_.value_or(Dim::unbounded)));
    }
    const bool is_short = most_steps_ && most_steps_->lower_bound() <= most_idle_steps;
    return is_short ? counted_until_it_stops() : block_by_block();
  }

 private:
  using Step = std::pair<Tensors, Tensors>;  // The next state, and the rows.

  /// A value that the import was given is built in only if it decides a shape.
  std::optional<Dim> known_at(std::size_t index) const {
    if (!is_steady_ || !rows_.empty()) return node_.amount_at(index).known;
    const std::optional<Known> known = node_.folder().find(scalar_at(node_, index));
    return known && known->dims() ? std::optional(known->dims()->at(0)) : std::nullopt;
  }

  std::optional<Dim> known_steps() const {
    if (may_stop_ || !most_steps_ || !starts_) return std::nullopt;
    return ir::known_at_most(one_if_filled(*most_steps_), *starts_) ? *most_steps_
                                                                    : *most_steps_ * *starts_;
  }

  Tensor goes_on(const Tensors& state) const {
    return node_.has_input(0) ? state[1] && state[0] < scalar_at(node_, 0) : state[1];
  }

  /// `state` may have more tensors behind it.
  Step advance(const Tensors& state) {
    const Tensors given =
        join(Tensors{state[0], tensor(true)}, part_of(state, first_carry, first_.size()));
    const Tensors results = tensors_of(node_.call(node_.graph("body"), values_of(given)));
    const Tensor condition = reshape(results[0], {});
    const std::optional<Known> known = node_.folder().find(condition);
    may_stop_ = may_stop_ || !known || known->dims() != std::vector<Dim>{1};
    return {join(Tensors{state[0] + 1, condition}, part_of(results, 1, first_.size() - 1)),
            part_of(results, first_.size() - 1)};
  }

  /// For each kind of row, zeros with `leading` axes before its own.
  Tensors blank_rows(const Shape& leading) const {
    Tensors blanks;
    for (const ir::TensorType& row : rows_)
      blanks.push_back(zeros(joined(leading, row.shape), {row.dtype, node_.device()}));
    return blanks;
  }

  Tensors counted(const Dim& steps) {
    const auto step = [&](const Tensors& carries, const Tensor& number) {
      const auto [next, rows] = advance(join(Tensors{number, tensor(true)}, carries));
      return Step(part_of(next, first_carry), rows);
    };
    const auto [last, rows] = scan(step, part_of(first_, first_carry), iota(steps));
    return join(last, rows);
  }

  Tensors counted_until_it_stops() {
    const auto step = [&](const Tensors& state, const Tensor& /*number*/) {
      return cond(
          state[1], [&] { return advance(state); }, [&] { return Step(state, blank_rows({})); });
    };
    const auto [last, rows] = scan(step, first_, iota(*most_steps_));
    const Dim steps = node_.size(last[0], *most_steps_);
    Tensors results = part_of(last, first_carry);
    for (const Tensor& all : rows) results.push_back(narrow(all, 0, 0, steps));
    return results;
  }

  /// Takes steps until `room` rows are full. Gives the state, and the rows that were collected.
  Step fill_block(const Tensors& before, const Dim& room) {
    const auto fill = [&](const Tensors& now) {
      auto [next, rows] = advance(now);
      for (const Tensor& row : rows)
        next.push_back(slice_update(now[next.size()], expand_dims(row, 0), 0, now[0] - before[0]));
      return next;
    };
    const Tensors after =
        while_loop([&](const Tensors& now) { return goes_on(now) && now[0] - before[0] < room; },
                   fill, join(part_of(before, 0, first_.size()), blank_rows({room})));
    const Dim used = node_.size(after[0] - before[0], room);
    Tensors rows;
    for (const Tensor& block : part_of(after, first_.size()))
      rows.push_back(narrow(block, 0, 0, used));
    return {part_of(after, 0, first_.size()), rows};
  }

  /// Each block is as long as all before it, so a row is copied only a few times.
  Tensors block_by_block() {
    const auto add_block = [&](const Tensors& now) {
      auto [next, blocks] = fill_block(now, max(now.back().shape(0), rows_in_first_block));
      for (const Tensor& block : blocks) {
        const Tensor all = concatenate({now[next.size()], block});
        next.push_back(most_steps_ ? narrow(all, 0, 0, min(all.shape(0), *most_steps_)) : all);
      }
      return next;
    };
    return part_of(while_loop(std::bind_front(&LoopRecorder::goes_on, this), add_block,
                              join(first_, blank_rows({0}))),
                   first_carry);
  }

  /// Notes the extents that each step changes by the same amount. They never pass what the last
  /// step gives, and saying so bounds their memory.
  void limit_growth(const Tensors& first, const Tensors& now, Tensors& next) {
    growth_.clear();
    for (std::size_t i = first_carry; most_steps_ && i < next.size(); ++i) {
      for (int axis = 0; axis < std::min(now[i].rank(), next[i].rank()); ++axis) {
        const Dim extent = next[i].shape(axis);
        const Dim growth = extent - now[i].shape(axis);
        if (now[i].shape(axis) == first[i].shape(axis) || ir::has_found_symbol(growth)) continue;
        growth_[{i, axis}] = growth;
        const Dim most = first[i].shape(axis) + *most_steps_ * max(growth, 0);
        next[i] = narrow(next[i], axis, 0, min(extent, most));
      }
    }
  }

  /// Only a step tells the shape of a row here, so the rows start out with no elements on any axis.
  Tensors step_by_step() {
    Tensors first = first_;
    for (const ir::TensorType& row : rows_)
      first.push_back(zeros(std::vector<Dim>(row.shape.size() + 1), {row.dtype, node_.device()}));
    const auto step = [&](const Tensors& now) {
      auto [next, rows] = advance(now);
      for (const Tensor& row : rows) {
        const Tensor& earlier = now[next.size()];
        const Shape shape = joined({earlier.shape(0)}, row.shape());
        const Tensor flat = with_extent(node_, flatten(earlier), 0, shape.elements());
        next.push_back(concatenate({reshape(flat, shape), expand_dims(row, 0)}));
      }
      limit_growth(first, now, next);
      return next;
    };
    Tensors last = while_loop(std::bind_front(&LoopRecorder::goes_on, this), step, first);
    if (const std::optional<Dim> steps = known_steps()) {
      for (const auto& [place, growth] : growth_) {
        const auto [i, axis] = place;
        last[i] = narrow(last[i], axis, 0, first[i].shape(axis) + *steps * growth);
      }
    }
    return part_of(last, first_carry);
  }

  const Node& node_;
  Tensors first_;
  std::vector<ir::TensorType> rows_;
  /// The carries keep their shapes, and those of the rows are known beforehand.
  bool is_steady_ = false;
  bool may_stop_ = false;  ///< Before its count is reached.
  std::optional<Dim> most_steps_;
  std::optional<Dim> starts_;  ///< The first condition, as 0 or 1.
  /// By the position in the state, and the axis.
  std::map<std::pair<std::size_t, int>, Dim> growth_;
};

Values loop(const Node& node) {
  const std::size_t carried = first_state(node).size() - 1;
  if (node.graph("body").outputs.size() < carried)
    expect_count(node.graph("body").outputs.size(), carried, "results of the body");
  if (std::ranges::any_of(node.values(), [](const Value& each) { return each.items.has_value(); }))
    return unrolled(node);
  const std::size_t assumed_before = node.conditions().size();
  try {
    return values_of(LoopRecorder(node).record());
  } catch (const Error& error) {
    // The step may decide an axis, or a position in a sequence.
    node.conditions().resize(assumed_before);
    try {
      return unrolled(node);
    } catch (const Error& reason) {
      fail("{}; and to unroll the loop, {}", error.what(), reason.what());
    }
  }
}

}  // namespace

Operators loop_operators() {
  return {{"Loop", loop, "body"}};
}

}  // namespace sinter::onnx
