#pragma once

#include <Halide.h>

#include <string>

#include "schedulers/rules/device_description.h"

namespace sinter::codegen::cpu {

/// Code for it needs none of Halide's runtime.
Halide::Target target_for(schedulers::Architecture architecture);

inline Halide::Argument parameter(const std::string& name, Halide::Type type) {
  return {name, Halide::Argument::InputScalar, type, 0, {}};
}

/// A relocatable object: ELF, or WebAssembly's own kind.
std::string compile_object(const Halide::Module& module);

}  // namespace sinter::codegen::cpu
