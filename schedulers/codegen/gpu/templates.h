#pragma once

#include "passes/fusion/kernel_analysis.h"
#include "passes/stages/program.h"
#include "schedulers/codegen/evaluator.h"
#include "schedulers/rules/gpu/schedules.h"

namespace sinter::codegen::gpu {

/// Where a thread is in its launch.
struct Thread {
  Value block;
  Value index;
  Memory shared;
  int count = 0;  ///< In the block.
};

// One for each template.
void emit(const KernelContext& context, const schedulers::gpu::Pointwise& schedule,
          const Thread& thread);
void emit(const KernelContext& general, const schedulers::gpu::Unrolled& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Transposing& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Columns& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Scatter& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Rows& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::VectorProduct& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Matmul& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::TensorMatmul& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::ThinMatmul& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Scan& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Stepwise& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::SortRuns& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::SortDigits& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::SortMerge& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Fourier& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::Attention& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const schedulers::gpu::WarpAttention& schedule,
          const Thread& thread);
void emit(const KernelContext& context, const passes::stages::Program& program,
          const Thread& thread);

/// Shared memory holds whole words, so `index` counts elements of `shared_type`.
Type shared_type(Type type);
void store_shared(const Thread& thread, const Value& index, const Value& value);
Value load_shared(const Thread& thread, Type type, const Value& index);
/// The same for lanes that lie `stride` apart, at any alignment.
void store_shared(const Thread& thread, const Value& index, int stride, const Value& value);
Value load_shared(const Thread& thread, Type type, const Value& index, int stride);

void take_step(Evaluator& step, const passes::Sweep& sweep,
               const std::vector<Accumulator>& accumulators);
/// Takes `count` steps of a sweep, and flushes. The first `whole` of them need no mask, and go
/// `together` at a time, with all their loads first.
void take_steps(const KernelContext& context, const passes::Sweep& sweep,
                const std::vector<Accumulator>& accumulators, int together, const Value& count,
                const Value& whole,
                const std::function<Evaluator(const Value& step, bool is_whole)>& evaluator_at);

/// Gives each thread the total of `sharing` threads that lie `stride` apart, among which it is
/// number `layer`. All threads of the block must call it.
Partial join_in_shared(const Thread& thread, const Accumulator& accumulator, const Value& sharing,
                       const Value& layer, const Value& stride);

/// Waits for all threads of the block, and makes their writes to shared memory visible.
void barrier(Code& code);
/// For CUDA: the scalar `value` as the thread of this warp whose number differs by the bits of
/// `distance` has it.
Value exchange(const Value& value, const Value& distance);

/// `number` as a position on each outer axis, the last running fastest, where axis i has
/// `counts[i]` positions. `number` must be below their product.
Point outer_point(const KernelContext& context, Value number, const std::vector<Value>& counts);
/// The same on the inner axes of `point`, all but the first of which have extents that are powers
/// of two. A number past the end gives some point that is in range.
Point inner_point(const KernelContext& context, Point point, Value number);
Value count_inner_points(const KernelContext& context);
Value product_of(const std::vector<Value>& counts);
/// The logarithm of a power of two below 2^31.
Value log2_of(const Value& power);

}  // namespace sinter::codegen::gpu
