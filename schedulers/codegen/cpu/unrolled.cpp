#include "schedulers/codegen/cpu/shuffled_points.h"
#include "schedulers/codegen/cpu/templates.h"

namespace sinter::codegen::cpu {
namespace {

/// Each vector of results, such as those of a pool, is computed in one run of straight code.
class Unrolled {
 public:
  Unrolled(const KernelContext& context, const schedulers::cpu::Unrolled& schedule)
      : context_(context), code_(context.code), schedule_(schedule), kernel_(context.kernel) {
    // Shuffled loads make no tests of their own, and the code is long enough.
    if (kernel_.inner_axes == 0 || !schedule.buffer_sizes.empty()) return;
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel_);
    passes::AxisSet within_a_line = passes::axis_bit(schedule.vector_axis);
    for (const int axis : schedule.outer_axes) within_a_line |= passes::axis_bit(axis);
    for (ValueId id = 0; id < std::ssize(varying); ++id) {
      const passes::Instruction& test = kernel_[id];
      if (test.kind == passes::Instruction::Kind::within &&
          kernel_[test.operands[0]].kind == passes::Instruction::Kind::index &&
          !kernel_[test.operands[0]].address.is_computed() && (varying[id] & within_a_line) == 0) {
        edge_tests_.push_back(id);
      }
    }
  }

  void emit(const Point& first, const Value& width, const Value& lines) const {
    const int axis = schedule_.line_axis;
    const auto along_lines = [&](const Point& start, const Body& body) {
      if (axis == none) return body(start);
      code_.repeat(lines,
                   [&](const Value& line) { body(start.with(axis, first.axes[axis] + line)); });
    };
    if (schedule_.hoists) {
      return along_width(first, width, [&](const Point& start) {
        along_lines(start, [&](const Point& vector) {
          by_edges(vector, [&](bool is_inside) { emit_vector(vector, is_inside); });
        });
      });
    }
    along_lines(first, [&](const Point& line) {
      by_edges(line, [&](bool is_inside) {
        along_width(line, width, [&](const Point& vector) { emit_vector(vector, is_inside); });
      });
    });
  }

 private:
  using Body = std::function<void(const Point&)>;

  void along_width(const Point& start, const Value& width, const Body& body) const {
    const int axis = schedule_.vector_axis;
    const int lanes = schedule_.lanes;
    // An extent is compiled in only if one vector covers it.
    if (const std::optional<int> extent = constant_of(context_.extent(axis))) {
      const Value zero = code_.index(0);
      return body(start.vector(
          axis, zero, lanes,
          *extent == lanes ? Value() : lanes_below(zero, context_.extent(axis), lanes)));
    }
    for_each_vector(start, axis, width, lanes,
                    [&](const Point& vector, const Value&) { body(vector); });
  }

  /// Most windows lie clear of the padding, and get code without the tests for it. An index is
  /// linear, so the corners tell.
  void by_edges(const Point& point, const std::function<void(bool is_inside)>& body) const {
    if (edge_tests_.empty()) return body(false);
    std::vector corners{point};
    for (int axis = kernel_.outer_axes; axis < kernel_.axes(); ++axis) {
      for (const Point& corner : std::vector(corners))
        corners.push_back(corner.with(axis, context_.extent(axis) - 1));
    }
    Value is_inside;
    for (const Point& corner : corners) {
      Evaluator evaluator(context_, corner);
      for (const ValueId test : edge_tests_) is_inside = both(is_inside, evaluator.value(test));
    }
    code_.when(is_inside, [&] { body(true); });
    code_.when(~is_inside, [&] { body(false); });
  }

  void emit_vector(const Point& vector, bool is_inside) const {
    ShuffledPoints points(context_, schedule_, vector);
    for (const ValueId test : edge_tests_) {
      if (is_inside) points.assume(test, Value(code_, Halide::Internal::const_true()));
    }
    points.emit();
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::cpu::Unrolled& schedule_;
  const passes::Kernel& kernel_;
  /// The tests of a position against an extent that a whole line shares.
  std::vector<ValueId> edge_tests_;
};

}  // namespace

void emit(const KernelContext& general, const schedulers::cpu::Unrolled& schedule,
          const Call& call) {
  const KernelContext context = with_constants(general, schedule.constants);
  std::vector<TiledAxis> tiled{{schedule.vector_axis, context[schedule.strip_length]}};
  for (const int axis : schedule.outer_axes) tiled.push_back({axis, context.extent(axis)});
  if (schedule.line_axis != none)
    tiled.push_back({schedule.line_axis, context[schedule.task_lines]});
  const Unrolled unrolled(context, schedule);
  for_each_task(context, call, tiled, [&](const Point& first, const std::vector<Value>& sizes) {
    unrolled.emit(first, sizes.front(), sizes.back());
  });
}

}  // namespace sinter::codegen::cpu
