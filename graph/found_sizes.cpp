#include "graph/found_sizes.h"

#include <algorithm>

namespace sinter::ir {
namespace {

bool is_among(const Dim& symbol, const std::vector<Dim>& symbols) {
  return std::ranges::find(symbols, symbol) != symbols.end();
}

void append_new(std::vector<Dim>& symbols, const std::vector<Dim>& more,
                const std::vector<Dim>& excluded = {}) {
  for (const Dim& symbol : more) {
    if (has_found_symbol(symbol) && is_symbol(symbol) && !is_among(symbol, symbols) &&
        !is_among(symbol, excluded))
      symbols.push_back(symbol);
  }
}

std::vector<Dim> symbols_in(const std::vector<Dim>& dims) {
  std::vector<Dim> symbols;
  for (const Dim& dim : dims) collect_symbols(dim, symbols);
  return symbols;
}

/// What `body` needs, where `after` is worked out at its end.
std::vector<Dim> needed_with(const Graph& body, const std::vector<Dim>& after) {
  std::vector<Dim> needed = sizes_needed_by(body);
  append_new(needed, symbols_in(after), sizes_defined_in(body));
  return needed;
}

}  // namespace

std::vector<Dim> sizes_defined_by(Op op, const Attributes& attributes) {
  std::vector<Dim> sizes;
  switch (op) {
    case Op::size: append_new(sizes, {std::get<SizeAttributes>(attributes).symbol}); break;
    case Op::cond: append_new(sizes, std::get<CondAttributes>(attributes).sizes); break;
    case Op::while_loop: append_new(sizes, std::get<WhileAttributes>(attributes).sizes); break;
    case Op::checkpoint:
    case Op::custom_vjp: return sizes_defined_in(*bodies_of(attributes)[0]);
    default: break;
  }
  return sizes;
}

std::vector<Dim> sizes_defined_in(const Graph& graph) {
  std::vector<Dim> sizes;
  for (const Node& node : graph.nodes)
    append_new(sizes, sizes_defined_by(node.op, node.attributes));
  return sizes;
}

std::vector<Dim> sizes_needed_by(const Node& node) {
  std::vector<Dim> needed;
  if (const auto* size = std::get_if<SizeAttributes>(&node.attributes)) {
    append_new(needed, symbols_in({size->most}));
  } else if (const auto* cond = std::get_if<CondAttributes>(&node.attributes)) {
    needed = needed_with(*cond->then, cond->then_sizes);
    append_new(needed, needed_with(*cond->otherwise, cond->otherwise_sizes));
  } else if (const auto* loop = std::get_if<WhileAttributes>(&node.attributes)) {
    append_new(needed, symbols_in(loop->first_sizes));
    append_new(needed, needed_with(*loop->body, loop->next_sizes), loop->carried_sizes);
  } else if (const auto* scan = std::get_if<ScanAttributes>(&node.attributes)) {
    needed = sizes_needed_by(*scan->body);
    append_new(needed, symbols_in({scan->length}));
  } else if (node.op == Op::checkpoint || node.op == Op::custom_vjp) {
    const std::vector<Body> bodies = bodies_of(node.attributes);
    needed = sizes_needed_by(*bodies.front());
    if (bodies.size() > 1)
      append_new(needed, sizes_needed_by(*bodies.back()), sizes_defined_in(*bodies.front()));
  } else {
    append_new(needed, symbols_of(node));
  }
  return needed;
}

std::vector<Dim> sizes_needed_by(const Graph& graph) {
  std::vector<Dim> needed;
  std::vector<Dim> defined;
  for (const Node& node : graph.nodes) {
    append_new(needed, sizes_needed_by(node), defined);
    append_new(defined, sizes_defined_by(node.op, node.attributes));
  }
  return needed;
}

std::vector<Dim> given_symbols_of(const Graph& graph) {
  std::vector<Dim> symbols = symbols_of(graph);
  std::erase_if(symbols, [](const Dim& symbol) { return has_found_symbol(symbol); });
  return symbols;
}

}  // namespace sinter::ir
