#include "schedulers/codegen/spirv/translator.h"

#include <bit>

#include "schedulers/codegen/code.h"

namespace sinter::codegen::spirv {
namespace {

namespace hi = Halide::Internal;
using Halide::Expr;
using Halide::Type;

template <class Node>
[[noreturn]] void no_spirv_for(const Node& node) {
  std::ostringstream message;
  message << "no SPIR-V for " << node;
  throw std::logic_error(message.str());
}

/// The first of neighbouring elements, which `Code` writes as a ramp; or else the index itself.
Expr first_of(const Expr& index) {
  const auto* ramp = index.as<hi::Ramp>();
  return ramp != nullptr ? ramp->base : index;
}

std::int64_t constant_index(const Expr& index) {
  const std::optional<std::int64_t> first = hi::as_const_int(first_of(index));
  if (!first) no_spirv_for(index);
  return *first;
}

}  // namespace

void Translator::translate(const hi::Stmt& statement) {
  if (const auto* let = statement.as<hi::LetStmt>()) {
    Words value = lanes_of(let->value);
    values_[let->name] = std::move(value);
    translate(let->body);
  } else if (const auto* block = statement.as<hi::Block>()) {
    translate(block->first);
    translate(block->rest);
  } else if (const auto* loop = statement.as<hi::For>()) {
    module_.repeat(scalar(loop->extent), [&](Id step) {
      define(loop->name, step);
      translate(loop->body);
    });
  } else if (const auto* test = statement.as<hi::IfThenElse>()) {
    module_.branch(scalar(test->condition), [&] { translate(test->then_case); });
  } else if (const auto* memory = statement.as<hi::Allocate>()) {
    allocate(*memory);
    translate(memory->body);
  } else if (const auto* write = statement.as<hi::Store>()) {
    store(*write);
  } else if (const auto* effect = statement.as<hi::Evaluate>()) {
    lanes_of(effect->value);
  } else {
    no_spirv_for(statement);
  }
}

void Translator::allocate(const hi::Allocate& block) {
  if (block.memory_type == Halide::MemoryType::GPUShared) {
    shared_name_ = block.name;
    return;
  }
  Words& elements = locals_[block.name];
  elements.resize(block.constant_allocation_size());
  for (Id& element : elements) element = module_.local(scalars_.type_of(block.type));
}

Words Translator::for_each_lane(const std::vector<Expr>& operands,
                                const std::function<Id(const Words&)>& compute) {
  std::vector<Words> by_lane(operands[0].type().lanes());
  for (const Expr& operand : operands) {
    for (std::size_t lane = 0; const Id value : lanes_of(operand))
      by_lane.at(lane++).push_back(value);
  }
  Words results;
  for (const Words& lane : by_lane) results.push_back(compute(lane));
  return results;
}

Words Translator::lanes_of(const Expr& expr) {
  const Type type = expr.type().element_of();
  const auto integers = [&](spv::Op op, const auto* node) {
    return for_each_lane({node->a, node->b}, [&](const Words& x) {
      return scalars_.on_integers(op, type, x[0], x[1]);
    });
  };
  const auto compared = [&](auto test, const auto* node) {
    return for_each_lane({node->a, node->b}, [&](const Words& x) {
      return (scalars_.*test)(node->a.type().element_of(), x[0], x[1]);
    });
  };
  const auto changed = [&](auto change, const auto* node) {
    return for_each_lane({node->value}, [&](const Words& x) {
      return (scalars_.*change)(node->value.type().element_of(), type, x[0]);
    });
  };
  using Kind = hi::IRNodeType;
  switch (expr->node_type) {
    case Kind::Variable: return values_.at(expr.as<hi::Variable>()->name);
    case Kind::IntImm: return {scalars_.constant(type, expr.as<hi::IntImm>()->value)};
    case Kind::UIntImm: return {scalars_.constant(type, expr.as<hi::UIntImm>()->value)};
    case Kind::FloatImm: {
      const double value = expr.as<hi::FloatImm>()->value;
      return {scalars_.constant(
          type, type.bits() == 64 ? std::bit_cast<std::uint64_t>(value)
                                  : std::bit_cast<std::uint32_t>(static_cast<float>(value)))};
    }
    case Kind::Add: return integers(spv::OpIAdd, expr.as<hi::Add>());
    case Kind::Sub: return integers(spv::OpISub, expr.as<hi::Sub>());
    case Kind::Mul: return integers(spv::OpIMul, expr.as<hi::Mul>());
    case Kind::LT: return compared(&Scalars::less, expr.as<hi::LT>());
    case Kind::EQ: return compared(&Scalars::equal, expr.as<hi::EQ>());
    case Kind::Cast: return changed(&Scalars::convert, expr.as<hi::Cast>());
    case Kind::Reinterpret: return changed(&Scalars::reinterpret, expr.as<hi::Reinterpret>());
    case Kind::Select: {
      const auto* node = expr.as<hi::Select>();
      return for_each_lane(
          {node->condition, node->true_value, node->false_value},
          [&](const Words& x) { return module_.add(spv::OpSelect, scalars_.type_of(type), x); });
    }
    case Kind::Broadcast: {
      Words lanes(expr.type().lanes(), scalar(expr.as<hi::Broadcast>()->value));
      return lanes;
    }
    case Kind::Ramp: {
      Words lanes{scalar(expr.as<hi::Ramp>()->base)};
      const Id stride = scalar(expr.as<hi::Ramp>()->stride);
      while (std::ssize(lanes) < expr.type().lanes())
        lanes.push_back(scalars_.on_integers(spv::OpIAdd, type, lanes.back(), stride));
      return lanes;
    }
    case Kind::Shuffle: {
      Words all;
      for (const Expr& source : expr.as<hi::Shuffle>()->vectors)
        std::ranges::copy(lanes_of(source), std::back_inserter(all));
      Words lanes;
      for (const int index : expr.as<hi::Shuffle>()->indices) lanes.push_back(all.at(index));
      return lanes;
    }
    case Kind::Load: return load(*expr.as<hi::Load>());
    case Kind::Call: return call(*expr.as<hi::Call>());
    default: no_spirv_for(expr);
  }
}

Id Translator::atomic(const hi::Call& call) {
  const auto& element = *call.args[0].as<hi::Load>();
  const bool is_signed = call.type.is_int();
  spv::Op op = spv::OpAtomicIAdd;
  switch (static_cast<Code::Atomic>(constant_index(call.args[2]))) {
    case Code::Atomic::add: break;
    case Code::Atomic::max: op = is_signed ? spv::OpAtomicSMax : spv::OpAtomicUMax; break;
    case Code::Atomic::min: op = is_signed ? spv::OpAtomicSMin : spv::OpAtomicUMin; break;
  }
  return memories_.update(place_of(element.name, scalar(element.index)), op, scalar(call.args[1]));
}

Words Translator::call(const hi::Call& call) {
  if (call.name == Code::atomic_name) return {atomic(call)};
  if (!call.is_intrinsic(hi::Call::gpu_thread_barrier)) {
    return for_each_lane(call.args, [&](const Words& x) { return scalars_.call(call, x); });
  }
  const Id block = module_.word(spv::ScopeWorkgroup);
  module_.run(spv::OpControlBarrier, {block, block,
                                      module_.word(spv::MemorySemanticsAcquireReleaseMask |
                                                   spv::MemorySemanticsWorkgroupMemoryMask)});
  return {};
}

Memories::Place Translator::place_of(const std::string& buffer, Id index) const {
  return {buffer == shared_name_ ? 0 : values_.at(buffer)[0], index};
}

Words Translator::load(const hi::Load& load) {
  if (!hi::is_const_one(load.predicate)) no_spirv_for(load.predicate);
  const Type element = load.type.element_of();
  if (const auto local = locals_.find(load.name); local != locals_.end()) {
    Words lanes(load.type.lanes());
    for (std::int64_t at = constant_index(load.index); Id& lane : lanes)
      lane = module_.add(spv::OpLoad, scalars_.type_of(element), {local->second.at(at++)});
    return lanes;
  }
  const Expr first = first_of(load.index);
  if (first.type().is_scalar())
    return memories_.load(place_of(load.name, scalar(first)), load.type);
  return for_each_lane({first}, [&](const Words& index) {
    return memories_.load(place_of(load.name, index[0]), element)[0];
  });
}

void Translator::store(const hi::Store& store) {
  if (!hi::is_const_one(store.predicate)) no_spirv_for(store.predicate);
  const Words lanes = lanes_of(store.value);
  if (const auto local = locals_.find(store.name); local != locals_.end()) {
    for (std::int64_t at = constant_index(store.index); const Id lane : lanes)
      module_.run(spv::OpStore, {local->second.at(at++), lane});
    return;
  }
  memories_.store(place_of(store.name, scalar(first_of(store.index))), store.value.type(), lanes);
}

}  // namespace sinter::codegen::spirv
