#include "schedulers/codegen/gpu/kernel_body.h"

#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/merge.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::gpu {
namespace {

namespace hi = Halide::Internal;
using schedulers::Template;

void emit_bodies(const KernelContext& context, const Thread& thread,
                 void (*emit)(const KernelContext&, const Thread&)) {
  if (context.schedule.body == none) return emit(context, thread);
  Code& code = context.code;
  const Value& chosen = context.scalars[context.schedule.body];
  for (int number = 1; const schedulers::SpecialBody& body : context.schedule.special_bodies) {
    schedulers::Schedule special = context.schedule;
    special.is_packed = body.is_packed;
    special.resident_steps = body.resident_steps;
    special.steps_together = body.steps_together;
    code.when(equal(chosen, number++), [&] {
      emit({code, context.kernel, special, context.buffers, context.scalars}, thread);
    });
  }
  code.when(equal(chosen, 0), [&] { emit(context, thread); });
}

}  // namespace

std::string block_name() {
  return "grid" + hi::gpu_block_name(0);
}

std::string thread_name() {
  return "grid" + hi::gpu_thread_name(0);
}

Body body_of(const schedulers::KernelSource& source) {
  const bool is_cuda = source.architecture == schedulers::Architecture::cuda;
  Code code(is_cuda ? Dialect::ptx : Dialect::spirv, source.schedule.capability);
  Body body;
  const auto add_argument = [&](bool is_buffer, Type type) {
    return body.arguments
        .emplace_back("argument" + std::to_string(body.arguments.size()), is_buffer,
                      Halide::MemoryType::Auto, type, 0)
        .name;
  };
  KernelContext context{code, source.kernel, source.schedule};
  KernelContext scores{code, source.scores, source.schedule};
  for (KernelContext* part : {&context, &scores}) {
    for (const DType dtype : part->kernel.buffers)
      part->buffers.push_back({add_argument(true, memory_type(dtype))});
  }
  for (KernelContext* part : {&context, &scores}) {
    for (const DType dtype : part->kernel.scalars) {
      part->scalars.push_back(
          from_bits(code.variable(add_argument(false, Halide::UInt(64)), Halide::UInt(64)), dtype));
    }
  }

  const auto position = [&](const std::string& name) {
    return convert(bits_of(code.variable(name, Halide::Int(is_cuda ? 32 : 64))), Halide::Int(64));
  };
  // The mask tells the compiler how many threads there are. The schedule gives shared memory its
  // size.
  const Thread thread{
      position(block_name()), position(thread_name()) & (source.schedule.threads - 1),
      code.allocate(Halide::UInt(8), 1, Halide::MemoryType::GPUShared), source.schedule.threads};
  code.when(equal(thread.block | thread.index, 0),
            [&] { Evaluator(context, Point::origin(context)).store(passes::Store::Level::once); });
  switch (source.schedule.kind) {
    case Template::pointwise:
    case Template::column_reduction: emit_bodies(context, thread, emit_columns); break;
    case Template::scatter: emit_shared_scatter(context, thread); break;
    case Template::row_reduction: emit_bodies(context, thread, emit_rows); break;
    case Template::transposing: emit_transposing(context, thread); break;
    case Template::merge: emit_merge(context, thread.block * thread.count + thread.index); break;
    case Template::matmul: emit_matmul(context, thread); break;
    case Template::attention: emit_attention(scores, context, thread); break;
    default: throw std::logic_error("a GPU is given a template that only CPUs have");
  }
  body.statements = code.finish();
  return body;
}

}  // namespace sinter::codegen::gpu
