#include "schedulers/codegen/order/gpu_tile.h"

namespace sinter::codegen::gpu {

// In each round, groups of threads that know their totals join in pairs.
TeamTotals scan_team(const Thread& thread, const Value& team, int start, const Joining& joining,
                     const Value& own) {
  Code& code = own.code();
  const Cell before(joining.identity);
  const Cell all(own);
  for (int round = 0; (1 << round) < thread.count; ++round) {
    const int distance = 1 << round;
    code.when(team > distance, [&] {
      const Value here = all.get();
      Value there;
      if (code.dialect() == Dialect::ptx && distance < schedulers::warp_threads) {
        there = exchange(here, code.index(distance));
      } else {
        const int first = start + round % 2 * thread.count;
        store_shared(thread, first + thread.index, here);
        barrier(code);
        there = load_shared(thread, own.type(), first + (thread.index ^ distance));
      }
      const Value is_later = (thread.index & distance) > 0;
      before.set(select(is_later, joining.combine(before.get(), there), before.get()));
      all.set(joining.combine(select(is_later, here, there), select(is_later, there, here)));
    });
  }
  return {before.get(), all.get()};
}

}  // namespace sinter::codegen::gpu
