#pragma once

#include <cstdint>

#include "schedulers/rules/device_description.h"

namespace sinter::targets {

struct ContainerLimits;

/// The default number of threads. More would use up a quota early, and all wait for its next
/// period.
int usable_processors(const ContainerLimits& limits);

/// This machine's processor, within what SINTER_CPU and SINTER_THREADS allow.
schedulers::DeviceDescription describe_host();

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever
/// the program has chosen. Results then do not depend on which thread computes them.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(__builtin_ia32_stmxcsr()) {
    if (differs()) __builtin_ia32_ldmxcsr(default_mode);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (differs()) __builtin_ia32_ldmxcsr(saved_);
  }

 private:
  static constexpr std::uint32_t default_mode = 0x1f80;
  static constexpr std::uint32_t exception_flags = 0x3f;
  bool differs() const { return (saved_ & ~exception_flags) != default_mode; }

  std::uint32_t saved_;
};

/// Stores that pass by the caches are not ordered with the others until this is called.
inline void fence_stores() {
  __builtin_ia32_sfence();
}

/// Tells the processor that this thread is waiting in a loop.
inline void pause_briefly() {
  __builtin_ia32_pause();
}

}  // namespace sinter::targets
