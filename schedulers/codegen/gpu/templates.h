#pragma once

#include "schedulers/codegen/evaluator.h"

namespace sinter::codegen::gpu {

/// Where a thread is in its launch.
struct Thread {
  Value block;
  Value index;
  Memory shared;
};

/// Pointwise kernels and column reductions: a thread owns a vector of outputs.
void emit_columns(const KernelContext& context, const Thread& thread);
/// Neighbouring threads share a row.
void emit_rows(const KernelContext& context, const Thread& thread);
/// A block owns a square tile.
void emit_transposing(const KernelContext& context, const Thread& thread);

/// Waits for all threads of the block, and makes their writes to shared memory visible.
void barrier(Code& code);
/// The scalar `value` as the thread of this warp whose number differs by the bits of `distance` has
/// it.
Value exchange(const Value& value, int distance);

/// `number` as a position on each outer axis, the last running fastest, where axis i has
/// `counts[i]` positions. `number` must be below their product.
Point outer_point(const KernelContext& context, Value number, const std::vector<Value>& counts);
Value product_of(const std::vector<Value>& counts);
/// The logarithm of a power of two up to the size of a block.
Value log2_of(const Value& power);

/// Halide counts shared memory from address 0, where recent GPUs keep a part for the driver. This
/// moves every access to the part that the launch asked for.
std::string with_shared_memory_declared(const std::string& ptx);

}  // namespace sinter::codegen::gpu
