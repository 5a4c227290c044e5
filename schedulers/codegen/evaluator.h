#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/fusion/kernel.h"
#include "schedulers/codegen/accumulator.h"
#include "schedulers/codegen/arithmetic.h"
#include "schedulers/rules/schedule_parts.h"

namespace sinter::codegen {

using passes::none;
using passes::ValueId;

/// A kernel, and its arguments as the code sees them.
struct KernelContext {
  Code& code;
  const passes::Kernel& kernel;
  std::vector<Memory> buffers;
  std::vector<Value> scalars;

  const Value& extent(int axis) const { return scalars[axis]; }
  const Value& operator[](schedulers::Argument argument) const { return scalars[argument.number]; }
};

/// A point of the loop nest, or a vector of points along one axis.
struct Point {
  /// For the vector axis, the position of the first lane. Every other position must be in range.
  std::vector<Value> axes;
  int vector_axis = none;
  int lanes = 1;
  /// How far apart the lanes are; undefined if they are neighbours.
  Value lane_stride;
  /// The lanes that are in range; undefined if all are.
  Value mask;
  /// If defined: whether the stores, which are aligned then, are to pass by the caches.
  Value streams;

  /// The single point at which every axis is 0.
  static Point origin(const KernelContext& context) {
    return {std::vector<Value>(context.kernel.axes(), context.code.index(0))};
  }
  Point with(int axis, const Value& position) const {
    Point moved = *this;
    moved.axes[axis] = position;
    return moved;
  }
  Point vector(int axis, const Value& first, int count, const Value& in_range = {},
               const Value& stride = {}) const {
    return {with(axis, first).axes, axis, count, stride, in_range};
  }
};

/// Runs `body` at each combination of the inner axes other than `skipped`.
void for_each_inner(const KernelContext& context, const Point& point, int skipped,
                    const std::function<void(const Point&)>& body);

/// Emits a kernel's instructions at one point, each at most once and only when asked for. A value
/// that is the same in all lanes stays a scalar, and LLVM hoists what a loop does not change.
class Evaluator {
 public:
  Evaluator(const KernelContext& context, Point point);

  /// Supplies a value that the template has computed: a reduction, or something that it staged.
  void bind(ValueId id, const Value& value) { values_[id] = value; }
  /// Takes the divisions that `earlier` has emitted and that do not vary along `axis`, the only one
  /// on which the two points differ. A compiler does not move them out of a loop by itself.
  void keep_divisions(const Evaluator& earlier, int axis);
  /// Emits such divisions, if they are of the loop axes alone.
  void start_divisions(int axis);
  Value value(ValueId id);
  /// The value in every lane.
  Value vector(ValueId id) { return spread(value(id), point_.lanes); }
  /// From now on, bad indices are only reported by `report_bad_indices`. No branch then keeps the
  /// loads that follow from starting.
  void put_off_reports() { reports_.emplace(); }
  void report_bad_indices();
  /// Emits the plain loads among `values`, so that they are in flight together.
  void start_loads(const std::vector<bool>& values);
  /// Asks for the memory of the dense loads that vary along `axis`, or of the dense inner stores.
  /// The point need not be in range.
  void prefetch_loads(int axis);
  void prefetch_stores();
  /// The same for the element that `id` is chiefly made from, at a single point.
  void prefetch_source(ValueId id);
  Value index_of(const passes::Address& address);

  void accumulate(const Accumulator& accumulator, const Value& slot = {});
  /// Emits all loads for the stores of `level` before any store, which may overwrite them.
  void store(passes::Store::Level level);
  /// Makes one store, of a value that the template supplies.
  void write(const passes::Store& store, const Value& value);

 private:
  /// Either the first of neighbouring elements, or one index for all lanes or for each.
  struct Location {
    Value index;
    bool is_dense = false;
    /// On CUDA, for lanes that lie apart. LLVM finds constant offsets only in scalar indices.
    Value first;
    Value step;

    Value of_lane(int lane) const { return first + step * lane; }
  };

  Location locate(const passes::Address& address);
  void prefetch(int buffer, DType dtype, const passes::Address& address, int axis);

  Value guard_of(ValueId guard) { return guard == none ? Value() : value(guard); }
  Value is_near(ValueId guard);
  Value shared_part_of(ValueId guard);
  Value compute(const passes::Instruction& instruction);
  Value checked(const passes::Instruction& instruction);
  Value load(const passes::Instruction& instruction);
  Value load_masked(const Memory& memory, Type element, const Value& index, const Value& mask,
                    const Value& is_wanted) const;
  Value load_each_lane(const Memory& memory, Type element, const Location& location,
                       const Value& mask) const;

  const KernelContext* context_;
  Point point_;
  std::vector<Value> values_;
  std::optional<std::vector<std::function<void()>>> reports_;
};

}  // namespace sinter::codegen
