#include "schedulers/codegen/cpu/object.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <system_error>

namespace sinter::codegen::cpu {
namespace {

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

Halide::Target target_for(schedulers::Architecture architecture, schedulers::System system) {
  using Halide::Target;
  using schedulers::Architecture;
  const Target::OS os = system == schedulers::System::windows ? Target::Windows
                        : system == schedulers::System::macos ? Target::OSX
                                                              : Target::Linux;
  Target target(os, Target::X86, 64);
  switch (architecture) {
    case Architecture::x86_64_avx512:
      target.set_features({Target::AVX512, Target::AVX512_Skylake});
      [[fallthrough]];
    case Architecture::x86_64_avx2:
      target.set_features({Target::SSE41, Target::AVX, Target::AVX2, Target::FMA, Target::F16C});
      break;
    case Architecture::aarch64: target = Target(os, Target::ARM, 64); break;
    case Architecture::wasm32:
      target = Target(Target::WebAssemblyRuntime, Target::WebAssembly, 32, {Target::WasmSimd128});
      break;
    default: break;
  }
  target.set_features({Target::NoRuntime, Target::NoAsserts, Target::NoBoundsQuery});
  return target;
}

std::string compile_object(const Halide::Module& module) {
  const MemoryFile object;
  module.compile({{Halide::OutputFileType::object, object.path()}});
  std::ifstream stream(object.path(), std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

}  // namespace sinter::codegen::cpu
