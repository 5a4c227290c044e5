#include "graph/control.h"

#include <algorithm>
#include <utility>

#include "graph/found_sizes.h"
#include "graph/support/fail.h"
#include "graph/user_kernel.h"

namespace sinter::ir {
namespace {

using Types = std::vector<TensorType>;

void expect_types(Op op, const char* what, const Types& expected, const Types& given) {
  if (expected.size() != given.size()) {
    fail("{}: expected {} {}s, got {}", op, expected.size(), what, given.size());
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] != given[i]) {
      fail("{}: expected {} {} to be {}, got {}", op, what, i, expected[i], given[i]);
    }
  }
}

Types first(Types types, std::size_t count) {
  types.resize(std::min(types.size(), count));
  return types;
}

void expect_condition(Op op, const Types& operands) {
  if (operands.empty() || operands[0] != TensorType{boolean, {}}) {
    fail("{}: expected a condition of bool[], got {}", op,
         operands.empty() ? "none" : to_string(operands[0]));
  }
}

void check_custom_vjp(const CustomVjpAttributes& call, const Types& operands) {
  expect_types(Op::custom_vjp, "operand", input_types(*call.body), operands);
  const Types results = output_types(*call.body);
  Types arguments = operands;
  for (int copy = 0; copy < 2; ++copy)
    arguments.insert(arguments.end(), results.begin(), results.end());
  expect_types(Op::custom_vjp, "backward input", arguments, input_types(*call.backward));
  expect_types(Op::custom_vjp, "gradient", first(operands, call.backward->outputs.size()),
               output_types(*call.backward));
}

void expect_lengths(Op op, const std::vector<Dim>& sizes,
                    std::initializer_list<const std::vector<Dim>*> others) {
  for (const std::vector<Dim>* other : others) {
    if (other->size() != sizes.size())
      fail("{}: expected {} sizes in each list, got {}", op, sizes.size(), other->size());
  }
}

/// `types`, with `to[i]` for each extent that is `from[i]`.
Types resized(Types types, const std::vector<Dim>& from, const std::vector<Dim>& to) {
  for (TensorType& type : types) {
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      const auto found = std::ranges::find(from, type.shape[axis]);
      if (found != from.end()) type.shape[axis] = to[found - from.begin()];
    }
  }
  return types;
}

/// The outputs of each branch, with the node's own sizes where it has any.
std::pair<Types, Types> branch_results(const CondAttributes& cond) {
  Types then = output_types(*cond.then);
  Types otherwise = output_types(*cond.otherwise);
  for (std::size_t i = 0; i < std::min(then.size(), otherwise.size()); ++i) {
    Shape& a = then[i].shape;
    Shape& b = otherwise[i].shape;
    for (std::size_t axis = 0; axis < std::min(a.size(), b.size()); ++axis) {
      for (std::size_t size = 0; size < cond.sizes.size(); ++size) {
        if (a[axis] != cond.then_sizes[size] || b[axis] != cond.otherwise_sizes[size]) continue;
        a[axis] = b[axis] = cond.sizes[size];
        break;
      }
    }
  }
  return {std::move(then), std::move(otherwise)};
}

/// Throws if one of `types` has a size that has no value outside the body.
void expect_none_of(Op op, const std::vector<Dim>& local, const Types& types) {
  for (const TensorType& type : local.empty() ? Types() : types) {
    std::vector<Dim> symbols;
    for (const Dim& extent : type.shape) collect_symbols(extent, symbols);
    if (std::ranges::find_first_of(symbols, local) == symbols.end()) continue;
    fail("{}: expected results whose shapes do not depend on the values in a step, got {}", op,
         type);
  }
}

void check_cond(const CondAttributes& cond, Types operands) {
  expect_condition(Op::cond, operands);
  operands.erase(operands.begin());
  expect_types(Op::cond, "argument", input_types(*cond.then), operands);
  expect_types(Op::cond, "argument", input_types(*cond.otherwise), operands);
  expect_lengths(Op::cond, cond.sizes, {&cond.then_sizes, &cond.otherwise_sizes});
  const auto [then, otherwise] = branch_results(cond);
  expect_types(Op::cond, "result", then, otherwise);
}

void check_scan(const ScanAttributes& scan, const Types& operands) {
  Types expected = input_types(*scan.body);
  if (scan.carries < 0 || scan.sequences < 0 ||
      std::cmp_greater(std::int64_t{scan.carries} + scan.sequences, expected.size())) {
    fail("scan: expected at most {} carries and sequences, got {} and {}", expected.size(),
         scan.carries, scan.sequences);
  }
  for (int i = scan.carries; i < scan.carries + scan.sequences; ++i) {
    expected[i] = sequence_type(expected[i], scan.length);
  }
  expect_types(Op::scan, "operand", expected, operands);
  expect_types(Op::scan, "carried value", first(operands, scan.carries),
               first(output_types(*scan.body), scan.carries));
  std::vector<Dim> local = sizes_defined_in(*scan.body);
  if (local.empty()) return;
  const std::vector<Dim> outer = sizes_needed_by(*scan.body);
  std::erase_if(local, [&](const Dim& size) { return std::ranges::count(outer, size) > 0; });
  expect_none_of(Op::scan, local, output_types(*scan.body));
}

void check_while(const WhileAttributes& loop, const Types& operands) {
  expect_condition(Op::while_loop, operands);
  expect_lengths(Op::while_loop, loop.sizes,
                 {&loop.carried_sizes, &loop.first_sizes, &loop.next_sizes});
  for (const Dim& size : loop.carried_sizes) {
    if (!is_symbol(size) || !has_found_symbol(size) ||
        std::ranges::count(loop.carried_sizes, size) > 1)
      fail("while_loop: expected a symbol of its own for each carried size, got {}", size);
  }
  const Types inputs = input_types(*loop.body);
  const std::size_t carries = std::max<std::size_t>(loop.body->outputs.size(), 1);
  const Types initial = resized(inputs, loop.carried_sizes, loop.first_sizes);
  expect_types(Op::while_loop, "operand", initial, operands);
  expect_none_of(Op::while_loop, loop.carried_sizes, initial);
  expect_types(Op::while_loop, "carried value",
               resized(first(inputs, carries), loop.carried_sizes, loop.next_sizes),
               output_types(*loop.body));
  for (std::size_t i = carries; i < inputs.size(); ++i)
    expect_none_of(Op::while_loop, loop.carried_sizes, {inputs[i]});
}

}  // namespace

Types input_types(const Graph& graph) {
  Types types;
  for (const Input& input : graph.inputs) types.push_back(graph[input.node].type);
  return types;
}

Types output_types(const Graph& graph) {
  Types types;
  for (const Output& output : graph.outputs) types.push_back(graph[output.node].type);
  return types;
}

TensorType sequence_type(TensorType type, const Dim& length) {
  type.shape.insert(0, length);
  return type;
}

TensorType element_type(TensorType sequence) {
  sequence.shape.erase(0);
  return sequence;
}

void check_control(Op op, std::span<const TensorType* const> operands,
                   const Attributes& attributes) {
  Types types;
  for (const TensorType* type : operands) types.push_back(*type);
  for (const Body& body : bodies_of(attributes)) {
    if (body == nullptr) fail("{}: a body is missing", op);
  }
  switch (op) {
    case Op::checkpoint:
    case Op::routine:
      return expect_types(op, "operand", input_types(*bodies_of(attributes)[0]), types);
    case Op::custom_vjp: return check_custom_vjp(std::get<CustomVjpAttributes>(attributes), types);
    case Op::cond: return check_cond(std::get<CondAttributes>(attributes), std::move(types));
    case Op::kernel:
      return check_user_kernel(std::get<KernelAttributes>(attributes).call(), types.size());
    case Op::size: return expect_types(op, "operand", {{i64, {}}}, types);
    case Op::require:
    case Op::print: return;
    case Op::scan: return check_scan(std::get<ScanAttributes>(attributes), types);
    default: return check_while(std::get<WhileAttributes>(attributes), types);
  }
}

Types result_types(Op op, const Attributes& attributes) {
  if (op == Op::kernel) return result_types(std::get<KernelAttributes>(attributes).call());
  if (op == Op::print || op == Op::size || op == Op::require) return {};
  if (op == Op::cond) return branch_results(std::get<CondAttributes>(attributes)).first;
  if (const auto* loop = std::get_if<WhileAttributes>(&attributes)) {
    return resized(first(input_types(*loop->body), loop->body->outputs.size()), loop->carried_sizes,
                   loop->sizes);
  }
  Types types = output_types(*bodies_of(attributes).front());
  if (op != Op::scan) return types;
  const auto& scan = std::get<ScanAttributes>(attributes);
  const Types carries = first(types, scan.carries);
  types.insert(types.end(), carries.begin(), carries.end());
  for (std::size_t i = carries.size(); i < types.size(); ++i) {
    types[i] = sequence_type(types[i], scan.length);
  }
  return types;
}

}  // namespace sinter::ir
