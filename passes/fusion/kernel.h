#pragma once

#include <sinter/dtype.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "graph/op.h"
#include "graph/support/hash.h"

namespace sinter::passes {

/// Position of an instruction in its kernel.
using ValueId = int;
inline constexpr int none = -1;

/// `offset + sum(stride * variable)` in 64 bits, where a variable is a loop axis or a value.
/// Offsets and strides are numbers of scalar arguments.
struct Address {
  struct Term {
    int axis = none;
    ValueId value = none;
    int stride = none;  ///< `none` means 1.
    friend bool operator==(const Term&, const Term&) = default;
  };
  std::vector<Term> terms;
  int offset = none;  ///< `none` means 0.
  /// True if it takes more than the loop axes to know it.
  bool is_computed() const {
    return std::any_of(terms.begin(), terms.end(),
                       [](const Term& term) { return term.value != none; });
  }
  friend bool operator==(const Address&, const Address&) = default;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    /// Scalar argument `argument`.
    scalar,
    /// The value of `address`.
    index,
    /// Operand 0 over scalar `argument`, rounded down, and what is left of it. If that is a power
    /// of two, operand 1 is its logarithm.
    quotient,
    remainder,
    /// Whether 0 <= operand 0 < scalar `argument`.
    within,
    /// Operand 0 as a position below scalar `argument`, counted from the end if negative. Out of
    /// range, it is 0, and scalar `failure` is written to the status word.
    checked,
    /// Buffer `argument` at `address`.
    load,
    /// `op` of the operands.
    elementwise,
    /// `reduction` of operand 0 over the inner axes. For the arg forms, operand 1 is the position.
    reduce,
    /// `reduction` of operand 0 over the steps of the one inner axis so far, this one included.
    /// With an operand 1, it starts again from that whenever scalar `argument` steps are over.
    running,
    /// The sum of operand 0 times operand 1 over the inner axes. The last two outer axes are
    /// the rows and the columns of the product, unless `LoweredGroup` counts more.
    dot,
    /// The sum of operand 0 over the last outer axis, for each point of the inner axes: the sums
    /// of the columns, beside the reductions of the rows. It is only stored.
    stacked,
  };
  Kind kind = Kind::scalar;
  DType dtype = i64;
  ir::Op op = ir::Op::literal;
  ir::Reduction reduction = ir::Reduction::sum;
  std::vector<ValueId> operands;
  int argument = none;
  int failure = none;
  Address address;
  /// For `load` and `checked`: a boolean value. Where it is false, nothing is read or reported.
  ValueId guard = none;
  /// For `within`: where it fails, the loads that it guards may point far from their buffers, as
  /// those of the parts of a concatenation do.
  bool may_stray = false;

  bool is_reduction() const { return kind == Kind::reduce || kind == Kind::dot; }
  bool accumulates() const { return is_reduction() || kind == Kind::running; }
  /// A load whose address follows from the loop axes alone, with no guard.
  bool is_plain_load() const {
    return kind == Kind::load && guard == none && !address.is_computed();
  }
  /// Calls `visit` with each value that this one is computed from.
  void for_each_source(auto&& visit) const {
    for (const ValueId operand : operands) visit(operand);
    for (const Address::Term& term : address.terms) {
      if (term.value != none) visit(term.value);
    }
    if (guard != none) visit(guard);
  }
};

struct Store {
  /// How often it is done: at each step of the inner axes, at each point of the outer axes, once
  /// for the whole kernel, or at the end of the last outer axis.
  enum class Level : std::uint8_t { inner, outer, once, stacked };
  int buffer = none;
  Address address;
  ValueId value = none;  ///< `none` if a template with stages supplies it.
  ValueId guard = none;
  Level level = Level::outer;
};

/// What a fused group computes: one loop nest. It holds no sizes and no constants, only the numbers
/// of arguments, so one compiled kernel serves every shape with the same structure.
///
/// The outer axes are independent of each other. The inner axes run in order, and reductions go
/// over all of them. There is at least one outer axis. Scalar `i` is the extent of axis `i`.
struct Kernel {
  int outer_axes = 0;
  int inner_axes = 0;
  std::vector<DType> buffers;
  std::vector<DType> scalars;
  /// One i32, if any index is checked. The next buffer is then the report, of two i64: a bad index,
  /// and 1 more than the extent that it missed.
  int status_buffer = none;
  std::vector<Instruction> instructions;
  std::vector<Store> stores;
  /// If any: the steps that a point of the outer axes takes along the one inner axis, whose extent
  /// only bounds them. A point that takes none stores nothing.
  ValueId steps = none;

  int axes() const { return outer_axes + inner_axes; }
  const Instruction& operator[](ValueId value) const { return instructions[value]; }
};

inline void hash_into(Hasher& hasher, const Address& address) {
  hasher.add_all(address.terms.size(), address.offset);
  for (const Address::Term& term : address.terms)
    hasher.add_all(term.axis, term.value, term.stride);
}

inline void hash_into(Hasher& hasher, const Kernel& kernel) {
  hasher.add_all(kernel.outer_axes, kernel.inner_axes, kernel.buffers, kernel.scalars,
                 kernel.status_buffer, kernel.steps, kernel.instructions.size(),
                 kernel.stores.size());
  for (const Instruction& step : kernel.instructions) {
    hasher.add_all(step.kind, step.dtype, step.op, step.reduction, step.operands, step.argument,
                   step.failure, step.address, step.guard, step.may_stray);
  }
  for (const Store& store : kernel.stores) {
    hasher.add_all(store.buffer, store.address, store.value, store.guard, store.level);
  }
}

}  // namespace sinter::passes
