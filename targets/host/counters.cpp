#include "targets/host/counters.h"

#include <sinter/stats.h>

namespace sinter {

Stats stats() {
  using targets::counters;
  return {.kernels_launched = counters.kernels_launched.value(),
          .kernels_compiled = counters.kernels_compiled.value(),
          .kernels_loaded = counters.kernels_loaded.value(),
          .plans_built = counters.plans_built.value(),
          .plans_loaded = counters.plans_loaded.value(),
          .plans_replayed = counters.plans_replayed.value(),
          .arena_bytes = counters.arena_bytes.value(),
          .kernels_pending = counters.kernels_pending.value()};
}

}  // namespace sinter
