#include "schedulers/codegen/backends.h"
#include "schedulers/codegen/cpu/object.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/cpu/user_pipeline.h"
#include "schedulers/codegen/loop_outline.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

std::vector<Halide::Target::Feature> features_of(schedulers::Dots dots) {
  switch (dots) {
    case schedulers::Dots::avx_vnni: return {Halide::Target::AVXVNNI};
    case schedulers::Dots::zen4: return {Halide::Target::AVX512_Zen4};
    case schedulers::Dots::sapphire_rapids:
    case schedulers::Dots::amx: return {Halide::Target::AVX512_SapphireRapids};
    case schedulers::Dots::neon: return {Halide::Target::ARMDotProd};
    default: return {};
  }
}

Halide::Internal::Stmt body_of(const schedulers::KernelSource& source) {
  Code code(Dialect::cpu);
  if (source.system == schedulers::System::windows) code.shun_library_sines();
  code.use_dots(source.dots);
  KernelContext context{code, source.kernel};
  int next = 0;
  const auto next_argument = [&] {
    return code.load({"arguments"}, Halide::UInt(64), code.index(next++));
  };
  for (std::size_t i = 0; i < source.kernel.buffers.size(); ++i)
    context.buffers.push_back(code.memory_at(next_argument()));
  for (const DType dtype : source.kernel.scalars)
    context.scalars.push_back(from_bits(next_argument(), dtype));

  const Type index = Halide::Int(64);
  const cpu::Call call{code.variable("scratch", index), code.variable("begin", index),
                       code.variable("end", index)};
  code.when(equal(call.first_task, 0),
            [&] { Evaluator(context, Point::origin(context)).store(passes::Store::Level::once); });
  std::visit(
      [&]<class Template>(const Template& schedule) {
        if constexpr (schedulers::CpuSchedule<Template>) {
          cpu::emit(context, schedule, call);
        } else {
          throw std::logic_error("a CPU is given a template that it does not have");
        }
      },
      source.schedule);
  return code.finish();
}

}  // namespace

Halide::Internal::Stmt loops_for_cpu(const schedulers::KernelSource& source) {
  return body_of(source);
}

std::string compile_for_cpu(const schedulers::KernelSource& source) {
  const bool is_template = source.user.code.empty() && !source.stages.program;
  Halide::Target target = cpu::target_for(source.architecture, source.system);
  target.set_feature(Halide::Target::NoAsserts, is_template);
  target.set_features(features_of(source.dots));
  Halide::Module module(source.symbol, target);
  if (is_template) module.set_any_strict_float(true);
  const Halide::Internal::Stmt body =
      is_template ? body_of(source) : cpu::add_user_pipeline(module, source);
  module.append(Halide::Internal::LoweredFunc(source.symbol, cpu::kernel_parameters(), body,
                                              Halide::LinkageType::External));
  return cpu::compile_object(module);
}

}  // namespace sinter::codegen
