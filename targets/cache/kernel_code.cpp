#include "targets/cache/kernel_code.h"

#include <malloc.h>

#include "targets/cache/code_generator.h"
#include "targets/host/counters.h"

namespace sinter::targets {

std::optional<std::string> kernel_code(DiskCache& disk, const Hash& hash,
                                       const schedulers::KernelSource* source) {
  const Hash key = hash_of(std::string_view("kernel"), code_generator().build(), hash);
  if (std::optional<std::string> code = find_cached(disk, key)) {
    counters.kernels_loaded.add();
    return code;
  }
  if (source == nullptr) return std::nullopt;
  const bool is_ready =
      !source->user.code.empty() && schedulers::DeviceDescription{source->architecture}.is_gpu();
  std::string code = is_ready ? source->user.code : code_generator().generate(source);
  if (!is_ready) counters.kernels_compiled.add();
  disk.write(key, code);
  return code;
}

void get_kernels(std::size_t count, const std::function<void(std::size_t)>& get) {
  std::atomic left = static_cast<std::int64_t>(count);
  counters.kernels_pending.add(left);
  const auto compiled_before = counters.kernels_compiled.value();
  try {
    run_on_large_stacks(count, [&](std::size_t kernel) {
      get(kernel);
      --left;
      counters.kernels_pending.add(-1);
    });
  } catch (...) {
    counters.kernels_pending.add(-left);
    throw;
  }
  // The compiler's threads have freed tens of megabytes, in arenas that tensors do not draw from.
  if (counters.kernels_compiled.value() != compiled_before) malloc_trim(0);
}

}  // namespace sinter::targets
