#pragma once

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

inline Value narrow_index(const Value& index) {
  return convert(index, Halide::Int(32));
}

/// Elements in shared memory, of which a thread may take neighbouring ones as fast as ones that lie
/// a row of threads apart. Positions are i32.
struct SkewedTile {
  Value get(const Value& position) const { return load_shared(thread, type, index_of(position)); }
  void set(const Value& position, const Value& value) const {
    store_shared(thread, index_of(position), value);
  }
  static Value index_of(const Value& position) {
    const Value bits = bits_of(position);
    return convert(bits + bits / schedulers::gpu::shared_banks, Halide::Int(64));
  }

  const Thread& thread;
  Type type;
};

/// An operation that may be regrouped, but whose operands keep their order.
struct Joining {
  Value identity;
  std::function<Value(const Value& later, const Value& earlier)> combine;
};

struct TeamTotals {
  Value before;  ///< Of the threads before this one.
  Value all;
};

/// Joins `own` among each `team` of neighbouring threads, a power of two. It uses two elements of
/// shared memory for each thread, from `start` on. All threads of the block must call it.
TeamTotals scan_team(const Thread& thread, const Value& team, int start, const Joining& joining,
                     const Value& own);

}  // namespace sinter::codegen::gpu
