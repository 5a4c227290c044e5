#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <system_error>

#include "schedulers/codegen/backends.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/entry.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

using Halide::Target;
using schedulers::Architecture;
using schedulers::Template;

Target target_for(Architecture architecture) {
  Target target(Target::Linux, Target::X86, 64,
                {Target::NoRuntime, Target::NoAsserts, Target::NoBoundsQuery});
  if (architecture != Architecture::x86_64)
    target.set_features({Target::SSE41, Target::AVX, Target::AVX2, Target::FMA, Target::F16C});
  if (architecture == Architecture::x86_64_avx512)
    target.set_features({Target::AVX512, Target::AVX512_Skylake});
  return target;
}

Halide::Internal::Stmt body_of(const schedulers::KernelSource& source) {
  Code code(false);
  KernelContext context{code, source.kernel, source.schedule};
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
  switch (source.schedule.kind) {
    case Template::pointwise:
    case Template::column_reduction: cpu::emit_strips(context, call); break;
    case Template::row_reduction: cpu::emit_rows(context, call); break;
    case Template::transposing: cpu::emit_transposing(context, call); break;
    case Template::matmul: cpu::emit_matmul(context, call); break;
  }
  return code.finish();
}

/// Halide writes objects only to files. This one is in memory, so a full disk does no harm.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("sinter_kernel", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string compile_for_cpu(const schedulers::KernelSource& source) {
  const auto argument = [](const char* name, Type type) {
    return Halide::Argument(name, Halide::Argument::InputScalar, type, 0, {});
  };
  const std::vector arguments{argument("arguments", Halide::Handle()),
                              argument("scratch", Halide::Int(64)),
                              argument("begin", Halide::Int(64)), argument("end", Halide::Int(64))};
  Halide::Module module(schedulers::kernel_symbol, target_for(source.architecture));
  module.set_any_strict_float(true);
  module.append(Halide::Internal::LoweredFunc(schedulers::kernel_symbol, arguments, body_of(source),
                                              Halide::LinkageType::External));

  const MemoryFile object;
  module.compile({{Halide::OutputFileType::object, object.path()}});
  std::ifstream stream(object.path(), std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

}  // namespace sinter::codegen
