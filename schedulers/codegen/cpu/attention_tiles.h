#pragma once

#include "schedulers/codegen/attention.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/rules/cpu/attention_scratch.h"

namespace sinter::codegen::cpu {

/// What attention and its gradient both do with tiles in scratch. Vectors run along the keys or
/// along a head's features. A band is a few rows, whose scores for one tile of keys fit the first
/// cache.
class AttentionTiles {
 protected:
  using Axis = AttentionHead::Axis;
  using Range = AttentionHead::Range;
  using Put = std::function<void(const Value& row, const Value& column, const Value& vector)>;

  struct Matrix {
    Memory memory;
    Value stride;
    Value start = {};  ///< The index of its first element, if that is not 0.

    Value index(const Value& row, const Value& column) const;
    /// The same memory, from `row` on.
    Matrix from(const Value& row) const { return {memory, stride, index(row, row.constant(0))}; }
  };

  /// Products go through this many rows at a time, so matrices have spare ones.
  static constexpr int row_multiple = 8;

  AttentionTiles(const KernelContext& context, const schedulers::cpu::Attention& schedule,
                 const Value& scratch, const Value& head_number);

  Matrix matrix(const Value& start, const Value& stride) const;
  Matrix by_key(const Value& start) const;
  Value load(const Matrix& matrix, const Value& row, const Value& column) const;
  void store(const Matrix& matrix, const Value& row, const Value& column,
             const Value& vector) const;
  Put into(const Matrix& matrix) const;
  Put onto(const Matrix& matrix) const;
  void clear(const Matrix& matrix, const Range& rows, const Value& columns) const;

  Range up_to(const Value& end) const { return {code_.index(0), end}; }
  /// `range` with its ends moved out to where products can start and stop.
  Range widened(const Range& range) const;
  void each(const Range& range, int step, const std::function<void(const Value&)>& body) const;
  /// Runs `body` for this part's tiles of keys that overlap `keys`.
  void each_tile(const Range& keys, const std::function<void(const Range& tile)>& body) const;

  void pack_rows(ValueId stage, Axis features, const Range& rows, const Matrix& to) const;
  /// With `as_columns`, each key is a column.
  void pack_keys(ValueId stage, Axis features, const Range& keys, const Matrix& to,
                 bool as_columns) const;
  using Visit = std::function<void(const Value& column, const Point& keys, const Value& is_seen)>;
  using VisitRow = std::function<void(const Value& row, const Point& point,
                                      const std::function<void(const Visit&)>& each_vector)>;
  /// Calls `body` for each row of a band, which may then go through its `vectors` of the tile.
  /// `is_seen` is undefined where the rows see the whole tile, as most do.
  void each_row(const Range& band, const Range& tile, const Range& vectors,
                const VisitRow& body) const;
  /// The vector of keys at `column` of a tile, for the row at `row`.
  Point scores_at(const Point& row, const Range& tile, const Value& column) const;
  /// Whether a band has a weight above 0 among `columns` of the tile, if each row's greatest score
  /// is at least `peak_of` it.
  Value has_weights(
      const Range& rows, const Range& tile, const Range& columns,
      const std::function<Value(const Value& row, const Point& point)>& peak_of) const;

  /// Hands `put` the product's `columns` for `rows`, summed over `steps`. If `is_transposed`, a
  /// step is a row of `left`.
  void multiply(const Matrix& left, bool is_transposed, const Matrix& right, const Range& rows,
                const Range& columns, const Range& steps, const Put& put) const;

  const KernelContext& context_;
  Code& code_;
  const schedulers::cpu::Attention& schedule_;
  const schedulers::AttentionStages& stages_;
  int lanes_;
  AttentionHead head_;
  Value scratch_;
  /// Raised to whole vectors.
  Value depth_;
  Value width_;
  schedulers::cpu::AttentionScratch<Value> places_;
};

void emit_attention_gradient(const KernelContext& context,
                             const schedulers::cpu::Attention& schedule, const Call& call);

}  // namespace sinter::codegen::cpu
