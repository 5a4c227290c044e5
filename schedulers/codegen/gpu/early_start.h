#pragma once

#include "schedulers/codegen/gpu/templates.h"

/// On recent CUDA GPUs a kernel starts while the one before it runs. Unless it says otherwise with
/// these, it waits at once for that one to end, and lets the next start.
namespace sinter::codegen::gpu {

inline bool starts_early(const schedulers::gpu::Block& block) {
  return block.capability >= 90;
}

/// All that touches memory must depend on the result, which is true: the compiler takes buffers not
/// to change, and could otherwise load them too soon.
inline Value wait_for_earlier_kernels(Code& code) {
  const Value zero(code, Expr(0));
  return equal(call(name_of_ptx("griddepcontrol.wait; mov.b32 $0, $1;"), zero.type(), {zero}), 0);
}

/// The next kernel starts once each block of this one has got here, or has ended.
inline void release_next_kernel(Code& code) {
  call(name_of_ptx("griddepcontrol.launch_dependents; mov.b32 $0, $1;"), Halide::Int(32),
       {Value(code, Expr(0))});
}

/// What a product does before it waits.
void ask_for_weights(const KernelContext& context, const schedulers::gpu::VectorProduct& schedule,
                     const Thread& thread);

}  // namespace sinter::codegen::gpu
