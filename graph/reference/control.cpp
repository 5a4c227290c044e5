#include "graph/reference/control.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "graph/control.h"
#include "graph/support/fail.h"

namespace sinter::ir::reference {
namespace {

std::byte* bytes_of(const StoragePtr& storage) {
  return static_cast<std::byte*>(storage->address());
}

bool is_true(const StoragePtr& condition) {
  return *bytes_of(condition) != std::byte{0};
}

Values scan(const Node& node, const Values& operands, const Bindings& bindings,
            const RunBody& run) {
  const auto& how = node.get<ScanAttributes>();
  const auto size = [&](const Dim& dim) {
    return static_cast<std::size_t>(bindings.evaluate(dim));
  };
  const std::vector<TensorType> inputs = input_types(*how.body);
  const std::vector<TensorType> types = result_types(node.op, node.attributes);
  Values results(types.size());
  for (std::size_t i = how.carries; i < types.size(); ++i) {
    results[i] = allocate_host(size(types[i].bytes()));
  }
  Values arguments = operands;
  const std::size_t length = size(how.length);
  for (std::size_t step = 0; step < length; ++step) {
    const std::size_t position = how.reverse ? length - 1 - step : step;
    for (int i = how.carries; i < how.carries + how.sequences; ++i) {
      const std::size_t bytes = size(inputs[i].bytes());
      arguments[i] = allocate_host(bytes);
      std::copy_n(bytes_of(operands[i]) + position * bytes, bytes, bytes_of(arguments[i]));
    }
    Bindings within = bindings;
    Values outputs = run(*how.body, arguments, within);
    outputs.insert(outputs.end(), arguments.begin(), arguments.begin() + how.carries);
    std::copy_n(outputs.begin(), how.carries, arguments.begin());
    for (std::size_t i = how.carries; i < types.size(); ++i) {
      const std::size_t bytes = size(element_type(types[i]).bytes());
      std::copy_n(bytes_of(outputs[i]), bytes, bytes_of(results[i]) + position * bytes);
    }
  }
  std::copy_n(arguments.begin(), how.carries, results.begin());
  return results;
}

void define(const Node& node, const Dim& size, std::int64_t value, Bindings& bindings) try {
  if (!bindings.can_evaluate(size)) return bindings.bind(size, value);
  if (bindings.evaluate(size) != value) fail("expected {} to be {}", size, value);
} catch (const Error& error) {
  fail("{}: {}", describe(node), error.what());
}

/// `bindings`, with each of `sizes` as its entry of `values` is in `from`.
Bindings with_sizes(const Node& node, Bindings bindings, const std::vector<Dim>& sizes,
                    const std::vector<Dim>& values, const Bindings& from) {
  for (std::size_t i = 0; i < sizes.size(); ++i)
    define(node, sizes[i], from.evaluate(values[i]), bindings);
  return bindings;
}

Values branch(const Node& node, const Values& operands, Bindings& bindings, const RunBody& run) {
  const auto& cond = node.get<CondAttributes>();
  const bool holds = is_true(operands[0]);
  Bindings within = bindings;
  Values results =
      run(holds ? *cond.then : *cond.otherwise, {operands.begin() + 1, operands.end()}, within);
  bindings = with_sizes(node, bindings, cond.sizes, holds ? cond.then_sizes : cond.otherwise_sizes,
                        within);
  return results;
}

Values while_loop(const Node& node, Values arguments, Bindings& bindings, const RunBody& run) {
  const auto& loop = node.get<WhileAttributes>();
  Bindings within = with_sizes(node, bindings, loop.carried_sizes, loop.first_sizes, bindings);
  while (is_true(arguments[0])) {
    std::ranges::copy(run(*loop.body, arguments, within), arguments.begin());
    within = with_sizes(node, bindings, loop.carried_sizes, loop.next_sizes, within);
  }
  bindings = with_sizes(node, bindings, loop.sizes, loop.carried_sizes, within);
  arguments.resize(loop.body->outputs.size());
  return arguments;
}

void read_size(const Node& node, const StoragePtr& operand, Bindings& bindings) {
  const Dim& symbol = node.get<SizeAttributes>().symbol;
  std::int64_t value = 0;
  std::memcpy(&value, bytes_of(operand), sizeof value);
  if (!bindings.can_evaluate(symbol)) define(node, symbol, value, bindings);
}

}  // namespace

Values control(const Node& node, Values operands, Bindings& bindings, const RunBody& run) {
  switch (node.op) {
    case Op::cond: return branch(node, operands, bindings, run);
    case Op::kernel:
      fail("{}: the reference device runs no kernels; use a device that it has code for",
           describe(node));
    case Op::scan: return scan(node, operands, bindings, run);
    case Op::while_loop: return while_loop(node, std::move(operands), bindings, run);
    case Op::size: read_size(node, operands[0], bindings); return {};
    case Op::require: return {};
    default: return run(*bodies_of(node.attributes)[0], operands, bindings);
  }
}

}  // namespace sinter::ir::reference
