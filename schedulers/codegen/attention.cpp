#include "schedulers/codegen/attention.h"

#include <numbers>

#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/codegen/numbers/vector_math.h"

namespace sinter::codegen {
namespace {

Value clamped(const Value& value, const Value& low, const Value& high) {
  return min(max(value, low), high);
}

Value infinity(Code& code) {
  return infinity_like(Value(code, Expr(0.0F)));
}

}  // namespace

AttentionHead::AttentionHead(const KernelContext& context, const Stages& stages,
                             const Value& number, bool rounds_weights)
    : context_(context),
      stages_(stages),
      origin_(Point::origin(context)),
      rows_(extent(Axis::member) * extent(Axis::query)),
      rounds_weights_(rounds_weights) {
  Value rest = number;
  for (const Axis axis : {Axis::part, Axis::key_head}) {
    const Value count = max(extent(axis), number.constant(1));
    origin_.axes[axis] = rest % count;
    rest = rest / count;
  }
  origin_.axes[Axis::batch] = rest;
}

Value AttentionHead::query_of(const Value& row) const {
  return stages_.is_grouped ? row / max(extent(Axis::member), row.constant(1)) : row;
}

Point AttentionHead::at_row(const Value& row, bool is_inside) const {
  const Value inside = is_inside ? row : min(row, rows_ - 1);
  const Value query = query_of(inside);
  const Point point = origin_.with(Axis::query, query);
  return stages_.is_grouped ? point.with(Axis::member, inside - query * extent(Axis::member))
                            : point;
}

Point AttentionHead::at_key(const Value& key, bool is_inside) const {
  return origin_.with(Axis::key, is_inside ? key : min(key, extent(Axis::key) - 1));
}

AttentionHead::Range AttentionHead::keys_in_band(const Point& point, const Range& keys) const {
  const Value& query = point.axes[Axis::query];
  return {clamped(query + context_[stages_.window_offset], keys.first, keys.end),
          clamped(query + context_[stages_.causal_offset] + 1, keys.first, keys.end)};
}

AttentionHead::Range AttentionHead::keys_to_visit(const Range& rows, const Range& keys) const {
  if (stages_.bias_gradient != none) return keys;
  return {keys_in_band(at_row(rows.first), keys).first,
          keys_in_band(at_row(rows.end - 1), keys).end};
}

AttentionHead::Range AttentionHead::rows_to_visit(const Range& keys) const {
  const Value zero = rows_.constant(0);
  if (stages_.bias_gradient != none) return {zero, rows_};
  const auto first_row_of = [&](const Value& query) {
    return clamped(query, zero, extent(Axis::query)) * extent(Axis::member);
  };
  return {first_row_of(keys.first - context_[stages_.causal_offset]),
          first_row_of(keys.end - context_[stages_.window_offset])};
}

Value AttentionHead::lanes_in(const Range& range, const Value& first, int lanes) {
  const auto narrow = [](const Value& position) { return convert(position, Halide::Int(32)); };
  const Value keys = ramp(narrow(first), narrow(first).constant(1), lanes);
  return (keys >= narrow(range.first)) & (keys < narrow(range.end));
}

Value AttentionHead::capped(Evaluator& at, const Value& products) const {
  const Value scaled = products * at.value(stages_.scale);
  return stages_.cap == none ? scaled : math::tanh(scaled);
}

Value AttentionHead::scores(Evaluator& at, const Value& products) const {
  Value scores = capped(at, products);
  if (stages_.cap != none) scores = scores * at.value(stages_.cap);
  if (stages_.bias != none) scores = scores + at.value(stages_.bias);
  if (stages_.mask == none) return scores;
  return select(at.vector(stages_.mask), scores, at.vector(stages_.fill));
}

Value AttentionHead::is_negligible(Evaluator& at, const Value& peak) const {
  // No product that leaves a softmax any meaning makes up for half of such a bias.
  constexpr double huge = 1e30;
  constexpr double underflow = -104;
  Value most = infinity(peak.code());
  if (stages_.bias != none) {
    const Value bias = at.vector(stages_.bias);
    most = select(bias < -huge, bias * 0.5, most);
  }
  if (stages_.mask != none) most = select(at.vector(stages_.mask), most, at.vector(stages_.fill));
  return (most - peak < underflow) | equal(most, hidden());
}

Value AttentionHead::shift_for(const Value& peak) {
  return select(equal(peak, 0 - infinity(peak.code())), peak.constant(0), peak);
}

Value AttentionHead::weight_of(const Value& shifted) const {
  if (rounds_weights_)
    return inline_ptx("ex2.approx.ftz.f32 $0, $1;", shifted.type(),
                      {shifted * std::numbers::log2e});
  return math::exp_of_weight(shifted);
}

Value AttentionHead::dropped(Evaluator& at, const Value& weights) const {
  return stages_.kept == none ? weights : weights * at.value(stages_.kept);
}

Value AttentionHead::Ending::of(const Value& sums) const {
  return factor.is_defined() ? select(is_blind, sums.constant(0), sums * factor) : sums;
}

AttentionHead::Ending AttentionHead::end_row(const Point& row, const Value& peak,
                                             const Value& total, const Value& stores) const {
  Code& code = context_.code;
  Ending ending;
  std::array statistics{peak, total};
  if (!stages_.is_partial) {
    const Value& blind = context_[stages_.blind];
    const Value is_empty = equal(total, 0);
    ending = {1 / total, (is_empty & (blind >= int{Stages::zeros_if_empty})) |
                             (~equal(total, total) & (blind >= int{Stages::zeros_if_nan_too}))};
    statistics = {shift_for(peak), select(ending.is_blind, infinity(code), math::log(total))};
  }
  if (stages_.statistics == none) return ending;
  code.when(stores, [&] {
    for (const int column : {0, 1})
      store(stages_.statistics, row.with(Axis::width, code.index(column)), statistics[column]);
  });
  return ending;
}

AttentionHead::Row AttentionHead::row_at(const Point& row) const {
  Evaluator at = evaluator(row);
  return {at.value(stages_.shift), at.value(stages_.logarithm), at.value(stages_.delta)};
}

AttentionHead::Gradient AttentionHead::gradient(Evaluator& at, const Row& row,
                                                const Value& products, const Value& of_weights,
                                                const Value& is_seen) const {
  const Value zero = products.constant(0);
  const Value counts = both(is_seen, ~equal(row.logarithm, infinity(context_.code)));
  const Value weights =
      select(counts, weight_of(scores(at, products) - row.shift - row.logarithm), zero);
  const Value varies = stages_.mask == none ? counts : counts & at.vector(stages_.mask);
  const Value of_scores = select(varies, weights * (dropped(at, of_weights) - row.delta), zero);
  Value slope = at.value(stages_.scale);
  if (stages_.cap != none) {
    const Value bounded = capped(at, products);
    slope = select(varies, slope * at.value(stages_.cap) * (1 - bounded * bounded), zero);
  }
  return {dropped(at, weights), of_scores, of_scores * slope};
}

void AttentionHead::store(int number, const Point& point, const Value& value) const {
  evaluator(point).write(context_.kernel.stores[number], value);
}

Value AttentionHead::hidden() const {
  return 0 - infinity(context_.code);
}

}  // namespace sinter::codegen
