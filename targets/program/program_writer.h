#pragma once

#include <sinter/dim.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/types/polynomial.h"
#include "targets/runtime/program.h"

namespace sinter::targets {

using runtime::Operand;

inline Operand constant(std::int64_t value) {
  return {static_cast<std::uint64_t>(value)};
}
inline Operand value_in(std::uint32_t slot, std::int64_t plus = 0) {
  return {static_cast<std::uint64_t>(plus), slot};
}

struct WrittenProgram {
  /// The prologue, and then the body.
  std::vector<runtime::Instruction> instructions;
  std::vector<Operand> operands;
  std::size_t body_start = 0;
  std::uint32_t slots = 0;
  /// The most that one instruction has.
  std::uint32_t most_operands = 0;

  runtime::Program prologue() const { return {instructions.data(), operands.data()}; }
  runtime::Program body() const { return {instructions.data() + body_start, operands.data()}; }
};

/// Writes instructions, and works out dimensions with as few of them as it can. What follows from
/// the call's own sizes goes into the prologue, which runs once, before the body. What depends on a
/// *variable*, a symbol that the body gives its values, is worked out where it is first needed
/// after each of those.
class ProgramWriter {
 public:
  using Kind = runtime::Instruction::Kind;
  using Body = std::function<void()>;
  static constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

  /// The first `reserved_slots` are the caller's.
  explicit ProgramWriter(std::uint32_t reserved_slots);

  /// Gives the first of them.
  std::uint32_t new_slots(std::uint32_t count = 1);
  void add(Kind kind, const std::vector<Operand>& operands, std::uint32_t target = 0);
  /// Adds an instruction that has a result, which goes to a new slot.
  Operand compute(Kind kind, const std::vector<Operand>& operands);
  /// The instruction that was added last stands for this step of the plan.
  void mark_step(std::size_t step);
  Operand sum(const Operand& a, const Operand& b);
  void require_within(int status, const Operand& value, std::int64_t low, std::int64_t high) {
    add(Kind::require_within, {constant(status), value, constant(low), constant(high)});
  }
  /// What `write` adds goes into the prologue.
  void in_prologue(const Body& write);

  /// Says where a size of the call is. One that is used without that gets a new slot.
  void bind(const Dim& symbol, std::uint32_t slot);
  /// All those, which must be in their slots before the prologue runs.
  const std::vector<std::pair<Dim, std::uint32_t>>& call_sizes() const { return call_sizes_; }
  Operand number(const Dim& dim);

  /// Must come before any use of it.
  void declare_variable(const Dim& symbol);
  bool is_variable(const Dim& symbol) const;
  /// Gives the slot of a variable, which the caller is about to write.
  std::uint32_t define(const Dim& symbol);

  void when_different(const Operand& a, const Operand& b, const Body& then,
                      const Body& otherwise = {});
  void when(const Operand& condition, const Body& then, const Body& otherwise = {}) {
    when_different(condition, constant(0), then, otherwise);
  }
  /// Runs `body` for as long as the first of what `test` gives is less than the second. `changed`
  /// are the variables that it defines.
  void repeat_while_less(const std::vector<Dim>& changed,
                         const std::function<std::pair<Operand, Operand>()>& test,
                         const Body& body);
  /// Runs `body` with `counter` standing for the value in `slot`.
  void with_counter(const Dim& counter, std::uint32_t slot, const Body& body);

  /// With `stops_after_prologue` the two parts are run one by one, and otherwise as one.
  WrittenProgram finish(bool stops_after_prologue);

 private:
  struct Variable {
    std::uint32_t slot = 0;  ///< 0 until it is defined.
    std::uint64_t changed_at = 0;
  };
  /// Holds in its scope, until one of its variables changes. Without any, it holds everywhere.
  struct Known {
    Operand value;
    std::vector<const Variable*> variables;
    std::uint64_t found_at = 0;
    std::size_t scope = 0;

    void depend_on(const Known& other);
  };

  Known atom(const ir::Atom* factor);
  Known expression(const Dim& dim);
  Known polynomial(const ir::Polynomial* terms);
  const Known* recall(const void* key) const;
  /// `write` adds the instructions, and gives the value.
  Known work_out(const void* key, Known known, const std::function<Operand()>& write);
  /// What is worked out there is not known afterwards.
  void in_new_scope(const Body& body);
  std::size_t add_jump(Kind kind, const Operand& a, const Operand& b);
  void aim(std::size_t jump, std::size_t destination);

  WrittenProgram written_;
  std::vector<runtime::Instruction> body_;
  std::vector<runtime::Instruction>* section_ = &body_;
  /// For a product on its way into a sum.
  std::uint32_t product_slot_;

  std::vector<std::pair<Dim, std::uint32_t>> call_sizes_;
  std::unordered_map<const ir::Atom*, Variable> variables_;
  /// By atom, or by polynomial.
  std::unordered_map<const void*, Known> known_;
  std::uint64_t clock_ = 0;
  std::vector<bool> is_scope_open_{true};
  std::size_t scope_ = 0;
};

}  // namespace sinter::targets
