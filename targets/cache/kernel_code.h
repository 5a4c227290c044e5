#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "schedulers/rules/kernel_source.h"
#include "targets/cache/disk_cache.h"

namespace sinter::targets {

/// The code of the kernel whose source has `hash`: from `disk`, or else compiled and kept there.
/// Nothing if it would have to be compiled and `source` is null.
std::optional<std::string> kernel_code(DiskCache& disk, const Hash& hash,
                                       const schedulers::KernelSource* source);

/// Calls `get(i)` for each of `count` kernels, on threads that can compile, and counts those that
/// are left for `stats()`.
void get_kernels(std::size_t count, const std::function<void(std::size_t)>& get);

}  // namespace sinter::targets
