#include "targets/program/program_writer.h"

#include <algorithm>

#include "graph/support/fail.h"

namespace sinter::targets {
namespace {

const ir::Atom* atom_of(const Dim& symbol) {
  const ir::Polynomial* polynomial = ir::DimAccess::polynomial(symbol);
  if (polynomial == nullptr) fail_internal("a plan takes {} for a symbol", symbol);
  return polynomial->terms[0].factors[0];
}

}  // namespace

ProgramWriter::ProgramWriter(std::uint32_t reserved_slots)
    : written_{.slots = reserved_slots + 1}, product_slot_(reserved_slots) {}

std::uint32_t ProgramWriter::new_slots(std::uint32_t count) {
  return std::exchange(written_.slots, written_.slots + count);
}

void ProgramWriter::add(Kind kind, const std::vector<Operand>& operands, std::uint32_t target) {
  const auto count = static_cast<std::uint32_t>(operands.size());
  written_.most_operands = std::max(written_.most_operands, count);
  section_->push_back({kind, static_cast<std::int32_t>(target),
                       static_cast<std::uint32_t>(written_.operands.size()), count});
  written_.operands.insert(written_.operands.end(), operands.begin(), operands.end());
}

Operand ProgramWriter::compute(Kind kind, const std::vector<Operand>& operands) {
  const std::uint32_t slot = new_slots();
  add(kind, operands, slot);
  return value_in(slot);
}

void ProgramWriter::mark_step(std::size_t step) {
  section_->back().step = static_cast<std::uint32_t>(step);
}

Operand ProgramWriter::sum(const Operand& a, const Operand& b) {
  if (a.base == runtime::zero && a.term == runtime::zero)
    return {a.constant + b.constant, b.base, b.term};
  if (b.base == runtime::zero && b.term == runtime::zero) return sum(b, a);
  const auto in_one_slot = [&](const Operand& value) {
    return value.term == runtime::zero ? value : compute(Kind::move, {value});
  };
  const Operand left = in_one_slot(a);
  const Operand right = in_one_slot(b);
  return {left.constant + right.constant, left.base, right.base};
}

void ProgramWriter::in_prologue(const Body& write) {
  auto* const outer = std::exchange(section_, &written_.instructions);
  write();
  section_ = outer;
}

void ProgramWriter::bind(const Dim& symbol, std::uint32_t slot) {
  call_sizes_.emplace_back(symbol, slot);
  known_[atom_of(symbol)] = {value_in(slot)};
}

void ProgramWriter::declare_variable(const Dim& symbol) {
  variables_.try_emplace(atom_of(symbol));
}

bool ProgramWriter::is_variable(const Dim& symbol) const {
  return variables_.contains(atom_of(symbol));
}

std::uint32_t ProgramWriter::define(const Dim& symbol) {
  Variable& variable = variables_.at(atom_of(symbol));
  if (variable.slot == 0) variable.slot = new_slots();
  variable.changed_at = ++clock_;
  return variable.slot;
}

void ProgramWriter::with_counter(const Dim& counter, std::uint32_t slot, const Body& body) {
  Variable& variable = variables_.at(atom_of(counter));
  const std::uint32_t outer = variable.slot;
  variable = {slot, ++clock_};
  body();
  variable = {outer, ++clock_};
}

void ProgramWriter::Known::depend_on(const Known& other) {
  for (const Variable* variable : other.variables) {
    if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
  }
}

const ProgramWriter::Known* ProgramWriter::recall(const void* key) const {
  const auto found = known_.find(key);
  if (found == known_.end()) return nullptr;
  const Known& known = found->second;
  const auto has_changed = [&](const Variable* each) { return each->changed_at > known.found_at; };
  return is_scope_open_[known.scope] && std::ranges::none_of(known.variables, has_changed)
             ? &known
             : nullptr;
}

ProgramWriter::Known ProgramWriter::work_out(const void* key, Known known,
                                             const std::function<Operand()>& write) {
  if (known.variables.empty()) {
    in_prologue([&] { known.value = write(); });
  } else {
    known.value = write();
    known.found_at = clock_;
    known.scope = scope_;
  }
  return known_[key] = known;
}

ProgramWriter::Known ProgramWriter::atom(const ir::Atom* factor) {
  if (const auto found = variables_.find(factor); found != variables_.end()) {
    const Variable& variable = found->second;
    if (variable.slot == 0 || section_ != &body_)
      fail_internal("a plan uses the size {} before any step has found it", factor->name);
    return {value_in(variable.slot), {&variable}};
  }
  if (const Known* known = recall(factor)) return *known;
  Kind kind = Kind::floor_divide;
  switch (factor->kind) {
    case ir::Atom::Kind::symbol: bind(ir::dim_of(*factor), new_slots()); return known_.at(factor);
    case ir::Atom::Kind::minimum: kind = Kind::minimum; break;
    case ir::Atom::Kind::maximum: kind = Kind::maximum; break;
    case ir::Atom::Kind::floor_divide: break;
  }
  const Known left = expression(factor->left);
  const Known right = expression(factor->right);
  Known known;
  known.depend_on(left);
  known.depend_on(right);
  return work_out(factor, known, [&] { return compute(kind, {left.value, right.value}); });
}

ProgramWriter::Known ProgramWriter::polynomial(const ir::Polynomial* terms) {
  if (const Known* known = recall(terms)) return *known;
  Known known;
  std::vector<Operand> factors;
  for (const ir::Monomial& term : terms->terms) {
    for (const ir::Atom* factor : term.factors) {
      const Known part = atom(factor);
      known.depend_on(part);
      factors.push_back(part.value);
    }
  }
  return work_out(terms, known, [&] {
    if (factors.size() == 1 && terms->terms[0].coefficient == 1) return factors[0];
    const std::uint32_t slot = new_slots();
    auto factor = factors.begin();
    Operand total;
    for (const ir::Monomial& term : terms->terms) {
      Operand product = constant(term.coefficient);
      for (std::size_t i = 1; i < term.factors.size(); ++i) {
        add(Kind::multiply_add, {product, *factor++, {}}, product_slot_);
        product = value_in(product_slot_);
      }
      add(Kind::multiply_add, {product, *factor++, total}, slot);
      total = value_in(slot);
    }
    return total;
  });
}

/// Expressions that differ only in their constant part share a slot.
ProgramWriter::Known ProgramWriter::expression(const Dim& dim) {
  Known known = dim.is_constant() ? Known() : polynomial(ir::DimAccess::polynomial(dim));
  known.value.constant += static_cast<std::uint64_t>(ir::DimAccess::constant(dim));
  return known;
}

Operand ProgramWriter::number(const Dim& dim) {
  return expression(dim).value;
}

void ProgramWriter::in_new_scope(const Body& body) {
  const std::size_t outer = std::exchange(scope_, is_scope_open_.size());
  is_scope_open_.push_back(true);
  body();
  is_scope_open_[std::exchange(scope_, outer)] = false;
}

std::size_t ProgramWriter::add_jump(Kind kind, const Operand& a, const Operand& b) {
  add(kind, {a, b});
  return section_->size() - 1;
}

void ProgramWriter::aim(std::size_t jump, std::size_t destination) {
  (*section_)[jump].target =
      static_cast<std::int32_t>(destination) - static_cast<std::int32_t>(jump);
}

void ProgramWriter::when_different(const Operand& a, const Operand& b, const Body& then,
                                   const Body& otherwise) {
  const std::size_t past_then = add_jump(Kind::jump_if_equal, a, b);
  in_new_scope(then);
  if (!otherwise) return aim(past_then, section_->size());
  const std::size_t past_otherwise = add_jump(Kind::jump_if_equal, {}, {});
  aim(past_then, section_->size());
  in_new_scope(otherwise);
  aim(past_otherwise, section_->size());
}

void ProgramWriter::repeat_while_less(const std::vector<Dim>& changed,
                                      const std::function<std::pair<Operand, Operand>()>& test,
                                      const Body& body) {
  // From the second turn on, they differ from what they were before the loop.
  for (const Dim& symbol : changed) variables_.at(atom_of(symbol)).changed_at = ++clock_;
  const std::size_t to_test = add_jump(Kind::jump_if_equal, {}, {});
  in_new_scope(body);
  aim(to_test, section_->size());
  in_new_scope([&] {
    const auto [a, b] = test();
    aim(add_jump(Kind::jump_if_less, a, b), to_test + 1);
  });
}

WrittenProgram ProgramWriter::finish(bool stops_after_prologue) {
  std::vector<runtime::Instruction>& all = written_.instructions;
  if (stops_after_prologue) all.emplace_back();
  written_.body_start = all.size();
  all.insert(all.end(), body_.begin(), body_.end());
  all.emplace_back();
  return std::move(written_);
}

}  // namespace sinter::targets
