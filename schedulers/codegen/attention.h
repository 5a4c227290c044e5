#pragma once

#include "schedulers/codegen/evaluator.h"
#include "schedulers/rules/attention_stages.h"

namespace sinter::codegen {

/// The arithmetic of attention between its products, for one head of the keys. All devices share
/// it.
class AttentionHead {
 public:
  using Stages = schedulers::AttentionStages;
  using Axis = Stages::Axis;

  /// `number` counts the parts, then the heads of the keys, then the batches. On CUDA, weights that
  /// are rounded to a half type are computed to fewer bits.
  AttentionHead(const KernelContext& context, const Stages& stages, const Value& number,
                bool rounds_weights = false);

  const Value& extent(Axis axis) const { return context_.extent(axis); }
  const Value& part() const { return origin_.axes[Axis::part]; }
  const Value& rows() const { return rows_; }
  /// A position past the end gives the last one, unless it is said to be inside.
  Point at_row(const Value& row, bool is_inside = false) const;
  Point at_key(const Value& key, bool is_inside = false) const;
  Evaluator evaluator(const Point& point) const { return {context_, point}; }

  /// From `first` up to `end`.
  struct Range {
    Value first;
    Value end;
  };
  /// Among `keys`: those that the band lets the row at `point` see, those that any of `rows` has
  /// to visit, and the other way round.
  Range keys_in_band(const Point& point, const Range& keys) const;
  Range keys_to_visit(const Range& rows, const Range& keys) const;
  Range rows_to_visit(const Range& keys) const;
  /// Which of `lanes` keys from `first` on lie in `range`. All are counted from its tile's start.
  static Value lanes_in(const Range& range, const Value& first, int lanes);

  /// The scores that `products` give, but for the band.
  Value scores(Evaluator& at, const Value& products) const;
  /// Where the mask or the bias makes a weight 0 beside a score of `peak`, whatever the product.
  Value is_negligible(Evaluator& at, const Value& peak) const;
  /// What is subtracted from scores whose greatest is `peak`.
  static Value shift_for(const Value& peak);
  Value weight_of(const Value& shifted) const;
  Value dropped(Evaluator& at, const Value& weights) const;

  /// What a row's sums are multiplied by at the end, and whether they count at all.
  struct Ending {
    Value factor;
    Value is_blind;

    Value of(const Value& sums) const;
  };
  /// Stores the row's statistics, where `stores` holds.
  Ending end_row(const Point& row, const Value& peak, const Value& total,
                 const Value& stores = {}) const;

  /// What a gradient needs to know of a row.
  struct Row {
    Value shift;
    Value logarithm;
    Value delta;
  };
  Row row_at(const Point& row) const;
  struct Gradient {
    Value weights;    ///< After dropout.
    Value of_scores;  ///< And so of the bias.
    Value of_products;
  };
  /// `of_weights` is the cotangent times the values. All is 0 where `is_seen`, if
  /// it is defined, is false.
  Gradient gradient(Evaluator& at, const Row& row, const Value& products, const Value& of_weights,
                    const Value& is_seen) const;

  /// Makes the kernel's store `number`.
  void store(int number, const Point& point, const Value& value) const;
  Value hidden() const;

 private:
  Value query_of(const Value& row) const;
  Value capped(Evaluator& at, const Value& products) const;

  const KernelContext& context_;
  const Stages& stages_;
  Point origin_;
  Value rows_;
  bool rounds_weights_;
};

}  // namespace sinter::codegen
