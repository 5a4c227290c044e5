#pragma once

#include <sinter/dim.h>

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/types/polynomial.h"
#include "schedulers/rules/driver_source.h"

namespace sinter::targets::aot {

using schedulers::driver::Operand;
using schedulers::driver::Slot;
using Kind = schedulers::driver::Instruction::Kind;

inline Operand constant(std::int64_t value) {
  return {static_cast<std::uint64_t>(value)};
}
inline Operand value_in(std::uint32_t slot, std::int64_t plus = 0) {
  return {static_cast<std::uint64_t>(plus), slot};
}

/// Writes one program for a driver, and raises the driver's room for slots and operands to suit it.
class ProgramWriter {
 public:
  static constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

  ProgramWriter(schedulers::driver::Source& driver, int arguments);

  void add(Kind kind, const std::vector<Operand>& operands);
  /// Adds an instruction that has a result, which goes to a new slot.
  Operand compute(Kind kind, std::vector<Operand> operands);
  void assign(std::uint32_t slot, const Operand& condition, const Operand& then,
              const Operand& otherwise) {
    add(Kind::choose, {constant(slot), condition, then, otherwise});
  }
  Operand sum(const Operand& a, const Operand& b);
  void require_within(int status, const Operand& value, std::int64_t low, std::int64_t high) {
    add(Kind::require_within, {constant(status), value, constant(low), constant(high)});
  }

  void bind(const Dim& symbol, std::uint32_t slot);
  /// Each expression is computed once, where it is first needed.
  Operand number(const Dim& dim);

  /// These run `body` if, or for as long as, a condition is not 0. What is computed there is not
  /// known afterwards.
  void when(const Operand& condition, const std::function<void()>& body);
  void repeat_while(const std::function<Operand()>& condition, const std::function<void()>& body);

  std::string finish();

 private:
  Operand atom(const ir::Atom* factor);

  schedulers::driver::Source& driver_;
  std::string bytes_;
  std::uint32_t slots_;
  std::unordered_map<const ir::Atom*, Operand> atoms_;
  std::unordered_map<const ir::Polynomial*, Operand> polynomials_;
};

}  // namespace sinter::targets::aot
