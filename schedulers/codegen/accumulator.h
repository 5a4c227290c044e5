#pragma once

#include "passes/fusion/kernel.h"
#include "schedulers/codegen/code.h"
#include "schedulers/rules/schedule_parts.h"

namespace sinter::codegen {

/// An accumulator must be flushed at least this often, and before it is read.
using schedulers::steps_between_flushes;

/// A reduction of some of the terms. `position` is defined only for the arg forms.
struct Partial {
  Value value;
  Value position;
};

/// The running state of one `reduce` instruction, for each lane of a vector or of an array of them.
///
/// A float sum adds a short run of terms plainly, and each flush adds that run to a compensated
/// total. This is as accurate as pairwise summation, and needs no stack of partial sums.
class Accumulator {
 public:
  /// `new_array`, if given, supplies the state's memory, up to three times.
  Accumulator(Code& code, const passes::Kernel& kernel, passes::ValueId reduction, int lanes,
              const std::function<Cell(Type)>& new_array = {});

  passes::ValueId reduction() const { return reduction_; }
  int lanes() const { return lanes_; }
  bool needs_flush() const { return is_float_sum_; }

  /// Of zeros that tie for an extreme it then keeps the first, as a max pool must.
  void keep_order() { keeps_order_ = true; }
  void reset(const Value& slot = {}) const;
  /// `operands` are those of the instruction. Lanes outside `mask` are left out. An accumulator of
  /// one lane takes all lanes of a vector.
  void add(const std::vector<Value>& operands, const Value& mask, const Value& slot = {}) const;
  /// The same for a term of `dot_bytes`, whose instruction adds as well.
  void add_bytes(const Value& unsigned_words, const Value& signed_words, const Value& slot) const;
  void flush(const Value& slot = {}) const;
  Partial total(const Value& slot = {}) const;
  /// The same, without a flush.
  Partial so_far(const Value& slot = {}) const;
  /// What was added since the last flush, or since the reset if there has been none.
  Partial latest_run() const;

  Partial combine(const Partial& a, const Partial& b) const;
  Partial fold_lanes(Partial partial) const;
  /// The value of the instruction.
  Value result(const Partial& partial) const;

 private:
  Partial identity() const;

  Code* code_;
  passes::ValueId reduction_;
  int lanes_;
  ir::Reduction kind_;
  DType term_dtype_;
  bool is_float_sum_;
  bool keeps_order_ = false;
  Type type_;
  Cell running_;
  Cell position_;
  Cell total_;
  Cell lost_;
};

}  // namespace sinter::codegen
