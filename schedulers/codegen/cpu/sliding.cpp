#include <algorithm>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/codegen/numbers/products.h"

namespace sinter::codegen::cpu {
namespace {

using passes::Instruction;

ValueId only_sum_of(const passes::Kernel& kernel) {
  return static_cast<ValueId>(std::ranges::find_if(kernel.instructions, &Instruction::accumulates) -
                              kernel.instructions.begin());
}

/// The elements under the windows of several positions are those under the first one's, continued
/// past its last tap.
class SlidingWindows {
 public:
  SlidingWindows(const KernelContext& context, const schedulers::cpu::Sliding& schedule)
      : context_(context),
        code_(context.code),
        schedule_(schedule),
        line_axis_(context.kernel.outer_axes - 2),
        sum_(only_sum_of(context.kernel)),
        term_(context.kernel[context.kernel[sum_].operands[0]]),
        terms_(code_, term_.dtype == f32 ? f32 : u32, term_.dtype) {
    const passes::Kernel& kernel = context.kernel;
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
    for (ValueId id = 0; id < term_.operands[schedule.image_side]; ++id) {
      if (kernel[id].kind == Instruction::Kind::within &&
          kernel[kernel[id].operands[0]].kind == Instruction::Kind::index &&
          !kernel[kernel[id].operands[0]].address.is_computed() &&
          (varying[id] & passes::inner_axes_of(kernel)) != 0 &&
          (varying[id] & passes::axis_bit(line_axis_ + 1)) == 0)
        edge_tests_.push_back(id);
    }
  }

  void emit(const Point& first, const Value& lines, const Value& channels) const {
    const auto emit_from = [&](const Value& line, int count) {
      for_each_vector(first.with(line_axis_, first.axes[line_axis_] + line), line_axis_ + 1,
                      channels, schedule_.lanes,
                      [&](const Point& vector, const Value&) { emit_positions(vector, count); });
    };
    const Value blocks = lines / schedule_.together;
    code_.repeat(blocks, [&](const Value& block) {
      emit_from(block * schedule_.together, schedule_.together);
    });
    const Value done = blocks * schedule_.together;
    code_.repeat(lines - done, [&](const Value& line) { emit_from(done + line, 1); });
  }

 private:
  void emit_positions(const Point& first, int count) const {
    const Value zero(code_,
                     Halide::Internal::make_zero(terms_.element().with_lanes(schedule_.lanes)));
    std::vector<Cell> sums;
    sums.reserve(count);
    for (int i = 0; i < count; ++i) sums.emplace_back(zero);
    for_each_inner(context_, first, schedule_.tap_axis, [&](const Point& row) {
      // Padding mostly touches only the ends of a row. An index is linear, so two places tell.
      const int margin = schedule_.taps / 2 * schedule_.dilation;
      const Value is_inside =
          count > 1 && !first.mask.is_defined()
              ? both(passes_tests(row, margin), passes_tests(row, length_for(count) - 1 - margin))
              : Value();
      if (!is_inside.is_defined()) return add_row(row, sums, length_for(count));
      code_.when(is_inside, [&] { add_row(row, sums, margin); });
      code_.when(~is_inside, [&] { add_row(row, sums, length_for(count)); });
    });
    for (int i = 0; i < count; ++i) {
      Evaluator evaluator(context_, first.with(line_axis_, first.axes[line_axis_] + i));
      evaluator.bind(sum_, reinterpret(sums[i].get(), register_type(term_.dtype)));
      evaluator.store(passes::Store::Level::outer);
    }
  }

  int length_for(int count) const {
    return (count - 1) * schedule_.stride + (schedule_.taps - 1) * schedule_.dilation + 1;
  }

  Evaluator at(const Point& row, int place) const {
    const Point moved = row.with(line_axis_, row.axes[line_axis_] + place % schedule_.dilation);
    return {context_, moved.with(schedule_.tap_axis, code_.index(place / schedule_.dilation))};
  }

  Value passes_tests(const Point& row, int place) const {
    Evaluator evaluator = at(row, place);
    Value all;
    for (const ValueId test : edge_tests_) all = both(all, evaluator.value(test));
    return all;
  }

  /// Only `margin` places at each end are tested for padding.
  void add_row(const Point& row, const std::vector<Cell>& sums, int margin) const {
    const int side = schedule_.image_side;
    const auto factor = [&](Evaluator& evaluator, int which) {
      return reinterpret(evaluator.vector(term_.operands[which]), terms_.element());
    };
    const auto count = static_cast<int>(sums.size());
    const int length = length_for(count);
    std::vector<Value> weights;
    for (int place = 0; place < length; ++place) {
      Evaluator evaluator = at(row, place);
      if (place == std::ssize(weights) * schedule_.dilation && std::ssize(weights) < schedule_.taps)
        weights.push_back(factor(evaluator, 1 - side));
      for (const ValueId test : edge_tests_) {
        if (place >= margin && place < length - margin)
          evaluator.bind(test, Value(code_, Halide::Internal::const_true()));
      }
      for (int i = 0; i < count; ++i) {
        const int distance = place - i * schedule_.stride;
        const int tap = distance / schedule_.dilation;
        if (distance < 0 || distance % schedule_.dilation != 0 || tap >= schedule_.taps) continue;
        const Value element = factor(evaluator, side);
        sums[i].set(side == 0 ? terms_.add_whole(element, weights[tap], sums[i].get())
                              : terms_.add_whole(weights[tap], element, sums[i].get()));
      }
    }
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::cpu::Sliding& schedule_;
  int line_axis_;
  ValueId sum_;
  const Instruction& term_;
  Terms terms_;
  /// The tests of a place in the window against an extent that all lanes share.
  std::vector<ValueId> edge_tests_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Sliding& schedule,
          const Call& call) {
  const int channel_axis = context.kernel.outer_axes - 1;
  const SlidingWindows windows(context, schedule);
  for_each_task(context, call,
                {{channel_axis - 1, context[schedule.task_lines]},
                 {channel_axis, context[schedule.strip_length]}},
                [&](const Point& first, const std::vector<Value>& sizes) {
                  windows.emit(first, sizes[0], sizes[1]);
                });
}

}  // namespace sinter::codegen::cpu
