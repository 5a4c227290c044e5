#pragma once

#include "schedulers/rules/driver_source.h"
#include "targets/aot/archive.h"

/// The object that holds a library's embedded weights, and the few instructions that Halide cannot
/// write: `schedulers::driver::support` says what they do.
namespace sinter::targets::aot {

ObjectFile elf_support_object(const schedulers::driver::Source& driver, const Pieces& weights);
ObjectFile wasm_support_object(const schedulers::driver::Source& driver, const Pieces& weights);

}  // namespace sinter::targets::aot
