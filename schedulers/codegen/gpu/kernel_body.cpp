#include "schedulers/codegen/gpu/kernel_body.h"

#include "schedulers/codegen/gpu/early_start.h"
#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::gpu {

namespace hi = Halide::Internal;

namespace {

/// One of the kernels of a launch.
struct LaunchPart {
  KernelContext context;
  const schedulers::Schedule& schedule;
  Thread thread = {};
  Value is_chosen = {};
};

void emit_part(const LaunchPart& part, const schedulers::KernelSource& source) {
  const KernelContext& context = part.context;
  context.code.when(equal(part.thread.block | part.thread.index, 0), [&] {
    Evaluator(context, Point::origin(context)).store(passes::Store::Level::once);
  });
  std::visit(
      [&]<class Template>(const Template& schedule) {
        if constexpr (std::is_same_v<Template, schedulers::gpu::Stencils>) {
          emit(context, *source.stages.program, part.thread);
        } else if constexpr (schedulers::GpuSchedule<Template>) {
          emit(context, schedule, part.thread);
        }
      },
      part.schedule);
}

/// Gives the condition under which the parts may go on.
Value start_parts(Code& code, const std::vector<LaunchPart>& parts) {
  const auto product_of = [](const LaunchPart& part) {
    return std::get_if<schedulers::gpu::VectorProduct>(&part.schedule);
  };
  if (std::ranges::none_of(parts, product_of)) return {};
  for (const LaunchPart& part : parts) {
    code.when(part.is_chosen, [&] {
      if (product_of(part) == nullptr) return release_next_kernel(code);
      ask_for_weights(part.context, *product_of(part), part.thread);
    });
  }
  return wait_for_earlier_kernels(code);
}

}  // namespace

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
  std::vector<LaunchPart> parts{{{code, source.kernel}, source.schedule}};
  for (const schedulers::KernelBeside& other : source.beside) {
    parts.push_back({{code, other.kernel}, other.schedule});
    const schedulers::gpu::Block& own = *block_of(other.schedule);
    body.block.shared_bytes = std::max(body.block.shared_bytes, own.shared_bytes);
    body.block.least_blocks = std::max(body.block.least_blocks, own.least_blocks);
  }
  const auto add_scalar = [&](DType dtype) {
    return from_bits(code.variable(add_argument(false, Halide::UInt(64)), Halide::UInt(64)), dtype);
  };
  for (LaunchPart& part : parts) {
    for (const DType dtype : part.context.kernel.buffers)
      part.context.buffers.push_back({add_argument(true, memory_type(dtype))});
  }
  for (LaunchPart& part : parts) {
    for (const DType dtype : part.context.kernel.scalars)
      part.context.scalars.push_back(add_scalar(dtype));
  }

  const auto position = [&](const std::string& name) {
    return convert(bits_of(code.variable(name, Halide::Int(is_cuda ? 32 : 64))), Halide::Int(64));
  };
  // The mask tells the compiler how many threads there are. The schedule gives shared memory its
  // size.
  const Thread thread{position(block_name()), position(thread_name()) & (block->threads - 1),
                      code.allocate(Halide::UInt(8), 1, Halide::MemoryType::GPUShared),
                      block->threads};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].thread = thread;
    if (i == 0) continue;
    const Value first = add_scalar(i64);
    parts[i - 1].is_chosen = both(parts[i - 1].is_chosen, thread.block < first);
    parts[i].is_chosen = thread.block >= first;
    parts[i].thread.block = thread.block - first;
  }
  code.when(starts_early(*block) ? start_parts(code, parts) : Value(), [&] {
    for (const LaunchPart& part : parts)
      code.when(part.is_chosen, [&] { emit_part(part, source); });
  });
  body.statements = code.finish();
  return body;
}

}  // namespace sinter::codegen::gpu
