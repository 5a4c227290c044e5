#pragma once

#include <string>
#include <vector>

#include "schedulers/rules/device_description.h"

namespace sinter::targets::aot {

using schedulers::Architecture;
using schedulers::System;

/// Where a library is to run.
struct Platform {
  /// Several only for x86-64, in rising order; the last one that the processor has is used.
  std::vector<Architecture> architectures;
  System system = System::gnu_linux;
  int workers = 1;

  bool is_cuda() const { return architectures.front() == Architecture::cuda; }
  bool is_vulkan() const { return architectures.front() == Architecture::vulkan; }
  bool is_gpu() const { return is_cuda() || is_vulkan(); }
  /// What the runtime is compiled for.
  Architecture host() const {
    const Architecture first = architectures.front();
    return first == Architecture::aarch64 || first == Architecture::wasm32 ? first
                                                                           : Architecture::x86_64;
  }

  /// Throws unless there are libraries for it, and this build has their runtime.
  void check() const;
  /// As cmake/runtimes.cmake names it.
  std::string runtime_name(bool multiplies) const;
  /// For people to read.
  std::string description() const;
};

}  // namespace sinter::targets::aot
