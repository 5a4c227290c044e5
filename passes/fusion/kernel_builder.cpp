#include "passes/fusion/kernel_builder.h"

#include <algorithm>
#include <bit>

#include "graph/support/overloaded.h"
#include "passes/fusion/kernel_analysis.h"

namespace sinter::passes {

using Kind = Instruction::Kind;
using Role = LoopNest::Role;
using Variable = IndexSpace::Variable;

KernelBuilder::KernelBuilder(const ir::Graph& graph, const LoopNest& nest)
    : graph_(graph),
      loops_(nest.loops()),
      space_(nest.extents()),
      axis_of_loop_(loops_.size(), 0) {}

ValueId KernelBuilder::add(Draft draft) {
  compute_variables(draft.address);
  const Instruction& step = draft.instruction;
  Hasher hasher;
  hasher.add_all(step.kind, step.dtype, step.op, step.reduction, step.operands, step.argument,
                 step.guard, step.may_stray, draft.address);
  if (draft.argument) {
    hasher.add(draft.argument->index());
    std::visit(Overloaded{[&](const ScalarInput& input) { hasher.add(input.index); },
                          [&](const auto& value) { hasher.add(value); }},
               *draft.argument);
  }
  const auto [entry, is_new] =
      known_values_.try_emplace(hasher.finish(), static_cast<ValueId>(drafts_.size()));
  if (is_new) drafts_.push_back(std::move(draft));
  return entry->second;
}

void KernelBuilder::compute_variables(const Index& position) {
  for (const Index::Term& term : position.terms) {
    const Variable& variable = space_[term.variable];
    if (variable.kind == Variable::Kind::axis || variable_values_.contains(term.variable)) continue;
    ValueId value = variable.value;
    if (variable.kind != Variable::Kind::value) {
      const Kind kind =
          variable.kind == Variable::Kind::quotient ? Kind::quotient : Kind::remainder;
      std::vector operands{index(variable.dividend)};
      if (const Dim& divisor = variable.divisor;
          divisor.is_constant() && std::has_single_bit<std::uint64_t>(divisor.value()))
        operands.push_back(scalar(Dim(std::countr_zero<std::uint64_t>(divisor.value())), i64));
      value = add({{.kind = kind, .operands = std::move(operands)}, {}, variable.divisor});
    }
    variable_values_[term.variable] = value;
  }
}

int KernelBuilder::buffer_for(ir::NodeId node) {
  const auto found =
      std::find_if(group_.buffers.begin(), group_.buffers.end(),
                   [&](const LoweredGroup::Buffer& buffer) { return buffer.node == node; });
  if (found != group_.buffers.end()) return static_cast<int>(found - group_.buffers.begin());
  group_.buffers.push_back({.node = node, .elements = graph_[node].type.shape.elements()});
  group_.kernel.buffers.push_back(graph_[node].type.dtype);
  return static_cast<int>(group_.buffers.size()) - 1;
}

ValueId KernelBuilder::scalar(const ScalarArgument& argument, DType dtype) {
  return add({{.kind = Kind::scalar, .dtype = dtype}, {}, argument});
}

ValueId KernelBuilder::index(const Index& index) {
  return add({{.kind = Kind::index}, index});
}

ValueId KernelBuilder::elementwise(ir::Op op, DType dtype, std::vector<ValueId> operands) {
  return add(
      {{.kind = Kind::elementwise, .dtype = dtype, .op = op, .operands = std::move(operands)}});
}

ValueId KernelBuilder::load(ir::NodeId node, const Index& address, ValueId guard) {
  return load_as(graph_[node].type, node, address, guard);
}

ValueId KernelBuilder::load_as(const ir::TensorType& type, ir::NodeId node, const Index& address,
                               ValueId guard) {
  const int buffer = buffer_for(node);
  group_.buffers[buffer].is_read = true;
  // Element 0 can always be read.
  if (guard != none && (address == Index() || (!group_.buffers[buffer].is_written &&
                                               space_.is_within(address, type.shape.elements()))))
    guard = none;
  return add(
      {{.kind = Kind::load, .dtype = type.dtype, .argument = buffer, .guard = guard}, address});
}

ValueId KernelBuilder::reduce(ir::Reduction kind, DType dtype, std::vector<ValueId> operands) {
  return add(
      {{.kind = Kind::reduce, .dtype = dtype, .reduction = kind, .operands = std::move(operands)}});
}

ValueId KernelBuilder::running(ir::Reduction kind, DType dtype, ValueId term) {
  return add({{.kind = Kind::running, .dtype = dtype, .reduction = kind, .operands = {term}}});
}

ValueId KernelBuilder::running(ir::Reduction kind, DType dtype, ValueId term, ValueId start,
                               const Dim& part) {
  return add({{.kind = Kind::running, .dtype = dtype, .reduction = kind, .operands = {term, start}},
              {},
              part});
}

ValueId KernelBuilder::stacked(DType dtype, ValueId term) {
  return add({{.kind = Kind::stacked, .dtype = dtype, .operands = {term}}});
}

ValueId KernelBuilder::dot(DType dtype, ValueId left, ValueId right) {
  return add({{.kind = Kind::dot, .dtype = dtype, .operands = {left, right}}});
}

ValueId KernelBuilder::checked(ValueId value, const Dim& extent, const ir::Node& node,
                               ValueId guard) {
  if (group_.kernel.status_buffer == none) {
    group_.kernel.status_buffer = static_cast<int>(group_.buffers.size());
    group_.buffers.push_back({.is_written = true});
    group_.buffers.push_back({.is_written = true, .is_report = true});
    group_.kernel.buffers.insert(group_.kernel.buffers.end(), {i32, i64});
  }
  return add({{.kind = Kind::checked, .operands = {value}, .guard = guard},
              {},
              extent,
              node.origin.traced + 1});
}

ValueId KernelBuilder::within(ValueId value, const Dim& extent, bool may_stray) {
  return add({{.kind = Kind::within, .dtype = boolean, .operands = {value}, .may_stray = may_stray},
              {},
              extent});
}

ValueId KernelBuilder::within(const Index& position, const Dim& extent, bool may_stray) {
  return space_.is_within(position, extent) ? none : within(index(position), extent, may_stray);
}

ValueId KernelBuilder::both(ValueId a, ValueId b) {
  if (a == none || b == none) return a == none ? b : a;
  return elementwise(ir::Op::bitwise_and, boolean, {a, b});
}

ValueId KernelBuilder::select(ValueId condition, ValueId then, ValueId otherwise) {
  if (condition == none) return then;
  return elementwise(ir::Op::select, drafts_[then].instruction.dtype, {condition, then, otherwise});
}

bool KernelBuilder::needs(ValueId value, ValueId source) const {
  std::vector<bool> is_needed(drafts_.size());
  is_needed[value] = true;
  for (ValueId user = value; user > source; --user) {
    if (!is_needed[user]) continue;
    drafts_[user].instruction.for_each_source([&](ValueId operand) { is_needed[operand] = true; });
    for (const Index::Term& term : drafts_[user].address.terms) {
      if (space_[term.variable].kind != Variable::Kind::axis)
        is_needed[variable_values_.at(term.variable)] = true;
    }
  }
  return is_needed[source];
}

void KernelBuilder::store(ir::NodeId node, const Index& address, ValueId value, ValueId guard,
                          Store::Level level) {
  compute_variables(address);
  const int buffer = buffer_for(node);
  group_.buffers[buffer].is_written = true;
  stores_.push_back({{buffer, {}, value, guard, level}, address});
}

bool KernelBuilder::can_merge(int outer, int inner) const {
  const Role outer_role = loops_[outer].role;
  const Role inner_role = loops_[inner].role;
  if (outer_role == Role::fixed) return false;
  if (outer_role != inner_role && !(outer_role == Role::outer && inner_role == Role::row))
    return false;
  const auto is_contiguous = [&](const auto& user) {
    return user.address.coefficient(outer) ==
           user.address.coefficient(inner) * loops_[inner].extent;
  };
  return std::all_of(drafts_.begin(), drafts_.end(), is_contiguous) &&
         std::all_of(stores_.begin(), stores_.end(), is_contiguous);
}

/// A merged pair lives on as its inner loop, whose coefficients need no change.
void KernelBuilder::merge_loops() {
  const auto count = static_cast<int>(loops_.size());
  // A scatter's inner loops must keep their order, so only neighbours merge there.
  const bool keeps_order = std::any_of(stores_.begin(), stores_.end(), [](const DraftStore& draft) {
    return draft.store.guard != none;
  });
  for (int inner = count - 1; inner >= 0; --inner) {
    for (int outer = keeps_order ? inner - 1 : count - 1;
         outer >= 0 && axis_of_loop_[inner] != none; --outer) {
      if (outer == inner || axis_of_loop_[outer] == none) continue;
      if (can_merge(outer, inner)) {
        loops_[inner].extent = loops_[inner].extent * loops_[outer].extent;
        axis_of_loop_[outer] = none;
        if (!keeps_order) outer = count;
      } else if (keeps_order) {
        break;
      }
    }
  }
}

Address KernelBuilder::address_of(const Index& index) {
  const auto [entry, is_new] = addresses_.try_emplace(hash_of(index));
  Address& address = entry->second;
  if (!is_new) return address;
  for (const auto& [variable, coefficient] : index.terms) {
    Address::Term term;
    if (space_[variable].kind == Variable::Kind::axis) {
      term.axis = axis_of_loop_[variable];
      if (term.axis == none) continue;
    } else {
      term.value = variable_values_.at(variable);
    }
    if (coefficient != 1) term.stride = group_.add_scalar(coefficient);
    address.terms.push_back(term);
  }
  if (index.offset != 0) address.offset = group_.add_scalar(index.offset);
  return address;
}

std::optional<LoweredGroup> KernelBuilder::finish() {
  merge_loops();
  Kernel& kernel = group_.kernel;
  const auto number_loops = [&](Role role) {
    int count = 0;
    for (std::size_t loop = 0; loop < loops_.size(); ++loop) {
      if (loops_[loop].role != role || axis_of_loop_[loop] == none) continue;
      axis_of_loop_[loop] = group_.add_scalar(loops_[loop].extent);
      ++count;
    }
    return count;
  };
  const auto add_unit_axis = [&] {
    group_.add_scalar(Dim(1));
    return 1;
  };
  kernel.outer_axes = number_loops(Role::fixed);
  kernel.outer_axes += number_loops(Role::outer);
  const int rows = number_loops(Role::row);
  const int columns = number_loops(Role::column);
  kernel.outer_axes += rows + columns;
  if (kernel.outer_axes == 0) kernel.outer_axes = add_unit_axis();
  kernel.inner_axes = number_loops(Role::inner);
  const bool reduces = std::any_of(drafts_.begin(), drafts_.end(), [](const Draft& draft) {
    return draft.instruction.accumulates();
  });
  if ((reduces || kernel.steps != none) && kernel.inner_axes == 0)
    kernel.inner_axes = add_unit_axis();
  if (columns > 2) return std::nullopt;
  group_.row_loops = rows;
  group_.column_loops = columns;

  for (Draft& draft : drafts_) {
    Instruction& instruction = draft.instruction;
    instruction.address = address_of(draft.address);
    if (draft.argument) {
      instruction.argument = group_.add_scalar(
          *draft.argument, instruction.kind == Kind::scalar ? instruction.dtype : i64);
    }
    if (instruction.kind == Kind::checked)
      instruction.failure = group_.add_scalar(Dim(draft.failure));
    kernel.instructions.push_back(std::move(instruction));
  }
  for (DraftStore& draft : stores_) {
    draft.store.address = address_of(draft.address);
    if (kernel.inner_axes == 0 && draft.store.level == Store::Level::inner)
      draft.store.level = Store::Level::outer;
    kernel.stores.push_back(std::move(draft.store));
  }
  return std::move(group_);
}

}  // namespace sinter::passes
