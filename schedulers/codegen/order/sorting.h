#pragma once

#include "schedulers/codegen/evaluator.h"
#include "schedulers/rules/sorting.h"

/// What the kernels of a sort share on all devices.
namespace sinter::codegen {

/// The arguments of such a kernel, by name.
struct Sort {
  explicit Sort(const KernelContext& context);

  bool gives_positions() const { return word_type != bits_type; }
  /// An unsigned integer that rises in the order of the sort, from the bits of a value.
  Value key_of(const Value& bits) const;
  /// The bits of some value that has this key.
  Value bits_with(const Value& key) const;
  /// `key` above its `position`.
  Value word_of(const Value& key, const Value& position) const;
  /// Where `row` starts in the half of `work` that the pass numbered `reader` reads.
  Value work_row(const Value& row, const Value& reader) const {
    return ((reader & 1) * rows + row) * stride;
  }

  Code& code;
  bool has_floats;
  Type bits_type;
  Type word_type;
  Memory operand;
  Memory work;
  Memory result;
  Value rows;
  Value length;
  Value count;
  Value flip;
  Value run;
  Value stride;
  Value passes;
  Value pass;
};

Value count_ones(const Value& bits);
/// The bits of infinity, for the float as wide as `bits`.
Value infinite_bits(const Value& bits);

/// Two sorted runs. Of equal keys, those of the left one come first.
struct RunPair {
  /// Whether element `taken` of the left run is among the first `done` that merging gives.
  Value is_taken(const Value& taken, const Value& done) const {
    return key_at(left + taken) <= key_at(right + max(done - 1 - taken, done.constant(0)));
  }
  /// The bounds of how many of those come from the left run.
  Value least_taken(const Value& done) const { return max(done - right_length, done.constant(0)); }
  Value most_taken(const Value& done) const { return min(done, left_length); }
  /// That number, found in `steps` halvings. It may look at the element that follows a run.
  Value split(const Value& done, const Value& steps) const;

  std::function<Value(const Value&)> key_at;
  Value left;
  Value left_length;
  Value right;
  Value right_length;
};

/// The pair of runs of `width` that `position` lies in, in a row of `length` at `start`. No more
/// than `kept` of each count.
RunPair pair_around(const Value& position, const Value& width, const Value& start,
                    const Value& length, const Value& kept);

/// The least from `low` to `high` for which `holds` fails, if it holds for all before that.
Value first_failing(const Value& low, const Value& high, const Value& steps,
                    const std::function<Value(const Value&)>& holds);

}  // namespace sinter::codegen
