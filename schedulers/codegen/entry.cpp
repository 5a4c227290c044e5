#include "schedulers/codegen/entry.h"

#include <Halide.h>

#include "schedulers/codegen/backends.h"

// The loop IR that the templates build is internal to Halide, and may change in any release.
static_assert(HALIDE_VERSION_MAJOR == 21, "the code generator is written for Halide 21");

extern "C" __attribute__((visibility("default"))) bool sinter_generate(
    const sinter::schedulers::KernelSource* source, std::string* output) {
  using namespace sinter;
  try {
    const bool is_cuda = source->architecture == schedulers::Architecture::cuda;
    *output = is_cuda ? codegen::compile_for_cuda(*source) : codegen::compile_for_cpu(*source);
    return true;
  } catch (const Halide::Error& error) {
    *output = error.what();
  } catch (const std::exception& error) {
    *output = error.what();
  }
  return false;
}

static_assert(std::is_same_v<decltype(&sinter_generate), sinter::schedulers::Generate>);
