#pragma once

#include <cstdint>

#include "passes/fusion/kernel.h"

/// What the schedules of all devices are made of.
namespace sinter::schedulers {

/// One of a kernel's scalar arguments, which holds a size.
struct Argument {
  int number = passes::none;

  bool exists() const { return number != passes::none; }
};

/// A float sum joins a compensated total at least this often.
inline constexpr int steps_between_flushes = 32;

}  // namespace sinter::schedulers
