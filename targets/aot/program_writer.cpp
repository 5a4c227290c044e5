#include "targets/aot/program_writer.h"

#include <algorithm>

#include "graph/support/bytes.h"
#include "graph/support/fail.h"

namespace sinter::targets::aot {

ProgramWriter::ProgramWriter(schedulers::driver::Source& driver, int arguments)
    : driver_(driver), slots_(Slot::first_argument + arguments) {}

void ProgramWriter::add(Kind kind, const std::vector<Operand>& operands) {
  const auto count = static_cast<std::uint32_t>(operands.size());
  driver_.operands = std::max(driver_.operands, count);
  append(bytes_, schedulers::driver::Instruction{kind, count});
  for (const Operand& operand : operands) append(bytes_, operand);
}

Operand ProgramWriter::compute(Kind kind, std::vector<Operand> operands) {
  operands.insert(operands.begin(), constant(slots_));
  add(kind, operands);
  return value_in(slots_++);
}

Operand ProgramWriter::sum(const Operand& a, const Operand& b) {
  if (a.term == Slot::zero && b.term == Slot::zero) {
    return {a.constant + b.constant, std::max(a.base, b.base), std::min(a.base, b.base)};
  }
  return compute(Kind::multiply_add, {a, constant(1), b});
}

void ProgramWriter::bind(const Dim& symbol, std::uint32_t slot) {
  atoms_[ir::terms_of(symbol)[0].factors[0]] = value_in(slot);
}

Operand ProgramWriter::atom(const ir::Atom* factor) {
  if (const auto known = atoms_.find(factor); known != atoms_.end()) return known->second;
  Kind kind = Kind::floor_divide;
  switch (factor->kind) {
    case ir::Atom::Kind::symbol: fail_internal("a plan has the unknown symbol {}", factor->name);
    case ir::Atom::Kind::minimum: kind = Kind::minimum; break;
    case ir::Atom::Kind::maximum: kind = Kind::maximum; break;
    case ir::Atom::Kind::floor_divide: break;
  }
  const Operand value = compute(kind, {number(factor->left), number(factor->right)});
  return atoms_[factor] = value;
}

Operand ProgramWriter::number(const Dim& dim) {
  const Operand offset = constant(ir::DimAccess::constant(dim));
  const ir::Polynomial* polynomial = ir::DimAccess::polynomial(dim);
  if (polynomial == nullptr) return offset;
  if (!polynomials_.contains(polynomial)) {
    Operand total;
    for (const ir::Monomial& term : polynomial->terms) {
      Operand product = constant(term.coefficient);
      for (std::size_t i = 0; i < term.factors.size(); ++i) {
        const bool is_last = i + 1 == term.factors.size();
        product = compute(Kind::multiply_add,
                          {product, atom(term.factors[i]), is_last ? total : Operand{}});
      }
      total = product;
    }
    polynomials_[polynomial] = total;
  }
  return sum(polynomials_[polynomial], offset);
}

void ProgramWriter::when(const Operand& condition, const std::function<void()>& body) {
  add(Kind::jump_unless, {condition, {}});
  const std::size_t target = bytes_.size() - sizeof(Operand);
  auto known = std::pair(atoms_, polynomials_);
  body();
  std::tie(atoms_, polynomials_) = std::move(known);
  std::string end;
  append(end, constant(std::ssize(bytes_)));
  bytes_.replace(target, end.size(), end);
}

void ProgramWriter::repeat_while(const std::function<Operand()>& condition,
                                 const std::function<void()>& body) {
  const Operand start = constant(std::ssize(bytes_));
  when(condition(), [&] {
    body();
    add(Kind::jump_unless, {constant(0), start});
  });
}

std::string ProgramWriter::finish() {
  add(Kind::finish, {});
  driver_.slots = std::max(driver_.slots, slots_);
  return std::move(bytes_);
}

}  // namespace sinter::targets::aot
