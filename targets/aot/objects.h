#pragma once

#include "schedulers/rules/kernel_source.h"
#include "targets/aot/archive.h"
#include "targets/aot/programs.h"

namespace sinter::targets::aot {

/// Compiles `sources`, one for each of the library's kernels, and gives all that its archive holds.
/// They borrow its weights.
std::vector<ObjectFile> make_objects(LibraryParts& library,
                                     const std::vector<schedulers::KernelSource>& sources);

}  // namespace sinter::targets::aot
