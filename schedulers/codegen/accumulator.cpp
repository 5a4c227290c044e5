#include "schedulers/codegen/accumulator.h"

#include <limits>

#include "graph/types/dtype.h"
#include "schedulers/codegen/numbers/elementwise.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/codegen/numbers/products.h"

namespace sinter::codegen {

using ir::Reduction;

Accumulator::Accumulator(Code& code, const passes::Kernel& kernel, passes::ValueId reduction,
                         int lanes, const std::function<Cell(Type)>& new_array)
    : code_(&code),
      reduction_(reduction),
      lanes_(lanes),
      kind_(kernel[reduction].reduction),
      term_dtype_(kernel[kernel[reduction].operands[0]].dtype),
      is_float_sum_(kind_ == Reduction::sum && is_floating(term_dtype_)),
      type_(memory_type(ir::compute_dtype(term_dtype_))) {
  const auto new_cell = [&](Type element) {
    return new_array ? new_array(element.with_lanes(lanes)) : Cell(code, element.with_lanes(lanes));
  };
  running_ = new_cell(type_);
  if (ir::gives_position(kind_)) position_ = new_cell(Halide::Int(64));
  if (is_float_sum_) {
    total_ = new_cell(type_);
    lost_ = new_cell(type_);
  }
}

Partial Accumulator::identity() const {
  const Value last_position =
      ir::gives_position(kind_) ? code_->index(std::numeric_limits<std::int64_t>::max()) : Value();
  const Value lowest(*code_, type_.min());
  switch (kind_) {
    case Reduction::sum: return {lowest.constant(0)};
    case Reduction::product: return {lowest.constant(1)};
    case Reduction::max:
    case Reduction::argmax: return {lowest, last_position};
    default: return {Value(*code_, type_.max()), last_position};
  }
}

void Accumulator::reset(const Value& slot) const {
  const Partial start = identity();
  running_.set(start.value, slot);
  if (start.position.is_defined()) position_.set(start.position, slot);
  if (is_float_sum_) {
    total_.set(start.value, slot);
    lost_.set(start.value, slot);
  }
}

void Accumulator::add(const std::vector<Value>& operands, const Value& mask,
                      const Value& slot) const {
  const bool has_position = ir::gives_position(kind_);
  Partial term{convert(operands[0], type_), has_position ? operands[1] : Value()};
  const auto apply_mask = [&] {
    const Partial nothing = identity();
    term.value = select(mask, term.value, nothing.value);
    if (has_position) term.position = select(mask, term.position, nothing.position);
  };
  if (mask.is_defined() && mask.lanes() > 1) apply_mask();
  if (lanes_ == 1) term = fold_lanes(term);
  if (mask.is_defined() && mask.lanes() == 1) apply_mask();
  const Partial updated =
      combine(term, {running_.get(slot), has_position ? position_.get(slot) : Value()});
  running_.set(updated.value, slot);
  if (has_position) position_.set(updated.position, slot);
}

void Accumulator::add_bytes(const Value& unsigned_words, const Value& signed_words,
                            const Value& slot) const {
  running_.set(dot_bytes(unsigned_words, signed_words, running_.get(slot)), slot);
}

void Accumulator::flush(const Value& slot) const {
  if (!is_float_sum_) return;
  const Value before = total_.get(slot);
  const Value run = running_.get(slot) - lost_.get(slot);
  const Value after = before + run;
  const Value zero = after.constant(0);
  // Once the total is infinite, the compensation would turn it into NaN.
  lost_.set(select(magnitude(after) < infinity_like(after), (after - before) - run, zero), slot);
  total_.set(after, slot);
  running_.set(zero, slot);
}

Partial Accumulator::total(const Value& slot) const {
  return {(is_float_sum_ ? total_ : running_).get(slot),
          ir::gives_position(kind_) ? position_.get(slot) : Value()};
}

Partial Accumulator::so_far(const Value& slot) const {
  return is_float_sum_ ? Partial{total_.get(slot) + (running_.get(slot) - lost_.get(slot))}
                       : total(slot);
}

Partial Accumulator::latest_run() const {
  return is_float_sum_ ? Partial{running_.get()} : total();
}

Partial Accumulator::combine(const Partial& a, const Partial& b) const {
  const DType dtype = term_dtype_ == boolean ? u8 : ir::compute_dtype(term_dtype_);
  // Of zeros that tie it takes the same one in any order, which a reduction may.
  if (dtype == f32 && !keeps_order_ && code_->has_bf16_instructions() &&
      (kind_ == Reduction::max || kind_ == Reduction::min)) {
    return {
        inline_ptx(kind_ == Reduction::max ? "max.NaN.f32 $0, $1, $2;" : "min.NaN.f32 $0, $1, $2;",
                   type_, {a.value, b.value})};
  }
  if (!ir::gives_position(kind_)) {
    return {elementwise(ir::combining_op(kind_), dtype, dtype, {a.value, b.value})};
  }
  Value is_better = kind_ == Reduction::argmax ? a.value > b.value : a.value < b.value;
  Value is_tied = equal(a.value, b.value);
  if (type_.is_float()) {
    is_better = is_better | (is_nan(a.value) & ~is_nan(b.value));
    is_tied = is_tied | (is_nan(a.value) & is_nan(b.value));
  }
  const Value a_wins = is_better | (is_tied & (a.position < b.position));
  return {select(a_wins, a.value, b.value), select(a_wins, a.position, b.position)};
}

Partial Accumulator::fold_lanes(Partial partial) const {
  for (int half = partial.value.lanes() / 2; half > 0; half /= 2) {
    const auto part = [&](int first) {
      return Partial{
          lanes_of(partial.value, first, half),
          partial.position.is_defined() ? lanes_of(partial.position, first, half) : Value()};
    };
    const Partial low = part(0);
    partial = combine(low, part(half));
  }
  return partial;
}

Value Accumulator::result(const Partial& partial) const {
  if (ir::gives_position(kind_)) return partial.position;
  return term_dtype_ == boolean ? partial.value > 0 : round_to(partial.value, term_dtype_);
}

}  // namespace sinter::codegen
