#include "frontend/onnx/import/amounts.h"

#include <sinter/ops.h>

#include <algorithm>

#include "frontend/core/context.h"
#include "frontend/core/found_sizes.h"
#include "frontend/core/record.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter::onnx {
namespace {

using frontend::LazyNode;
using frontend::node_of;
using ir::Op;

/// What the trace knows the size by, once `value` has been read.
Hash key_of(const Tensor& value) {
  return hash_of(frontend::context.found_sizes->digest_of(frontend::convert(value, i64)));
}

std::optional<Dim> earlier_size(const Tensor& value) {
  return frontend::context.trace->find_size(key_of(value));
}

struct Element {
  Tensor value;
  std::optional<Fraction> known = std::nullopt;
};

/// Takes small tensors apart. Equal computations give equal elements, wherever they were moved.
class Tracker {
 public:
  explicit Tracker(Folder& folder) : folder_(folder) {}

  const std::vector<Element>& elements_of(const Tensor& tensor, int depth = 0) {
    if (const auto done = done_.find(&node_of(tensor)); done != done_.end()) return done->second;
    std::vector<Element> elements = follow(tensor, depth);
    for (Element& each : elements) {
      if (each.known || !is_integer(tensor.dtype())) continue;
      if (const std::optional<Dim> size = earlier_size(each.value)) each.known = Fraction{*size};
    }
    return done_[&node_of(tensor)] = std::move(elements);
  }

 private:
  static constexpr int deepest = 256;

  std::vector<Element> follow(const Tensor& tensor, int depth) {
    const LazyNode& node = node_of(tensor);
    if (node.op == Op::dimension)
      return {{tensor, Fraction{std::get<ir::DimensionAttributes>(node.attributes).value}}};
    std::vector<Element> elements;
    if (const std::optional<Known> known = folder_.find(tensor); known && known->storage) {
      for (std::size_t i = 0; i < known->size(); ++i)
        elements.push_back({frontend::literal(known->scalar(i)), to_fraction(known->scalar(i))});
      return elements;
    }
    const bool can_follow =
        !node.is_evaluated() && depth < deepest &&
        std::ranges::all_of(
            node.operands, [](const Tensor& each) { return is_small(each.shape()); });
    if (can_follow && ir::is_elementwise(node.op)) return computed(node, depth);
    if (auto all = can_follow ? moved(node, depth) : std::nullopt) return std::move(*all);
    if (tensor.rank() == 0) return {{tensor}};
    for (const Tensor& each : unstack(flatten(tensor), 0)) elements.push_back({each});
    return elements;
  }

  std::vector<Element> computed(const LazyNode& node, int depth) {
    std::vector<Element> elements;
    for (std::int64_t i = 0; i < node.type.shape.elements().value(); ++i) {
      std::vector<Tensor> values;
      std::vector<Fraction> known;
      for (const Tensor& operand : node.operands) {
        const Element& each = elements_of(operand, depth + 1)[i];
        values.push_back(each.value);
        if (each.known) known.push_back(*each.known);
      }
      elements.push_back(
          {frontend::record(node.op, values, node.attributes),
           known.size() == values.size() ? apply(node.op, node.type.dtype, known) : std::nullopt});
    }
    return elements;
  }

  std::optional<std::vector<Element>> moved(const LazyNode& node, int depth) {
    const ir::Node move{node.op, node.type, {}, node.attributes, node.origin};
    if (!only_moves(move) || !ir::symbols_of(move).empty()) return std::nullopt;
    std::vector<Known> operands;
    std::vector<Element> table;
    for (const Tensor& operand : node.operands) {
      if (holds_indices(move, operands.size())) {
        const std::optional<Known> indices = folder_.find(operand);
        if (!indices || indices->storage == nullptr) return std::nullopt;
        operands.push_back(*indices);
      } else {
        std::ranges::copy(elements_of(operand, depth + 1), std::back_inserter(table));
        operands.push_back({node_of(operand).type});
      }
    }
    std::vector<Element> elements;
    for (const std::size_t source : sources_of(move, operands)) elements.push_back(table[source]);
    return elements;
  }

  Folder& folder_;
  std::unordered_map<const LazyNode*, std::vector<Element>> done_;
};

std::optional<Dim> whole(const std::optional<Fraction>& value) {
  return value && value->denominator == 1 ? std::optional(value->numerator) : std::nullopt;
}

Amount amount_in(const Known& known, std::size_t index, const Tensor& value) {
  if (known.storage == nullptr) return {value, whole(known.symbolic[index])};
  const ir::Scalar number = known.scalar(index);
  return {frontend::literal(number), whole(to_fraction(number)), number.to_double()};
}

}  // namespace

Amount amount_of(const Dim& known) {
  return {frontend::convert(Operand(known), i64), known};
}

Amounts amounts_of(Folder& folder, const Tensor& tensor) {
  Amounts amounts;
  if (const std::optional<Known> known = folder.settle(tensor); known && known->storage) {
    for (std::size_t i = 0; i < known->size(); ++i) amounts.push_back(amount_in(*known, i, {}));
    return amounts;
  }
  Tracker tracker(folder);
  for (const Element& each : tracker.elements_of(tensor)) {
    const std::optional<Known> known = folder.settle(each.value);
    amounts.push_back(known ? amount_in(*known, 0, each.value)
                            : Amount{each.value, whole(each.known)});
  }
  return amounts;
}

std::optional<std::vector<Dim>> known_dims(const Amounts& amounts) {
  std::vector<Dim> dims;
  for (const Amount& each : amounts) {
    if (!each.known) return std::nullopt;
    dims.push_back(*each.known);
  }
  return dims;
}

std::optional<Dim> known_distance(Folder& folder, const Amount& from, const Amount& to) {
  const LazyNode& sum = node_of(to.value);
  if (sum.op != Op::add || sum.is_evaluated()) return std::nullopt;
  for (const int side : {0, 1}) {
    if (key_of(sum.operands[side]) == key_of(from.value))
      return whole(Tracker(folder).elements_of(sum.operands[1 - side])[0].known);
  }
  return std::nullopt;
}

Dim read_size(Folder& folder, const Tensor& value, const Dim& most, const std::string& name) {
  if (!is_integer(value.dtype())) fail("expected an integer as a size, got {}", value.dtype());
  const Element element = Tracker(folder).elements_of(value)[0];
  if (element.known) return element.known->numerator;
  // It would be read at once, so the parameters behind it must not change.
  if (node_of(value).trace == 0) folder.settle(value);
  // A Range may have read it already, as its count of 0 or more.
  const std::optional<Dim> counted = earlier_size(maximum(element.value, 0));
  const Dim size = to_dim(element.value, {counted.value_or(most), name});
  return frontend::context.trace->sizes[key_of(element.value)] = counted.value_or(size);
}

}  // namespace sinter::onnx
