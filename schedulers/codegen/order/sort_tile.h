#pragma once

#include <array>

#include "schedulers/codegen/order/gpu_tile.h"
#include "schedulers/codegen/order/sorting.h"

namespace sinter::codegen::gpu {

/// Every step on a GPU is stable, so a word may be the bits of a value, which its key follows from.
struct Keyed {
  Value word;
  Value key;
};

/// A block's words in shared memory, `share` for each thread. Positions are i32.
class SortTile {
 public:
  /// Where a word goes, if anywhere.
  struct Target {
    Value row;
    Value place;
    Value exists;
  };

  SortTile(const Sort& sort, const Thread& thread, int share)
      : sort_(sort),
        thread_(thread),
        share_(share),
        words_{thread, sort.word_type},
        own_(narrow_index(thread.index) * share) {}

  const SkewedTile& words() const { return words_; }
  /// The position of this thread's first word.
  const Value& own() const { return own_; }
  Keyed keyed(const Value& word) const;
  /// The word for the operand's `bits` at `place` in their row.
  Value word_for(const Value& bits, const Value& place) const;

  void fill(const std::function<Value(const Value& position)>& word_at) const;
  void sort_own() const;
  /// Replaces this thread's words by those of a merged pair from `done` on.
  void merge(RunPair pair, const Value& done, const Value& steps) const;
  /// Writes for the pass numbered `reader`, or to the result if there is none.
  void write(const Value& reader, const std::function<Target(const Value& position)>& target) const;

 private:
  /// Calls `body` with this thread's positions, where neighbouring threads have neighbouring ones.
  void across(const std::function<void(const Value&)>& body) const;

  const Sort& sort_;
  const Thread& thread_;
  int share_;
  SkewedTile words_;
  Value own_;
};

}  // namespace sinter::codegen::gpu
