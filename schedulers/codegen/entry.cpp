#include "schedulers/codegen/entry.h"

#include <Halide.h>

#include "schedulers/codegen/backends.h"
#include "schedulers/codegen/loop_outline.h"
#include "schedulers/codegen/stages/funcs.h"

// The loop IR that the templates build is internal to Halide, and may change in any release.
static_assert(HALIDE_VERSION_MAJOR == 21, "the code generator is written for Halide 21");

namespace {

void define_for_caller(const sinter::schedulers::FuncsRequest& request) {
  using Funcs = std::vector<Halide::Func>;
  using Exprs = std::vector<Halide::Expr>;
  const Exprs& sizes = *static_cast<const Exprs*>(request.sizes);
  *static_cast<Funcs*>(request.stages) = sinter::codegen::define_funcs(
      *request.program, *static_cast<const Funcs*>(request.sources), sizes);
  *static_cast<Exprs*>(request.values) =
      sinter::codegen::size_exprs(*request.program, sizes, request.program->reported);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) bool sinter_generate(
    const sinter::schedulers::CodeSource* source, std::string* output) {
  using namespace sinter;
  try {
    if (const auto* points = std::get_if<const schedulers::EntryPointsSource*>(source)) {
      *output = codegen::compile_entry_points(**points);
      return true;
    }
    if (std::holds_alternative<const schedulers::CopyKernelSource*>(*source)) {
      *output = codegen::compile_copy_kernel();
      return true;
    }
    if (const auto* request = std::get_if<const schedulers::LoopNestRequest*>(source)) {
      *output = codegen::outline_loops(**request);
      return true;
    }
    if (const auto* wanted = std::get_if<const schedulers::FuncsRequest*>(source)) {
      define_for_caller(**wanted);
      return true;
    }
    const schedulers::KernelSource& kernel = *std::get<const schedulers::KernelSource*>(*source);
    switch (kernel.architecture) {
      case schedulers::Architecture::cuda: *output = codegen::compile_for_cuda(kernel); break;
      case schedulers::Architecture::vulkan: *output = codegen::compile_for_vulkan(kernel); break;
      default: *output = codegen::compile_for_cpu(kernel);
    }
    return true;
  } catch (const Halide::Error& error) {
    *output = error.what();
  } catch (const std::exception& error) {
    *output = error.what();
  }
  return false;
}

static_assert(std::is_same_v<decltype(&sinter_generate), sinter::schedulers::Generate>);
