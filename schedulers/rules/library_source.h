#pragma once

#include <string>
#include <vector>

#include "schedulers/rules/device_description.h"

/// What a C library needs of the code generator beside its kernels.
namespace sinter::schedulers {

/// The symbols that differ from one library to the next, and only hand a call on.
struct EntryPointsSource {
  /// It calls `int target(int number, const uint64_t* its_parameters)`.
  struct Function {
    enum class Parameter : std::uint8_t { pointer, word };
    std::string symbol;
    std::vector<Parameter> parameters;
    std::string target;
    int number = 0;
  };

  Architecture architecture = Architecture::x86_64;
  System system = System::gnu_linux;
  std::vector<Function> functions;
  /// Unless it is empty, this takes the number of one of `kernels`, and then what that takes.
  std::string kernel_switch;
  std::vector<std::string> kernels;
};

/// Asks for the SPIR-V that a library for Vulkan copies with.
struct CopyKernelSource {};

}  // namespace sinter::schedulers
