#pragma once

#include <sinter/export.h>

#include <cstdint>

namespace sinter {

/// Totals for the process. Later releases may add members at the end.
struct Stats {
  /// Generated kernels and vendor library calls, also those replayed from a CUDA graph.
  std::int64_t kernels_launched = 0;
  /// Kernels that neither cache held.
  std::int64_t kernels_compiled = 0;
  /// Kernels read from the disk cache.
  std::int64_t kernels_loaded = 0;
  /// Plans that neither cache held.
  std::int64_t plans_built = 0;
  /// Plans read from the disk cache.
  std::int64_t plans_loaded = 0;
  /// Runs of a plan that were one launch of a recorded CUDA graph.
  std::int64_t plans_replayed = 0;
  /// The largest arena that any run has needed.
  std::int64_t arena_bytes = 0;
  /// Not a total: the kernels that are waiting to be compiled or read, for showing progress.
  std::int64_t kernels_pending = 0;
};

SINTER_API Stats stats();

}  // namespace sinter
