#include "schedulers/rules/cpu/pairs.h"

#include "graph/types/symbolic.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/cpu/matmul.h"
#include "schedulers/rules/cpu/unpacked_product.h"

namespace sinter::schedulers::cpu {
namespace {

using passes::Instruction;
using passes::Kernel;
using passes::LoweredGroup;
using passes::none;
using passes::ValueId;

/// Writes a group again, with two steps of its last axis as one.
class Pairing {
 public:
  Pairing(const LoweredGroup& group, const Dim& pairs)
      : group_(group), depth_(group.kernel.axes() - 1), result_(group) {
    result_.kernel.instructions.clear();
    result_.scalars[depth_] = pairs;
    if (pairs == 1 && group.kernel.inner_axes > 1) --result_.kernel.inner_axes;
  }

  std::optional<LoweredGroup> run() {
    const Kernel& kernel = group_.kernel;
    const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
    std::vector<ValueId> renamed(kernel.instructions.size(), none);
    const auto rename = [&](ValueId& value) { value = value == none ? none : renamed[value]; };
    const auto rename_access = [&](auto& access) {
      rename(access.guard);
      for (passes::Address::Term& term : access.address.terms) rename(term.value);
    };
    for (ValueId id = 0; id < std::ssize(renamed); ++id) {
      if ((varying[id] & passes::inner_axes_of(kernel)) != 0) continue;
      Instruction step = kernel[id];
      for (ValueId& operand : step.operands) {
        operand = step.kind == Instruction::Kind::dot
                      ? words_of(kernel[before_cast(kernel, operand)])
                      : renamed[operand];
        if (operand == none) return std::nullopt;
      }
      rename_access(step);
      renamed[id] = add(std::move(step));
    }
    for (passes::Store& store : result_.kernel.stores) {
      rename(store.value);
      rename_access(store);
    }
    return std::move(result_);
  }

 private:
  ValueId add(Instruction step) {
    result_.kernel.instructions.push_back(std::move(step));
    return static_cast<ValueId>(result_.kernel.instructions.size()) - 1;
  }
  ValueId compute(ir::Op op, std::vector<ValueId> operands) {
    return add({.kind = Instruction::Kind::elementwise,
                .dtype = u32,
                .op = op,
                .operands = std::move(operands)});
  }

  /// Loads `dtype` from `shift` elements after the first of each pair. `none` if that is not at a
  /// whole number of them.
  ValueId load_as(DType dtype, const Instruction& load, const Dim& shift) {
    const Dim unit = size_of(dtype) / size_of(bf16);
    const Dim start = load.address.offset == none ? Dim(0) : group_.dim(load.address.offset);
    const std::optional<Dim> offset = ir::exact_quotient(start + shift, unit);
    if (!offset) return none;
    passes::Address address{.offset = *offset == 0 ? none : result_.add_scalar(*offset)};
    for (const passes::Address::Term& term : load.address.terms) {
      if (term.axis >= result_.kernel.axes()) continue;
      const std::optional<Dim> stride = ir::exact_quotient(
          group_.stride_along(load.address, term.axis) * (term.axis == depth_ ? 2 : 1), unit);
      if (!stride) return none;
      address.terms.push_back(
          {.axis = term.axis, .stride = *stride == 1 ? none : result_.add_scalar(*stride)});
    }
    return add({.kind = Instruction::Kind::load,
                .dtype = dtype,
                .argument = load.argument,
                .address = std::move(address)});
  }

  ValueId words_of(const Instruction& load) {
    const Dim step = group_.stride_along(load.address, depth_);
    if (step == 1) return load_as(u32, load, 0);
    const ValueId low = compute(ir::Op::cast, {load_as(u16, load, 0)});
    const ValueId high = compute(ir::Op::cast, {load_as(u16, load, step)});
    const ValueId bits = add({.kind = Instruction::Kind::scalar,
                              .dtype = u32,
                              .argument = result_.add_scalar(ir::Scalar::of(16, u32), u32)});
    return compute(ir::Op::bitwise_or, {low, compute(ir::Op::shift_left, {high, bits})});
  }

  const LoweredGroup& group_;
  int depth_;
  LoweredGroup result_;
};

}  // namespace

std::optional<LoweredGroup> in_pairs(const LoweredGroup& group, const Machine& machine) {
  const Kernel& kernel = group.kernel;
  const ValueId dot = passes::find_dot(kernel);
  if (dot == none || (kernel[dot].dtype != f32 && kernel[dot].dtype != bf16)) return std::nullopt;
  const int depth = kernel.axes() - 1;
  for (const ValueId operand : kernel[dot].operands) {
    const Instruction& load = kernel[before_cast(kernel, operand)];
    if (!load.is_plain_load() || load.dtype != bf16 || group.stride_along(load.address, depth) == 0)
      return std::nullopt;
  }
  const std::optional<Dim> pairs = ir::exact_quotient(group.dim(depth), 2);
  const bool lies_in_pairs = kernel.inner_axes > 1 && pairs == 1;
  if (!pairs || !(has_bf16(machine.dots) || lies_in_pairs)) return std::nullopt;
  std::optional<LoweredGroup> paired = Pairing(group, *pairs).run();
  return paired && !refuse_matmul(*paired) ? paired : std::nullopt;
}

}  // namespace sinter::schedulers::cpu
