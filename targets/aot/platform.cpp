#include "targets/aot/platform.h"

#include "graph/support/fail.h"
#include "targets/aot/runtime_object.h"

namespace sinter::targets::aot {
namespace {

const char* describe_processor(const std::vector<Architecture>& architectures) {
  if (architectures.size() > 1) return "x86-64, with AVX2 or AVX-512 where present";
  switch (architectures[0]) {
    case Architecture::x86_64: return "x86-64";
    case Architecture::x86_64_avx2: return "x86-64 with AVX2";
    case Architecture::x86_64_avx512: return "x86-64 with AVX-512";
    case Architecture::aarch64: return "aarch64";
    case Architecture::wasm32: return "wasm32 with SIMD";
    case Architecture::vulkan: return "Vulkan, on an x86-64 host";
    case Architecture::cuda: break;
  }
  return "CUDA, on an x86-64 host";
}

}  // namespace

void Platform::check() const {
  if (system != System::gnu_linux) {
    if (is_gpu()) fail("a library for a GPU needs Linux");
    if (host() == Architecture::wasm32) fail("a library for wasm32 is for no operating system");
    if (system == System::windows && host() != Architecture::x86_64)
      fail("a library for Windows needs an x86-64 processor");
  }
  if (!compiled_runtime(runtime_name(false)).empty()) return;
  fail("this build of Sinter left out libraries for {}; build it where {} is installed",
       description(), is_cuda() ? "CUDA Toolkit 12 or later" : "Clang");
}

std::string Platform::runtime_name(bool multiplies) const {
  if (is_cuda()) return multiplies ? "cuda_with_cublas" : "cuda";
  if (is_vulkan()) return "vulkan";
  // Only a library that shares its work asks the engine for atomic instructions.
  if (host() == Architecture::wasm32) return workers > 1 ? "wasm32_with_atomics" : "wasm32";
  return text("{}_{}",
              system == System::windows ? "windows"
              : system == System::macos ? "macos"
                                        : "linux",
              host() == Architecture::aarch64 ? "aarch64" : "x86_64");
}

std::string Platform::description() const {
  return text("{}{}",
              system == System::windows ? "Windows on "
              : system == System::macos ? "macOS on "
                                        : "",
              describe_processor(architectures));
}

}  // namespace sinter::targets::aot
