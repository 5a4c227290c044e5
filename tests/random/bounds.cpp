#include "tests/random/bounds.h"

#include <array>
#include <map>
#include <numeric>

#include "graph/control.h"
#include "graph/liveness.h"
#include "graph/reference/primitives.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "passes/named/attention.h"
#include "tests/random/totals.h"

namespace sinter::tests {
namespace {

using ir::NodeId;
using ir::Op;
using ir::Reduction;
using ir::reference::dense;
using ir::reference::Extents;
using ir::reference::for_each_position;
using ir::reference::Layout;
using ir::reference::line_starts;

/// A long sum has the accuracy of pairwise summation: it is split in two at most, and each part
/// adds a run of 32 terms, and then joins as many lanes.
constexpr std::int64_t reduction_depth = 2 * (32 + 32);

/// An identity that nothing else has.
std::uint64_t new_identity() {
  static std::uint64_t count = 0;
  return mix(0x5eed, ++count);
}

Range identified(Range range) {
  return range.identity == 0 ? range.named(new_identity()) : range;
}

/// A row or column of a matrix product. Its finite elements are midpoints and radii.
struct Line {
  Line(const Range* first, std::size_t stride, std::size_t count, DType dtype, FloatRules rules)
      : middles(count), radii(count) {
    for (std::size_t k = 0; k < count; ++k) {
      const Range& range = ranges.emplace_back(flushed(first[k * stride], dtype, rules));
      if (!range.is_finite()) {
        not_finite.push_back(k);
        continue;
      }
      middles[k] = (range.low + range.high) / 2;
      radii[k] = (range.high - range.low) / 2;
      is_settled = is_settled && range.is_settled();
      lowest_bit = std::min(lowest_bit, Sum::lowest_bit_of(static_cast<double>(range.low)));
    }
  }

  Ranges ranges;
  std::vector<Real> middles;
  std::vector<Real> radii;
  std::vector<std::size_t> not_finite;
  int lowest_bit = Sum::no_bit;
  bool is_settled = true;
};

/// With `skips_zeros`, a factor of 0 leaves its term out, whatever the other factor is.
Range dot(const Line& row, const Line& column, DType dtype, FloatRules rules, bool skips_zeros) {
  const std::size_t depth = row.ranges.size();
  if (!is_floating(dtype)) {
    WrappingTotal total(dtype, Reduction::sum);
    for (std::size_t k = 0; k < depth; ++k) {
      const std::array factors{&row.ranges[k], &column.ranges[k]};
      total.add(elementwise_range(Op::multiply, dtype, dtype, factors, rules));
    }
    return total.value();
  }
  Sum sum(dtype, rules);
  for (const Line* line : {&row, &column}) {
    for (const std::size_t k : line->not_finite) {
      if (line == &column && !row.ranges[k].is_finite()) continue;
      const Range& other = (line == &row ? column : row).ranges[k];
      if (skips_zeros && other.is_finite() && other.low == 0 && other.high == 0) continue;
      sum.add(times(row.ranges[k], column.ranges[k]));
      if (sum.is_nan()) return sum.value();
    }
  }
  const bool is_settled = row.is_settled && column.is_settled;
  const Real* left = row.middles.data();
  const Real* right = column.middles.data();
  const Real* left_radii = row.radii.data();
  const Real* right_radii = column.radii.data();
  Real positive = 0;
  Real negative = 0;
  Real radius = 0;
  for (std::size_t k = 0; k < depth; ++k) {
    const Real product = left[k] * right[k];
    (product < 0 ? negative : positive) += product;
    if (is_settled) continue;
    radius += (left[k] < 0 ? -left[k] : left[k]) * right_radii[k] +
              left_radii[k] * ((right[k] < 0 ? -right[k] : right[k]) + right_radii[k]);
  }
  const Real middle = positive + negative;
  sum.add({middle - radius, middle + radius, positive + radius, radius - negative,
           static_cast<std::int64_t>(depth), row.lowest_bit + column.lowest_bit, is_settled});
  return sum.value();
}

/// The ranges of one node that has no body.
class NodeBounds {
 public:
  NodeBounds(const ir::Graph& graph, const ir::Node& node, const std::vector<Ranges>& values,
             const ir::Bindings& bindings, FloatRules rules, bool is_attention)
      : node_(node),
        bindings_(bindings),
        rules_(rules),
        is_attention_(is_attention),
        dtype_(node.type.dtype) {
    for (const NodeId id : node.operands) {
      operands_.push_back(&values[id]);
      shapes_.push_back(extents_of(graph[id].type));
      from_ = graph[id].type.dtype;
    }
    shape_ = extents_of(node.type);
    result_.resize(ir::reference::count_of(shape_));
  }

  Ranges run() && {
    if (result_.empty()) return {};
    switch (node_.op) {
      case Op::literal: return {Range::of(node_.get<ir::LiteralAttributes>().value)};
      case Op::dimension:
        return {Range::of(
            ir::Scalar::of(bindings_.evaluate(node_.get<ir::DimensionAttributes>().value)))};
      case Op::iota:
        for (std::size_t i = 0; i < result_.size(); ++i) result_[i] = Range::of(ir::Scalar::of(i));
        break;
      case Op::view_as_real:
      case Op::view_as_complex:
      case Op::reshape: return *operands_[0];
      case Op::fourier: fourier(); break;
      case Op::gather: gather(); break;
      case Op::scatter: scatter(); break;
      case Op::reduce: reduce(); break;
      case Op::overlap_add: overlap_add(); break;
      case Op::cumulative: cumulative(); break;
      case Op::sort: sort(); break;
      case Op::matmul: matmul(); break;
      default: is_elementwise(node_.op) ? elementwise() : rearrange();
    }
    return std::move(result_);
  }

 private:
  Extents extents_of(const ir::TensorType& type) const {
    Extents extents;
    for (const Dim& extent : type.shape) extents.push_back(bindings_.evaluate(extent));
    return extents;
  }

  Range term(std::size_t operand, std::size_t index) const {
    return flushed((*operands_[operand])[index], from_, rules_);
  }

  void elementwise() {
    std::array<const Range*, 3> elements{};
    const std::span given(elements.data(), operands_.size());
    for (std::size_t k = 0; k < given.size(); ++k) elements[k] = operands_[k]->data();
    for (Range& range : result_) {
      range = elementwise_range(node_.op, from_, dtype_, given, rules_);
      for (const Range*& element : given) ++element;
    }
  }

  /// The reference moves the elements' addresses.
  void rearrange() {
    const auto addresses_for = [](const Extents& extents) {
      return ir::reference::Array{
          u64, extents, ir::allocate_host(ir::reference::count_of(extents) * sizeof(Range*))};
    };
    const auto table_of = [](const ir::reference::Array& array) {
      return std::span(static_cast<const Range**>(array.storage->address()), array.size());
    };
    std::vector<ir::reference::Array> arrays;
    arrays.reserve(operands_.size());
    std::vector<const ir::reference::Array*> given;
    for (std::size_t k = 0; k < operands_.size(); ++k) {
      given.push_back(&arrays.emplace_back(addresses_for(shapes_[k])));
      const auto table = table_of(arrays.back());
      std::iota(table.begin(), table.end(), operands_[k]->data());
    }
    ir::reference::Array moved = addresses_for(shape_);
    ir::reference::rearrange(node_, given, bindings_, moved);
    for (Range* next = result_.data(); const Range* source : table_of(moved)) *next++ = *source;
  }

  /// Calls `visit(place among the indices, place in the table, whether that is sure)`. An index
  /// that is not known visits its whole line.
  void for_each_index(int axis, auto&& visit) const {
    Layout lines = dense(shapes_[0]);
    const std::size_t stride = std::exchange(lines.strides[axis], 0);
    const std::size_t extent = shapes_[0][axis];
    for_each_position(shapes_[1], dense(shapes_[1]), lines, [&](std::size_t i, std::size_t line) {
      const Range& index = (*operands_[1])[i];
      if (!index.is_single()) return visit(i, line, false);
      const Real position = index.low < 0 ? index.low + extent : index.low;
      if (position < 0 || position >= extent) fail("the program has an index out of range");
      visit(i, line + stride * static_cast<std::size_t>(position), true);
    });
  }

  void gather() {
    for_each_index(
        node_.get<ir::AxisAttributes>().axis, [&](std::size_t i, std::size_t place, bool is_sure) {
          result_[i] = is_sure ? (*operands_[0])[place] : identified(Range::anything(dtype_));
        });
  }

  void with_total(Reduction kind, std::int64_t depth, auto&& body) const {
    if (kind != Reduction::sum && kind != Reduction::product) return body(Extreme(from_, kind));
    if (!is_floating(from_)) return body(WrappingTotal(from_, kind));
    if (kind == Reduction::product) return body(Product(from_, rules_));
    body(Sum(from_, rules_, depth));
  }

  void scatter() {
    const auto& how = node_.get<ir::ScatterAttributes>();
    result_ = *operands_[0];
    std::vector<bool> is_line_lost(result_.size());
    with_total(how.kind, Sum::any_depth, [&]<class Total>(const Total& empty) {
      std::map<std::size_t, Total> totals;
      for_each_index(how.axis, [&](std::size_t i, std::size_t place, bool is_sure) {
        if (!is_sure) {
          is_line_lost[place] = true;
        } else if (how.accumulate) {
          const auto [entry, is_new] = totals.try_emplace(place, empty);
          if (is_new) entry->second.add(term(0, place));
          entry->second.add(term(2, i));
        } else {
          result_[place] = (*operands_[2])[i];
        }
      });
      for (const auto& [place, total] : totals) result_[place] = identified(total.value());
    });
    Layout lines = dense(shape_);
    lines.strides[how.axis] = 0;
    for_each_position(shape_, dense(shape_), lines, [&](std::size_t place, std::size_t line) {
      if (is_line_lost[line]) result_[place] = identified(Range::anything(dtype_));
    });
  }

  /// Adds each element of the operand to the total that `target` names.
  void accumulate(Reduction kind, std::int64_t depth, const Layout& target) {
    with_total(kind, depth, [&](const auto& empty) {
      std::vector totals(result_.size(), empty);
      for_each_position(shapes_[0], dense(shapes_[0]), target,
                        [&](std::size_t from, std::size_t to) { totals[to].add(term(0, from)); });
      for (std::size_t i = 0; i < totals.size(); ++i) result_[i] = identified(totals[i].value());
    });
  }

  void reduce() {
    const auto& how = node_.get<ir::ReduceAttributes>();
    Layout target = dense(shape_);
    for (const int axis : how.axes) target.strides.insert(target.strides.begin() + axis, 0);
    accumulate(how.kind, reduction_depth, target);
  }

  void overlap_add() {
    const auto& window = node_.get<ir::WindowAttributes>();
    Layout target = dense(shape_);
    target.strides.push_back(target.strides[window.axis] * window.dilation);
    target.strides[window.axis] *= window.stride;
    accumulate(Reduction::sum, Sum::any_depth, target);
  }

  void cumulative() {
    const auto& how = node_.get<ir::CumulativeAttributes>();
    const Layout layout = dense(shape_);
    const std::size_t extent = shape_[how.axis];
    with_total(how.kind, Sum::any_depth, [&](const auto& empty) {
      const auto run_line = [&](std::size_t first, std::size_t /*same*/) {
        auto total = empty;
        for (std::size_t k = 0; k < extent; ++k) {
          const std::size_t i =
              first + (how.reverse ? extent - 1 - k : k) * layout.strides[how.axis];
          total.add(term(0, i));
          result_[i] = identified(total.value());
        }
      };
      for_each_position(line_starts(shape_, how.axis), layout, layout, run_line);
    });
  }

  /// The order of a row is known only if each of its values is, the sign of a zero apart.
  void sort() {
    const auto& how = node_.get<ir::SortAttributes>();
    const std::size_t count = shape_.back();
    std::vector<std::size_t> order(shapes_[0].back());
    for (std::size_t first = 0; first < result_.size(); first += count) {
      const std::span row(operands_[0]->data() + first / count * order.size(), order.size());
      const bool is_known = std::ranges::all_of(row, [](const Range& range) {
        return range.is_settled() && !(range.may_be_nan && range.has_numbers());
      });
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
        if (how.descending) std::swap(a, b);
        return std::pair(row[a].may_be_nan, row[a].low) < std::pair(row[b].may_be_nan, row[b].low);
      });
      for (std::size_t k = 0; k < count; ++k) {
        Range& range = result_[first + k];
        if (is_known) {
          range = how.positions ? Range::of(ir::Scalar::of(order[k], i64)) : row[order[k]];
        } else {
          range = identified(how.positions ? Range{0, static_cast<Real>(order.size() - 1)}
                                           : Range::anything(dtype_));
        }
      }
    }
  }

  /// Along the last axis. Any element of a line may pass all its error to any result.
  void fourier() {
    const auto& how = node_.get<ir::FourierParameters>();
    const Ranges& given = *operands_[0];
    ir::reference::Array middles{f64, shapes_[0], ir::allocate_host(given.size() * sizeof(double))};
    ir::reference::Array exact{f64, shape_, ir::allocate_host(result_.size() * sizeof(double))};
    const std::size_t lines = ir::reference::count_of({shape_.begin(), shape_.begin() + how.axis});
    const Precision precision(dtype_);
    const Real error = 16 * precision.roundoff;
    const std::size_t length = given.size() / lines;
    std::vector<Real> radii(lines, 16 * length * precision.least_normal);
    for (std::size_t i = 0; i < given.size(); ++i) {
      const Real middle = (given[i].low + given[i].high) / 2;
      middles.set(i, to_scalar(middle, f64));
      radii[i / (given.size() / lines)] +=
          given[i].is_finite()
              ? (how.gives_reals() ? 2 : 1) *
                    (given[i].high - middle + error * (std::abs(middle) + given[i].high - middle))
              : real_infinity;
    }
    ir::reference::fourier(how, middles, exact);
    for (std::size_t i = 0; i < result_.size(); ++i) {
      const Real radius = radii[i / (result_.size() / lines)];
      Range range;
      for (const Real side : {-radius, radius})
        range.include(to_real(to_scalar(exact.get(i).to_double() + side, dtype_)));
      result_[i] =
          identified(4 * radius / error < precision.greatest ? range : Range::anything(dtype_));
    }
  }

  void matmul() {
    const std::size_t rows = shape_[shape_.size() - 2];
    const std::size_t columns = shape_.back();
    const std::size_t depth = shapes_[0].back();
    const bool keeps_bits = rules_ == FloatRules::cuda && ir::is_half(dtype_);
    for (std::size_t batch = 0; batch * rows * columns < result_.size(); ++batch) {
      std::vector<Line> right;
      right.reserve(columns);
      for (std::size_t j = 0; j < columns; ++j) {
        right.emplace_back(operands_[1]->data() + (depth == 0 ? 0 : batch * depth * columns + j),
                           columns, depth, dtype_, rules_);
      }
      for (std::size_t i = batch * rows; i < (batch + 1) * rows; ++i) {
        const Line left(operands_[0]->data() + i * depth, 1, depth, dtype_, rules_);
        for (std::size_t j = 0; j < columns; ++j) {
          Range sum = dot(left, right[j], keeps_bits ? f32 : dtype_, rules_, false);
          // A tile of hidden keys is not read.
          if (is_attention_ && sum.may_be_nan)
            sum.include(dot(left, right[j], keeps_bits ? f32 : dtype_, rules_, true));
          result_[i * columns + j] = identified(keeps_bits ? rounded_outward(sum, dtype_) : sum);
        }
      }
    }
  }

  const ir::Node& node_;
  const ir::Bindings& bindings_;
  FloatRules rules_;
  bool is_attention_;
  DType dtype_;
  /// That of the last operand.
  DType from_ = dtype_;
  std::vector<const Ranges*> operands_;
  std::vector<Extents> shapes_;
  Extents shape_;
  Ranges result_;
};

std::vector<Ranges> bound_scan(const ir::Node& node, const std::vector<Ranges>& operands,
                               const ir::Bindings& bindings, FloatRules rules) {
  const auto& how = node.get<ir::ScanAttributes>();
  std::vector<Ranges> results;
  for (const ir::TensorType& type : ir::result_types(node.op, node.attributes))
    results.emplace_back(bindings.evaluate(type.shape.elements()));
  std::vector<Ranges> arguments = operands;
  const std::int64_t length = bindings.evaluate(how.length);
  for (std::int64_t step = 0; step < length; ++step) {
    const std::int64_t position = how.reverse ? length - 1 - step : step;
    for (int i = how.carries; i < how.carries + how.sequences; ++i) {
      const std::int64_t count = std::ssize(operands[i]) / length;
      const auto first = operands[i].begin() + position * count;
      arguments[i].assign(first, first + count);
    }
    ir::Bindings within = bindings;
    std::vector<Ranges> outputs = bound(*how.body, arguments, within, rules);
    outputs.insert(outputs.end(), arguments.begin(), arguments.begin() + how.carries);
    std::copy_n(outputs.begin(), how.carries, arguments.begin());
    for (std::size_t i = how.carries; i < results.size(); ++i)
      std::ranges::copy(outputs[i], results[i].begin() + position * std::ssize(outputs[i]));
  }
  std::copy_n(arguments.begin(), how.carries, results.begin());
  return results;
}

/// They are rounded before they are divided by their total, so only the size of the error is known.
void allow_rounding(Ranges& weights, DType half) {
  const bool is_brain = half == bf16;
  const Real relative = is_brain ? 0x1p-8L : 0x1p-11L;
  const Real absolute = is_brain ? 0x1p-126L : 0x1p-25L;
  for (Range& weight : weights) {
    if (weight.is_settled() || !weight.is_finite()) continue;
    weight.low -= std::abs(weight.low) * relative + absolute;
    weight.high += std::abs(weight.high) * relative + absolute;
  }
}

std::int64_t decided(const Ranges& scalar) {
  if (!scalar[0].is_single()) fail("the program has a size that turns on a rounding");
  return static_cast<std::int64_t>(scalar[0].low);
}

ir::Bindings with_sizes(ir::Bindings bindings, const std::vector<Dim>& sizes,
                        const std::vector<Dim>& values, const ir::Bindings& from) {
  for (std::size_t i = 0; i < sizes.size(); ++i) bindings.bind(sizes[i], from.evaluate(values[i]));
  return bindings;
}

std::vector<Ranges> bound_loop(const ir::WhileAttributes& how, std::vector<Ranges> values,
                               ir::Bindings& bindings, FloatRules rules) {
  ir::Bindings within = with_sizes(bindings, how.carried_sizes, how.first_sizes, bindings);
  while (decided(values[0]) != 0) {
    std::ranges::move(bound(*how.body, values, within, rules), values.begin());
    within = with_sizes(bindings, how.carried_sizes, how.next_sizes, within);
  }
  bindings = with_sizes(bindings, how.sizes, how.carried_sizes, within);
  return values;
}

std::vector<Ranges> bound_call(const ir::Node& node, std::vector<Ranges> operands,
                               ir::Bindings& bindings, FloatRules rules) {
  if (node.op == Op::size)
    bindings.bind(node.get<ir::SizeAttributes>().symbol, decided(operands[0]));
  if (node.op == Op::size || node.op == Op::require) return {};
  if (node.op == Op::while_loop)
    return bound_loop(node.get<ir::WhileAttributes>(), std::move(operands), bindings, rules);
  if (node.op == Op::scan) return bound_scan(node, operands, bindings, rules);
  const std::vector<ir::Body> bodies = ir::bodies_of(node.attributes);
  if (passes::Attention::of(node, node.operands))
    return bound(*bodies[0], std::move(operands), bindings, rules, node.type.dtype);
  if (node.op == Op::composite || node.op == Op::checkpoint || node.op == Op::custom_vjp)
    return bound(*bodies[0], std::move(operands), bindings, rules);
  if (node.op != Op::cond) fail("{} has no bounds", node.op);

  const Range predicate = operands[0][0];
  operands.erase(operands.begin());
  const auto& how = node.get<ir::CondAttributes>();
  const bool is_then = (how.sizes.empty() ? predicate.high : decided({predicate})) == 1;
  ir::Bindings within = bindings;
  std::vector<Ranges> results = bound(*bodies[is_then ? 0 : 1], operands, within, rules);
  bindings =
      with_sizes(bindings, how.sizes, is_then ? how.then_sizes : how.otherwise_sizes, within);
  if (predicate.is_single()) return results;
  const std::vector<Ranges> others = bound(*bodies[1], operands, bindings, rules);
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t k = 0; k < results[i].size(); ++k) {
      results[i][k].include(others[i][k]);
      results[i][k].named(new_identity());
    }
  }
  return results;
}

}  // namespace

Ranges ranges_of(const ir::Storage& host, DType dtype, std::int64_t elements) {
  Ranges ranges(elements);
  const auto* next = static_cast<const char*>(host.address());
  for (Range& range : ranges) {
    range = Range::of(ir::Scalar::load(dtype, next));
    next += size_of(dtype);
  }
  return ranges;
}

std::vector<Ranges> bound(const ir::Graph& graph, std::vector<Ranges> inputs,
                          ir::Bindings& bindings, FloatRules rules,
                          std::optional<DType> of_attention) {
  const std::vector<NodeId> last_use = ir::last_uses(graph);
  std::vector<Ranges> values(graph.size());
  std::map<NodeId, std::vector<Ranges>> results_of;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (last_use[id] == ir::no_node) continue;
    const ir::Node& node = graph[id];
    if (node.op == Op::input) {
      values[id] = std::move(inputs[node.get<ir::InputAttributes>().index]);
    } else if (node.op == Op::result) {
      values[id] = results_of.at(node.operands[0])[node.get<ir::ResultAttributes>().index];
    } else if (node.op == Op::composite || is_control(node.op)) {
      std::vector<Ranges> operands;
      operands.reserve(node.operands.size());
      for (const NodeId operand : node.operands) operands.push_back(values[operand]);
      results_of[id] = bound_call(node, std::move(operands), bindings, rules);
      if (node.op == Op::composite) values[id] = std::move(results_of[id][0]);
    } else {
      if (rules == FloatRules::cuda && of_attention && ir::is_half(*of_attention) &&
          node.op == Op::matmul) {
        for (const NodeId factor : node.operands) allow_rounding(values[factor], *of_attention);
      }
      values[id] = NodeBounds(graph, node, values, bindings, rules, of_attention.has_value()).run();
    }
    for (const NodeId operand : node.operands) {
      if (last_use[operand] == id) values[operand] = Ranges();
    }
  }
  std::vector<Ranges> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ir::Output& output : graph.outputs) outputs.push_back(values[output.node]);
  return outputs;
}

}  // namespace sinter::tests
