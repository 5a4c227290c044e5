#include "schedulers/codegen/gpu/kernel_body.h"

#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::gpu {

namespace hi = Halide::Internal;

std::string block_name() {
  return "grid" + hi::gpu_block_name(0);
}

std::string thread_name() {
  return "grid" + hi::gpu_thread_name(0);
}

Body body_of(const schedulers::KernelSource& source) {
  const schedulers::gpu::Block* block = block_of(source.schedule);
  if (block == nullptr) throw std::logic_error("a GPU is given a template that it does not have");
  const bool is_cuda = source.architecture == schedulers::Architecture::cuda;
  Code code(is_cuda ? Dialect::ptx : Dialect::spirv, block->capability);
  Body body{.block = *block};
  const auto add_argument = [&](bool is_buffer, Type type) {
    return body.arguments
        .emplace_back("argument" + std::to_string(body.arguments.size()), is_buffer,
                      Halide::MemoryType::Auto, type, 0)
        .name;
  };
  KernelContext context{code, source.kernel};
  for (const DType dtype : source.kernel.buffers)
    context.buffers.push_back({add_argument(true, memory_type(dtype))});
  for (const DType dtype : source.kernel.scalars) {
    context.scalars.push_back(
        from_bits(code.variable(add_argument(false, Halide::UInt(64)), Halide::UInt(64)), dtype));
  }

  const auto position = [&](const std::string& name) {
    return convert(bits_of(code.variable(name, Halide::Int(is_cuda ? 32 : 64))), Halide::Int(64));
  };
  // The mask tells the compiler how many threads there are. The schedule gives shared memory its
  // size.
  const Thread thread{position(block_name()), position(thread_name()) & (block->threads - 1),
                      code.allocate(Halide::UInt(8), 1, Halide::MemoryType::GPUShared),
                      block->threads};
  code.when(equal(thread.block | thread.index, 0),
            [&] { Evaluator(context, Point::origin(context)).store(passes::Store::Level::once); });
  std::visit(
      [&]<class Template>(const Template& schedule) {
        if constexpr (std::is_same_v<Template, schedulers::gpu::Stencils>) {
          emit(context, *source.stages.program, thread);
        } else if constexpr (schedulers::GpuSchedule<Template>) {
          emit(context, schedule, thread);
        }
      },
      source.schedule);
  body.statements = code.finish();
  return body;
}

}  // namespace sinter::codegen::gpu
