#include "schedulers/rules/gpu_open_rows.h"

#include "schedulers/rules/gpu_access.h"

namespace sinter::schedulers {
namespace {

/// 1 if it does, and otherwise 0.
Dim exceeds(const Dim& length, std::int64_t limit) {
  return min(max(length - limit, 0), 1);
}

/// The least power of two, up to `most`, that leaves each thread no more than `share` elements.
Dim threads_for(const Dim& length, std::int64_t share, int most) {
  Dim threads = 1;
  for (int power = 1; power < most; power *= 2)
    threads = threads + power * exceeds(length, power * share);
  return threads;
}

}  // namespace

Dim fit_to_open_rows(passes::LoweredGroup& group, Schedule& schedule, const Dim& length,
                     int most_sharing, int short_steps) {
  // Fewer threads would not use a whole sector of memory in a load of one lane each.
  constexpr int sector_threads = 8;
  const bool is_resident = schedule.resident_steps > 0;
  const std::int64_t share =
      std::int64_t{schedule.lanes} *
      (is_resident ? schedule.resident_steps : std::max(short_steps, schedule.steps_together));
  Dim is_unpacked = schedule.is_packed ? 0 : 1;
  if (short_steps > 0 && !(is_resident && schedule.is_packed)) {
    const Dim is_misaligned = misalignment(group, schedule.vector_axis, schedule.lanes);
    if (is_misaligned != 1) {
      is_unpacked = is_misaligned;
      schedule.short_steps = static_cast<int>(share / schedule.lanes);
      schedule.is_not_short =
          group.add_scalar(is_misaligned + exceeds(length, share * most_sharing));
    }
  }
  const Dim sharing = max(
      threads_for(length, share, most_sharing),
      is_unpacked * threads_for(length, schedule.lanes, std::min(sector_threads, most_sharing)));
  schedule.span = group.add_scalar(sharing);
  return sharing;
}

}  // namespace sinter::schedulers
