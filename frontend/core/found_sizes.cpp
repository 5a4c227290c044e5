#include "frontend/core/found_sizes.h"

#include <algorithm>
#include <cctype>

#include "frontend/core/context.h"
#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "passes/rewriter.h"
#include "targets/target.h"

namespace sinter::frontend {
namespace {

void record_effect(ir::Op op, std::vector<Tensor> operands, ir::Attributes attributes) {
  std::vector<const ir::TensorType*> types;
  types.reserve(operands.size());
  for (const Tensor& operand : operands) types.push_back(&node_of(operand).type);
  try {
    ir::TensorType type = ir::infer_type(op, types, attributes);
    make_node(op, std::move(operands), std::move(attributes), std::move(type));
  } catch (const Error& error) {
    throw Error(message_prefix() + error.what());
  }
}

}  // namespace

Dim FoundSizes::fresh(std::string_view hint, std::int64_t low, std::int64_t high) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::string stem(hint.begin(), std::ranges::find_if_not(hint, is_plain));
  if (stem.empty() || std::isdigit(static_cast<unsigned char>(stem[0])) != 0) stem = "size" + stem;
  std::string name = stem;
  while (!names_.insert(name).second) name = text("{}_{}", stem, ++uses_[stem]);
  return ir::as_found(Dim(name, low, high));
}

void FoundSizes::avoid(const Shape& shape) {
  std::vector<Dim> symbols;
  for (const Dim& extent : shape) ir::collect_symbols(extent, symbols);
  for (const Dim& symbol : symbols) names_.insert(to_string(symbol));
}

Hash FoundSizes::digest_of(const Tensor& tensor) {
  const Walk walk({&tensor, 1}, [&](const LazyNode& node) {
    if (digests_.contains(&node) || node.op == ir::Op::input || node.exchange != 0) return false;
    return node.op == ir::Op::literal || !node.is_evaluated();
  });
  for (const Visit& visit : walk.visits()) {
    const LazyNode& node = visit.node();
    if (digests_.contains(&node)) continue;
    Hasher hasher;
    if (visit.is_leaf) {
      hasher.add(reinterpret_cast<std::uintptr_t>(&node));
    } else {
      hasher.add_all(node.op, node.operands.size());
      for (const Tensor& operand : node.operands) hasher.add(digests_.at(&node_of(operand)).second);
      ir::hash_attributes(hasher, node.attributes);
    }
    digests_.try_emplace(&node, visit.tensor(), hasher.finish());
  }
  return digests_.at(&node_of(tensor)).second;
}

Dim read_extent(const Tensor& count, const Dim& most, std::string_view name) {
  const LazyNode& node = node_of(count);
  if (context.trace == nullptr || (node.trace == 0 && !node.is_symbolic))
    return count.item<std::int64_t>();
  if (most == 0) return 0;
  const Tensor wide = convert(count, i64);
  const Hash digest = hash_of(context.found_sizes->digest_of(wide), most, name);
  if (const std::optional<Dim> known = context.trace->find_size(digest)) return *known;
  const Dim symbol = context.found_sizes->fresh(name.empty() ? current_function() : name, 0,
                                                std::max<std::int64_t>(most.upper_bound(), 0));
  record_effect(ir::Op::size, {wide}, ir::SizeAttributes{symbol, most});
  return context.trace->sizes[digest] = symbol;
}

void require_equal(const Dim& left, const Dim& right) {
  if (left == right) return;
  if (context.trace == nullptr) fail("{}expected {} to be {}", message_prefix(), left, right);
  record_effect(ir::Op::require, {}, ir::RequireAttributes{left, right});
}

bool ReportedSizes::are_needed(const ir::Graph& graph) {
  return std::ranges::any_of(graph.outputs, [&](const ir::Output& output) {
    return ir::has_found_symbol(graph[output.node].type.shape);
  });
}

ReportedSizes::ReportedSizes(ir::Graph& graph) {
  for (const ir::Output& output : graph.outputs) {
    for (const Dim& extent : graph[output.node].type.shape) ir::collect_symbols(extent, sizes_);
  }
  std::erase_if(sizes_, [](const Dim& symbol) { return !ir::has_found_symbol(symbol); });
  if (sizes_.empty()) return;
  passes::Builder builder(graph, {{}, "sizes of the results"});
  std::vector<ir::NodeId> parts;
  parts.reserve(sizes_.size());
  for (const Dim& size : sizes_)
    parts.push_back(
        builder.reshape(builder.add(ir::Op::dimension, {}, ir::DimensionAttributes{size}), {1}));
  graph.add_output("", builder.add(ir::Op::concatenate, parts, ir::AxisAttributes{0}));
}

ir::Bindings ReportedSizes::read(Device device, const ir::Storage& output,
                                 ir::Bindings bindings) const {
  std::vector<std::int64_t> values(sizes_.size());
  targets::target_for(device).download(output, std::as_writable_bytes(std::span(values)));
  for (std::size_t i = 0; i < values.size(); ++i) bindings.bind(sizes_[i], values[i]);
  return bindings;
}

}  // namespace sinter::frontend
