#pragma once

#include <memory>
#include <string>

#include "passes/fusion/kernel.h"
#include "schedulers/rules/device_description.h"
#include "schedulers/rules/schedule.h"

namespace sinter::passes::stages {
struct Program;
}

namespace sinter::schedulers {

/// The name of every kernel that is loaded alone.
inline constexpr const char* kernel_symbol = "sinter_kernel";

/// A Vulkan kernel's uniform block has two words after its arguments: 2 if the device may cut loops
/// short and otherwise 0, and the address of an i32 that is set to `loops_cut_status` if it has.
inline constexpr int vulkan_extra_words = 2;
inline constexpr std::int32_t loops_cut_status = INT32_MAX;

/// PTX with this line waits by itself for the kernel before it, so it may be launched early.
inline constexpr std::string_view early_start_mark = "// Sinter: may start early.";

/// The parameter of a CUDA kernel that does the work of several launches. It starts with the first
/// block of each as a u32, where unused rows have all bits set. The arguments of each follow.
struct ArgumentTable {
  static constexpr int bytes = 4096;
  static constexpr int most_rows = 64;
  static constexpr int header_bytes = 4 * most_rows;

  static constexpr int rows_for(int arguments) {
    return std::min(most_rows, (bytes - header_bytes) / (8 * arguments));
  }
};

/// Code that a user wrote. For a GPU it is ready to load.
///
/// For a CPU it is a serialized Halide pipeline. Its buffers are the operands, the results and the
/// status word. Its scalars are the sizes, the extents of each tensor, the number of tasks, and the
/// value that reports a failure.
struct UserCode {
  std::string name;
  std::string code;
  std::vector<std::string> arguments;  ///< The pipeline's names for the operands and the sizes.
  std::vector<int> ranks;              ///< Of the operands and the results.
  int operands = 0;
};

/// A chain of stencils. Its buffers are the program's sources and its output, and its scalars are
/// the program's sizes. A CPU calls it as it calls a user's pipeline.
struct StagedCode {
  std::shared_ptr<const passes::stages::Program> program;
  Hash digest;
};

/// Independent work that shares a GPU's launch.
struct KernelBeside {
  passes::Kernel kernel;
  Schedule schedule;
};

inline void hash_into(Hasher& hasher, const KernelBeside& other) {
  hasher.add_all(other.kernel, other.schedule);
}

/// All that the code generator is told, and so the key of the kernel cache.
struct KernelSource {
  Architecture architecture = Architecture::x86_64;
  passes::Kernel kernel;
  Schedule schedule;
  /// Kernels that are linked into one program each need their own.
  std::string symbol = kernel_symbol;
  /// If it has code, that replaces the kernel's instructions and the schedule.
  UserCode user;
  /// If it has a program, that replaces the kernel's instructions.
  StagedCode stages = {};
  /// For a CPU.
  System system = System::gnu_linux;
  /// On a GPU, their blocks follow the kernel's own. The arguments are the buffers of all, the
  /// scalars of all, and then the first block of each of these.
  std::vector<KernelBeside> beside = {};
  Dots dots = Dots::none;
};

inline void hash_into(Hasher& hasher, const KernelSource& source) {
  hasher.add_all(source.architecture, source.kernel, source.schedule,
                 std::string_view(source.symbol), source.user.code, source.user.arguments,
                 source.user.ranks, source.user.operands, source.stages.digest, source.system,
                 source.dots, source.beside);
}

}  // namespace sinter::schedulers
