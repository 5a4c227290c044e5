#pragma once

#include <functional>
#include <vector>

#include "schedulers/codegen/evaluator.h"
#include "schedulers/rules/cpu/schedules.h"

namespace sinter::codegen::cpu {

/// What a CPU kernel is called with, beside its arguments.
struct Call {
  Value scratch;  ///< An address.
  Value first_task;
  Value end_task;
};

// One for each template.
void emit(const KernelContext& context, const schedulers::cpu::Pointwise& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Transposing& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Columns& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Panels& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Unrolled& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Rows& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::ShortRows& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::FarRows& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Matmul& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::CodedMatmul& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::TileMatmul& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Sliding& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Unpacking& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Fourier& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Attention& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Scan& schedule, const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::Stepwise& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::SortRuns& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::SortMerge& schedule,
          const Call& call);
void emit(const KernelContext& context, const schedulers::cpu::SortTies& schedule,
          const Call& call);

/// Counts through positions in row-major order, in steps of `spans`. Only the first, which is
/// number `count`, is found by dividing.
class Odometer {
 public:
  Odometer(std::vector<Value> extents, std::vector<Value> spans, Value count);

  std::vector<Value> positions() const;
  void advance(const std::vector<Value>& from) const;

 private:
  std::vector<Value> extents_;
  std::vector<Value> spans_;
  std::vector<Cell> positions_;
};

/// An outer axis of which a task covers `span` positions, not one.
struct TiledAxis {
  int axis = 0;
  Value span;
};

/// Runs `body` for each task, with the first point that it covers and its size along each of
/// `tiled`.
void for_each_task(
    const KernelContext& context, const Call& call, const std::vector<TiledAxis>& tiled,
    const std::function<void(const Point& first, const std::vector<Value>& sizes)>& body);

/// Neighbouring outer axes, of which a task covers `span` positions in row-major order.
struct TiledAxes {
  int count = 1;
  Value span;
};

/// The same for the last outer axes, which are a product's rows and columns. In the first point,
/// the finest axis of each counts through all of them.
void for_each_block(
    const KernelContext& context, const Call& call, const TiledAxes& rows, const TiledAxes& columns,
    const std::function<void(const Point& first, const std::vector<Value>& sizes)>& body);

/// Runs `body` over `count` positions of `axis` from `first`: whole vectors, then one masked
/// vector. It is also told the vector's offset from `first`.
void for_each_vector(const Point& first, int axis, const Value& count, int lanes,
                     const std::function<void(const Point& vector, const Value& offset)>& body);

/// The vectors in which a schedule stores its results.
struct StoredVectors {
  int axis = 0;
  int lanes = 1;
  schedulers::Argument streams;
};

/// The same for a body that makes the stores of `level`. If they stream, a masked vector also leads
/// up to the first whole cache line.
void for_each_stored_vector(
    const KernelContext& context, const StoredVectors& vectors, passes::Store::Level level,
    const Point& first, const Value& count,
    const std::function<void(const Point& vector, const Value& offset)>& body);

/// The lanes of a vector at `offset` that lie below `count`.
Value lanes_below(const Value& offset, const Value& count, int lanes);

}  // namespace sinter::codegen::cpu
