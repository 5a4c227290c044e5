#include "schedulers/codegen/evaluator.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "graph/bad_index.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/numbers/elementwise.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

using passes::Instruction;
using Kind = Instruction::Kind;

bool is_uniform(const Value& mask) {
  return !mask.is_defined() || mask.lanes() == 1;
}

/// Lanes that are switched off read element 0, which needs no branch.
Value safe_index(const Value& index, const Value& mask) {
  return mask.is_defined() ? select(mask, index, index.constant(0)) : index;
}

/// The first of the indices that `is_bad` marks, as the user gave it, and `extent` plus 1. A failed
/// condition has no index, which an extent of -1 says.
Value report_of(const Value& indices, const Value& is_bad, const Value& extent) {
  Value index = lanes_of(indices, indices.lanes() - 1);
  for (int lane = indices.lanes() - 1; lane-- > 0;)
    index = select(lanes_of(is_bad, lane), lanes_of(indices, lane), index);
  const Value was_refused = (index < ir::refused_index) & (index > 2 * ir::refused_index);
  return shuffle({select(was_refused, index - ir::refused_index, index),
                  select(equal(index, ir::refused_index), extent.constant(0), extent + 1)},
                 {0, 1});
}

void nest_inner_loops(const KernelContext& context, const Point& point, int axis, int skipped,
                      const std::function<void(const Point&)>& body) {
  if (axis == skipped) ++axis;
  if (axis == context.kernel.axes()) return body(point);
  context.code.repeat_long(context.extent(axis), [&](const Value& position) {
    nest_inner_loops(context, point.with(axis, position), axis + 1, skipped, body);
  });
}

}  // namespace

void for_each_inner(const KernelContext& context, const Point& point, int skipped,
                    const std::function<void(const Point&)>& body) {
  nest_inner_loops(context, point, context.kernel.outer_axes, skipped, body);
}

Evaluator::Evaluator(const KernelContext& context, Point point)
    : context_(&context), point_(std::move(point)), values_(context.kernel.instructions.size()) {}

void Evaluator::keep_divisions(const Evaluator& earlier, int axis) {
  const std::vector<passes::AxisSet> varying = passes::varying_axes(context_->kernel);
  for (std::size_t id = 0; id < values_.size(); ++id) {
    const Kind kind = context_->kernel.instructions[id].kind;
    if ((kind == Kind::quotient || kind == Kind::remainder) &&
        (varying[id] & passes::axis_bit(axis)) == 0)
      values_[id] = earlier.values_[id];
  }
}

void Evaluator::start_divisions(int axis) {
  const std::vector<passes::AxisSet> varying = passes::varying_axes(context_->kernel);
  for (ValueId id = 0; id < std::ssize(values_); ++id) {
    const Instruction& step = context_->kernel[id];
    if (step.kind != Kind::quotient && step.kind != Kind::remainder) continue;
    const Instruction& dividend = context_->kernel[step.operands[0]];
    if ((varying[id] & passes::axis_bit(axis)) == 0 && dividend.kind == Kind::index &&
        !dividend.address.is_computed())
      value(id);
  }
}

Value Evaluator::value(ValueId id) {
  if (!values_[id].is_defined()) values_[id] = compute(context_->kernel[id]);
  return values_[id];
}

Evaluator::Location Evaluator::locate(const passes::Address& address) {
  Code& code = context_->code;
  Value first = address.offset == none ? code.index(0) : context_->scalars[address.offset];
  Value per_lane;
  Value step;
  bool has_unit_step = false;
  for (const passes::Address::Term& term : address.terms) {
    const Value stride = term.stride == none ? code.index(1) : context_->scalars[term.stride];
    const Value product = (term.axis == none ? value(term.value) : point_.axes[term.axis]) * stride;
    if (product.lanes() > 1) {
      per_lane = per_lane.is_defined() ? per_lane + product : product;
    } else {
      first = first + product;
    }
    if (term.axis != none && term.axis == point_.vector_axis && point_.lanes > 1) {
      step = point_.lane_stride.is_defined() ? stride * point_.lane_stride : stride;
      has_unit_step = term.stride == none && !point_.lane_stride.is_defined();
    }
  }
  if (has_unit_step && !per_lane.is_defined()) return {first, true};
  if (step.is_defined() && !per_lane.is_defined() && point_.lane_stride.is_defined() &&
      code.dialect() == Dialect::ptx)
    return {ramp(first, step, point_.lanes), false, first, step};
  if (step.is_defined()) first = ramp(first, step, point_.lanes);
  return {per_lane.is_defined() ? first + per_lane : first, false};
}

Value Evaluator::index_of(const passes::Address& address) {
  const Location location = locate(address);
  return location.is_dense ? ramp(location.index, context_->code.index(1), point_.lanes)
                           : location.index;
}

Value Evaluator::compute(const Instruction& instruction) {
  const auto size = [&] { return context_->scalars[instruction.argument]; };
  switch (instruction.kind) {
    case Kind::scalar: return size();
    case Kind::index: return index_of(instruction.address);
    case Kind::within: return bits_of(value(instruction.operands[0])) < bits_of(size());
    case Kind::checked: return checked(instruction);
    case Kind::load: return load(instruction);
    case Kind::quotient:
    case Kind::remainder: {
      // A divisor is 0 only if the tensor is empty.
      const Value divisor = max(size(), size().constant(1));
      const Value dividend = value(instruction.operands[0]);
      const bool is_compiled_in = Halide::Internal::is_const(size().expr());
      if (instruction.operands.size() > 1 && !is_compiled_in) {
        return instruction.kind == Kind::quotient ? dividend >> value(instruction.operands[1])
                                                  : dividend & (size() - 1);
      }
      const Value lowered = select(dividend < 0, dividend - divisor + 1, dividend);
      const Value quotient = !is_compiled_in && divides_faster_as_floats(lowered, divisor)
                                 ? quotient_through_floats(lowered, divisor)
                                 : lowered / divisor;
      return instruction.kind == Kind::quotient ? quotient : dividend - quotient * divisor;
    }
    case Kind::elementwise: {
      std::vector<Value> operands;
      operands.reserve(instruction.operands.size());
      for (const ValueId operand : instruction.operands) operands.push_back(value(operand));
      return elementwise(instruction.op, context_->kernel[instruction.operands.back()].dtype,
                         instruction.dtype, operands);
    }
    default: throw std::logic_error("a reduction is used before its sweep");
  }
}

Value Evaluator::checked(const Instruction& instruction) {
  Code& code = context_->code;
  const Value& extent = context_->scalars[instruction.argument];
  const Value index = value(instruction.operands[0]);
  const Value position = select(index < 0, index + extent, index);
  const Value is_valid = bits_of(position) < bits_of(extent);
  const Value is_bad = both(~is_valid, both(point_.mask, guard_of(instruction.guard)));
  const auto report = [=, &code, &instruction, &context = *context_] {
    code.when(any_lane(is_bad), [&] {
      const int status = context.kernel.status_buffer;
      code.store(context.buffers[status], code.index(0),
                 convert(context.scalars[instruction.failure], Halide::Int(32)));
      // In one store, so that threads which fail at once do not mix their reports.
      code.store_aligned(context.buffers[status + 1], code.index(0),
                         report_of(index, is_bad, extent));
    });
  };
  if (reports_) {
    reports_->emplace_back(report);
  } else {
    report();
  }
  return select(is_valid, position, code.index(0));
}

void Evaluator::report_bad_indices() {
  for (const std::function<void()>& report : *reports_) report();
  reports_.reset();
}

/// NVIDIA's assembler makes each load a predicated one. Their addresses can then share registers,
/// which those of `safe_index` cannot.
Value Evaluator::load_each_lane(const Memory& memory, Type element, const Location& location,
                                const Value& mask) const {
  Code& code = context_->code;
  std::vector<Expr> lanes;
  for (int lane = 0; lane < point_.lanes; ++lane) {
    const Cell cell(Value(code, Halide::Internal::make_zero(element)));
    code.when(mask.is_defined() ? lanes_of(mask, lane) : Value(),
              [&] { cell.set(code.load(memory, element, location.of_lane(lane))); });
    lanes.push_back(cell.get().expr());
  }
  return code.let(Halide::Internal::Shuffle::make_concat(lanes));
}

/// A scalar that is false only if `guard` fails in all lanes, and then if its loads may stray. A
/// CPU takes a hundred times as long over a masked load from a page that does not exist.
Value Evaluator::is_near(ValueId guard) {
  if (guard == none) return {};
  const Instruction& test = context_->kernel[guard];
  if (test.kind == Kind::elementwise && test.op == ir::Op::bitwise_and) {
    const Value first = is_near(test.operands[0]);
    return both(first, is_near(test.operands[1]));
  }
  if (!test.may_stray) return {};
  if (value(guard).lanes() == 1) return value(guard);
  const Location position = locate(context_->kernel[test.operands[0]].address);
  const int others = point_.lanes - 1;
  return position.is_dense
             ? bits_of(position.index + others) < bits_of(context_->scalars[test.argument] + others)
             : any_lane(value(guard));
}

/// Those of its tests that all lanes share, such as that for a row of padding.
Value Evaluator::shared_part_of(ValueId guard) {
  if (guard == none) return {};
  if (value(guard).lanes() == 1) return value(guard);
  const Instruction& test = context_->kernel[guard];
  if (test.kind != Kind::elementwise || test.op != ir::Op::bitwise_and) return {};
  const Value first = shared_part_of(test.operands[0]);
  return both(first, shared_part_of(test.operands[1]));
}

Value Evaluator::load_masked(const Memory& memory, Type element, const Value& index,
                             const Value& mask, const Value& is_wanted) const {
  Code& code = context_->code;
  const auto load = [&] {
    const Value stored = code.load(memory, element.with_lanes(point_.lanes), index, mask);
    // To LLVM the other lanes are poison, and it drops a path that branches on one, as the check
    // of an index does.
    return mask.is_defined() ? select(mask, stored, stored.constant(0)) : stored;
  };
  if (!is_wanted.is_defined()) return load();
  const Cell stored(Value(code, Halide::Internal::make_zero(element.with_lanes(point_.lanes))));
  code.when(is_wanted, [&] { stored.set(load()); });
  return stored.get();
}

Value Evaluator::load(const Instruction& instruction) {
  Code& code = context_->code;
  const Memory& memory = context_->buffers[instruction.argument];
  const Type element = memory_type(instruction.dtype);
  const Value guard = guard_of(instruction.guard);
  const Location location = locate(instruction.address);
  if (location.is_dense && !code.is_gpu() && !is_uniform(guard)) {
    // AMD's processors do not learn from masked loads what to ask for next.
    constexpr int bytes_ahead = 1024;
    code.prefetch(
        memory, element,
        safe_index(location.index + bytes_ahead / element.bytes(), is_near(instruction.guard)));
  }
  Value stored;
  if (!location.is_dense && location.index.lanes() == 1) {
    // An index that all lanes share is in range whatever the mask, unless there is only one lane.
    const Value wanted = both(is_uniform(guard) ? guard : any_lane(guard),
                              point_.lanes == 1 ? point_.mask : Value());
    stored = code.load(memory, element, safe_index(location.index, wanted));
  } else if (const Value mask = both(point_.mask, guard); location.is_dense && !code.is_gpu()) {
    // A row of padding may lie before the buffer's first page.
    const Value is_wanted = is_near(instruction.guard);
    const Value is_inside = is_wanted.is_defined() ? Value() : shared_part_of(instruction.guard);
    stored = load_masked(memory, element, safe_index(location.index, is_inside), mask, is_wanted);
  } else if (location.is_dense && is_uniform(mask)) {
    stored = code.load_aligned(memory, element.with_lanes(point_.lanes),
                               safe_index(location.index, mask));
  } else if (location.step.is_defined()) {
    stored = load_each_lane(memory, element, location, mask);
  } else {
    stored = code.gather(memory, element, safe_index(index_of(instruction.address), mask));
  }
  return from_memory(stored, instruction.dtype);
}

void Evaluator::start_loads(const std::vector<bool>& values) {
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (values[id] && context_->kernel[id].is_plain_load()) value(id);
  }
}

void Evaluator::prefetch(int buffer, DType dtype, const passes::Address& address, int axis) {
  constexpr int line_bytes = 64;
  const auto follows_axis = [&](const passes::Address::Term& term) { return term.axis == axis; };
  if (address.is_computed() ||
      std::none_of(address.terms.begin(), address.terms.end(), follows_axis))
    return;
  const Location location = locate(address);
  const Type element = memory_type(dtype);
  for (int lane = 0; location.is_dense && lane < point_.lanes;
       lane += line_bytes / element.bytes()) {
    context_->code.prefetch(context_->buffers[buffer], element, location.index + lane);
  }
}

void Evaluator::prefetch_loads(int axis) {
  for (const Instruction& load : context_->kernel.instructions) {
    if (load.kind == Kind::load) prefetch(load.argument, load.dtype, load.address, axis);
  }
}

void Evaluator::prefetch_stores() {
  for (const passes::Store& store : context_->kernel.stores)
    prefetch(store.buffer, context_->kernel.buffers[store.buffer], store.address,
             point_.vector_axis);
}

void Evaluator::prefetch_source(ValueId id) {
  // The two halves of a word may lie far apart.
  const Instruction& step = context_->kernel[id];
  if (step.op == ir::Op::bitwise_or) prefetch_source(step.operands[1]);
  const Instruction& load = passes::source_of(context_->kernel, id);
  if (!load.is_plain_load()) return;
  context_->code.prefetch(context_->buffers[load.argument], memory_type(load.dtype),
                          index_of(load.address));
}

void Evaluator::accumulate(const Accumulator& accumulator, const Value& slot) {
  const Instruction& reduction = context_->kernel[accumulator.reduction()];
  const Instruction& term = context_->kernel[reduction.operands[0]];
  if (term.op == ir::Op::dot_bytes && reduction.kind == Kind::reduce &&
      reduction.reduction == ir::Reduction::sum && accumulator.lanes() == point_.lanes) {
    const Value words = vector(term.operands[0]);
    const Value wanted =
        point_.mask.is_defined() ? select(point_.mask, words, words.constant(0)) : words;
    return accumulator.add_bytes(wanted, vector(term.operands[1]), slot);
  }
  std::vector<Value> operands;
  operands.reserve(reduction.operands.size());
  for (const ValueId operand : reduction.operands) operands.push_back(vector(operand));
  accumulator.add(operands, point_.mask, slot);
  if (reduction.kind == Kind::running) {
    bind(accumulator.reduction(), accumulator.result(accumulator.so_far(slot)));
  }
}

void Evaluator::store(passes::Store::Level level) {
  for (const passes::Store& store : context_->kernel.stores) {
    if (store.level != level) continue;
    value(store.value);
    guard_of(store.guard);
    for (const passes::Address::Term& term : store.address.terms) {
      if (term.value != none) value(term.value);
    }
  }
  for (const passes::Store& store : context_->kernel.stores) {
    if (store.level == level) write(store, value(store.value));
  }
}

void Evaluator::write(const passes::Store& store, const Value& value) {
  Code& code = context_->code;
  const Memory& memory = context_->buffers[store.buffer];
  const Value stored =
      to_memory(spread(value, point_.lanes), context_->kernel.buffers[store.buffer]);
  const Value mask = both(point_.mask, guard_of(store.guard));
  const Location location = locate(store.address);
  if (point_.streams.is_defined()) {
    code.when(point_.streams, [&] { code.stream(memory, location.index, stored); });
    return code.when(~point_.streams, [&] { code.store(memory, location.index, stored); });
  }
  if (location.is_dense && !code.is_gpu()) return code.store(memory, location.index, stored, mask);
  if (location.is_dense && is_uniform(mask))
    return code.when(mask, [&] { code.store_aligned(memory, location.index, stored); });
  const Value indices = index_of(store.address);
  for (int lane = 0; lane < point_.lanes; ++lane) {
    const Value index =
        location.step.is_defined() ? location.of_lane(lane) : lanes_of(indices, lane);
    const Value element = lanes_of(stored, lane);
    code.store(memory, index, element, mask.is_defined() ? lanes_of(mask, lane) : Value());
  }
}

}  // namespace sinter::codegen
