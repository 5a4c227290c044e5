#include "schedulers/rules/cpu/unrolled.h"

#include <bit>
#include <cmath>

#include "schedulers/rules/unrolling.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Access;
using passes::Address;
using passes::axis_bit;
using passes::AxisSet;
using passes::Instruction;
using passes::none;

/// In additions, for the straight code of one vector.
constexpr std::int64_t most_unrolled_cost = 2000;
/// Along an axis this short, the other templates leave too many lanes idle.
constexpr int short_axis = 12;

/// One way through the kernel.
struct Course {
  int vector_axis = 0;
  AxisSet unrolled = 0;
  /// These two are of all unrolled points of one vector.
  std::int64_t cost = 0;
  double used_lanes = 1;
  /// Some access is not to neighbours, or some index is divided.
  bool is_irregular = false;
};

class UnrolledScheduler {
 public:
  UnrolledScheduler(passes::LoweredGroup& group, const Machine& machine, Choices& choices)
      : group_(group),
        kernel_(group.kernel),
        machine_(machine),
        choices_(choices),
        varying_(passes::varying_axes(kernel_)),
        inner_(passes::inner_axes_of(kernel_)),
        is_large_(repays_constants(group)) {}

  std::optional<ScheduledKernel> run(const LoopTemplate& usual) {
    using Kind = LoopTemplate::Kind;
    const int last = kernel_.outer_axes - 1;
    if (inner_ != 0 && shares_gathers(last, /*whole=*/true))
      return fits(along(last, 0)) ? std::optional(schedule(along(last, 0))) : std::nullopt;
    const auto is_short = [&](int axis) { return small_size(group_.dim(axis), short_axis); };
    if (usual.kind == Kind::rows || usual.kind == Kind::transposing) {
      const bool has_short_side = is_short(usual.vector_axis) ||
                                  (usual.kind == Kind::transposing && is_short(usual.staged_axis));
      const std::optional<Course> best = is_large_ && has_short_side ? cheapest() : std::nullopt;
      // Few results, of many terms between them, are no work for vectors.
      return best && 2 * best->used_lanes > machine_.lanes ? std::optional(schedule(*best))
                                                           : std::nullopt;
    }
    const Course plain = along(usual.vector_axis, 0);
    const bool is_awkward = plain.is_irregular || is_narrow(plain.vector_axis);
    if (const std::optional<Course> best = is_large_ && is_awkward ? cheapest() : std::nullopt)
      return schedule(*best);
    return inner_ != 0 && fits(plain) ? std::optional(schedule(plain)) : std::nullopt;
  }

 private:
  static bool fits(const Course& course) { return course.cost <= most_unrolled_cost; }
  bool is_narrow(int axis) const {
    return small_size(group_.dim(axis), machine_.lanes - 1).has_value();
  }
  bool varies(passes::ValueId value, int axis) const {
    return value != none && (varying_[value] & axis_bit(axis)) != 0;
  }
  bool is_gathered(const Address& address, int axis) const {
    return std::ranges::any_of(address.terms,
                               [&](const Address::Term& term) { return varies(term.value, axis); });
  }

  /// Vectors of strided elements are picked from whole ones, which masks keep within the buffer.
  bool shuffles(DType dtype) const {
    return is_large_ &&
           (machine_.architecture == Architecture::x86_64_avx512 ||
            (machine_.architecture == Architecture::x86_64_avx2 && size_of(dtype) >= 4));
  }

  /// Whether the gathers along `axis` have the same indices all along the axis before it, or with
  /// `whole` also the same values.
  bool shares_gathers(int axis, bool whole) const {
    if (axis == 0 || ir::estimate(group_.dim(axis)) < machine_.lanes / 2 ||
        ir::estimate(group_.dim(axis - 1)) < (whole ? 32 : 2))
      return false;
    bool gathers = false;
    for (passes::ValueId value = 0; value < std::ssize(varying_); ++value) {
      const Address& address = kernel_[value].address;
      if (whole ? passes::access_along(address, axis, varying_) != Access::scattered
                : !is_gathered(address, axis))
        continue;
      if (whole ? varies(value, axis - 1) : is_gathered(address, axis - 1)) return false;
      gathers = true;
    }
    return gathers && std::ranges::all_of(kernel_.stores, [&](const passes::Store& store) {
             return passes::access_along(store.address, axis, varying_) == Access::dense;
           });
  }

  /// Whether the unrolled points of a vector write all that lies between its lanes.
  bool fills_gaps(const Address& address, const Course& course, int stride) const {
    std::int64_t points = 1;
    for (const Address::Term& term : address.terms) {
      if (term.axis != none && (course.unrolled & axis_bit(term.axis)) != 0 &&
          small_size(group_.stride_along(address, term.axis), stride - 1))
        points *= group_.dim(term.axis).value();
    }
    return points == stride;
  }

  int cost_of_moving(const Address& address, DType dtype, bool is_store, Course& course) const {
    const int axis = course.vector_axis;
    if (passes::access_along(address, axis, varying_) != Access::scattered) return 1;
    course.is_irregular = true;
    const int lanes = static_cast<int>(std::ceil(course.used_lanes));
    if (is_gathered(address, axis)) return 2 * lanes;
    const std::optional<int> stride = small_size(group_.stride_along(address, axis));
    // Each lane has a cache line to itself.
    if (!stride) return 4 * lanes;
    if (!shuffles(dtype) || (is_store && !fills_gaps(address, course, *stride))) return 2 * lanes;
    return 1 + std::min(std::abs(*stride), lanes);
  }

  Course along(int axis, AxisSet unrolled_outer) const {
    constexpr int start_of_a_line = 8;
    const std::int64_t extent = std::max<std::int64_t>(ir::estimate(group_.dim(axis)), 1);
    const std::int64_t vectors = (extent + machine_.lanes - 1) / machine_.lanes;
    Course course{axis, unrolled_outer | inner_, start_of_a_line / vectors,
                  static_cast<double>(extent) / static_cast<double>(vectors)};
    for (passes::ValueId value = 0; value < std::ssize(varying_); ++value) {
      const Instruction& step = kernel_[value];
      const bool divides = step.kind == Instruction::Kind::quotient && varies(value, axis);
      course.is_irregular = course.is_irregular || divides;
      const int cost = step.kind == Instruction::Kind::load
                           ? cost_of_moving(step.address, step.dtype, false, course)
                           : unrolled_cost(group_, step);
      const AxisSet axes = varying_[value] | (step.is_reduction() ? inner_ : 0);
      course.cost += cost * points_on(group_, axes & course.unrolled);
    }
    for (const passes::Store& store : kernel_.stores) {
      const AxisSet axes = store.level == passes::Store::Level::inner ? inner_ : 0;
      course.cost += cost_of_moving(store.address, kernel_.buffers[store.buffer], true, course) *
                     points_on(group_, axes | unrolled_outer);
    }
    return course;
  }

  /// The short outer axes that some access goes through between two positions of `axis`.
  AxisSet interleaved_with(int axis) const {
    AxisSet axes = 0;
    const auto look_at = [&](const Address& address) {
      const std::optional<int> stride = small_size(group_.stride_along(address, axis));
      for (int other = 0; stride && other < kernel_.outer_axes; ++other) {
        if (small_size(group_.stride_along(address, other), std::abs(*stride) - 1) &&
            small_size(group_.dim(other), 2 * short_axis))
          axes |= axis_bit(other);
      }
    };
    for (const Instruction& step : kernel_.instructions) {
      if (step.kind == Instruction::Kind::load) look_at(step.address);
    }
    for (const passes::Store& store : kernel_.stores) look_at(store.address);
    return points_on(group_, axes) <= largest_small_size ? axes : 0;
  }

  std::optional<Course> cheapest() const {
    const auto cost_of_a_result = [&](const Course& course) {
      const auto points = static_cast<double>(points_on(group_, course.unrolled & ~inner_));
      return static_cast<double>(course.cost) / (course.used_lanes * points);
    };
    std::optional<Course> best;
    for (int axis = kernel_.outer_axes; axis-- > 0;) {
      for (const AxisSet unrolled : {AxisSet{0}, interleaved_with(axis)}) {
        const Course course = along(axis, unrolled);
        if (fits(course) && (!best || cost_of_a_result(course) < cost_of_a_result(*best)))
          best = course;
      }
    }
    return best;
  }

  Argument argument(const Dim& size) { return {group_.add_scalar(size)}; }

  std::vector<Argument> buffer_sizes() {
    std::vector<Argument> sizes(group_.buffers.size());
    for (const Instruction& step : kernel_.instructions) {
      if (step.kind == Instruction::Kind::load && !sizes[step.argument].exists() &&
          step.dtype == kernel_.buffers[step.argument] && shuffles(step.dtype))
        sizes[step.argument] = argument(group_.buffers[step.argument].elements);
    }
    return sizes;
  }

  ScheduledKernel schedule(const Course& course) {
    constexpr int length = 1024;
    const int axis = course.vector_axis;
    const Dim extent = group_.dim(axis);
    const bool is_one_vector = is_large_ && is_narrow(axis);
    Unrolled schedule{.vector_axis = axis, .lanes = extent == 1 ? 1 : machine_.lanes};
    if (is_one_vector) schedule.lanes = std::bit_ceil<unsigned>(extent.value());
    const bool fixes_sizes = is_large_ && (course.is_irregular || is_one_vector);
    schedule.constants =
        constants_for(group_, course.unrolled | (is_one_vector ? axis_bit(axis) : 0), fixes_sizes);
    if (fixes_sizes && course.is_irregular) schedule.buffer_sizes = buffer_sizes();
    schedule.strip_length = argument(length);

    Dim tasks = ir::ceil_divide(extent, length);
    Dim points = min(extent, length) * points_on(group_, course.unrolled);
    for (int other = 0; other < kernel_.outer_axes; ++other) {
      if ((course.unrolled & axis_bit(other)) != 0) {
        schedule.outer_axes.push_back(other);
      } else if (other < axis) {
        schedule.line_axis = other;
      }
    }
    for (int other = 0; other < kernel_.outer_axes; ++other) {
      if (other != axis && other != schedule.line_axis && (course.unrolled & axis_bit(other)) == 0)
        tasks = tasks * group_.dim(other);
    }
    if (schedule.line_axis != none) {
      const bool shares_values = shares_gathers(axis, /*whole=*/true);
      const bool shares_indices = !shares_values && shares_gathers(axis, /*whole=*/false);
      schedule.hoists = choices_.choose("hoists", shares_values || shares_indices, {0, 1});
      // What several lines gather from should stay in the first cache.
      const int most = choices_.choose("lines", shares_indices ? 8 : 64, {8, 16, 64, 256});
      const Dim lines = group_.dim(schedule.line_axis);
      const Dim task_lines = even_span(lines, ir::ceil_divide(lines, most), 1);
      schedule.task_lines = argument(task_lines);
      tasks = tasks * ir::ceil_divide(lines, task_lines);
      points = points * task_lines;
    }
    const int eagerness = choices_.choose("eagerness", 4, {1, 16});
    return {.schedule = std::move(schedule),
            .tasks = tasks,
            .grain = grain_for(points * cost_of_a_point(kernel_) * eagerness / 4)};
  }

  passes::LoweredGroup& group_;
  const passes::Kernel& kernel_;
  const Machine& machine_;
  Choices& choices_;
  std::vector<AxisSet> varying_;
  AxisSet inner_;
  bool is_large_;
};

}  // namespace

std::optional<ScheduledKernel> schedule_unrolled(passes::LoweredGroup& group,
                                                 const LoopTemplate& usual, const Machine& machine,
                                                 Choices& choices) {
  return can_unroll(group) ? UnrolledScheduler(group, machine, choices).run(usual) : std::nullopt;
}

}  // namespace sinter::schedulers::cpu
