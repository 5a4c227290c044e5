#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "schedulers/rules/kernel_source.h"
#include "schedulers/rules/library_source.h"

/// The code generator is a module of its own, loaded on the first cache miss, because it brings
/// Halide and LLVM with it. This is all that it shares with the library.
namespace sinter::schedulers {

inline constexpr const char* codegen_module_name = "libsinter_codegen.so";
inline constexpr const char* generate_symbol = "sinter_generate";

/// Asks for a kernel's loop nest as text for people, in place of its code. Nothing is compiled.
struct LoopNestRequest {
  const KernelSource* source = nullptr;
  /// The scalar arguments that are sizes, to show in place of their names.
  std::vector<std::optional<std::int64_t>> sizes;
};

/// Asks for a program as Halide's Funcs, on behalf of a caller who has Halide too. Nothing is
/// compiled.
struct FuncsRequest {
  const passes::stages::Program* program = nullptr;
  const void* sources = nullptr;  ///< A vector of `Halide::Func`.
  const void* sizes = nullptr;    ///< A vector of `Halide::Expr`.
  void* stages = nullptr;         ///< A vector of `Halide::Func`, which is filled.
  void* values = nullptr;         ///< The same of `Halide::Expr`, for `Program::reported`.
};

using CodeSource =
    std::variant<const KernelSource*, const EntryPointsSource*, const CopyKernelSource*,
                 const LoopNestRequest*, const FuncsRequest*>;

/// Sets `*output` to the code and returns true, or to a message and returns false. Safe to call
/// from many threads; each needs a stack of 64 MiB.
///
/// A kernel's arguments are the buffers' addresses and then the scalars' bits, zero-extended, eight
/// bytes each. For CUDA its code is PTX, and each argument is a parameter; for Vulkan it is SPIR-V,
/// and they are a uniform block. For a CPU it is a relocatable object that imports only from libc
/// and libm, and defines a `CpuKernel`. Entry points are a relocatable object too.
using Generate = bool (*)(const CodeSource* source, std::string* output);

/// Runs the tasks from `begin` up to `end`. `scratch` is aligned to 64 bytes.
using CpuKernel = int (*)(const std::uint64_t* arguments, void* scratch, std::int64_t begin,
                          std::int64_t end);

}  // namespace sinter::schedulers
