#pragma once

#include <Halide.h>

#include <string>

#include "schedulers/rules/device_description.h"

namespace sinter::codegen::cpu {

/// Code for it needs none of Halide's runtime.
Halide::Target target_for(schedulers::Architecture architecture, schedulers::System system);

inline Halide::Argument parameter(const std::string& name, Halide::Type type) {
  return {name, Halide::Argument::InputScalar, type, 0, {}};
}

/// Those of a `CpuKernel`.
inline std::vector<Halide::Argument> kernel_parameters() {
  return {parameter("arguments", Halide::Handle()), parameter("scratch", Halide::Int(64)),
          parameter("begin", Halide::Int(64)), parameter("end", Halide::Int(64))};
}

/// A relocatable object, in the format of the module's target.
std::string compile_object(const Halide::Module& module);

}  // namespace sinter::codegen::cpu
