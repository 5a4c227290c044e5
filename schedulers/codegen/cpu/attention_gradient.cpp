#include "schedulers/codegen/cpu/attention_tiles.h"

namespace sinter::codegen::cpu {
namespace {

/// A task owns a head's keys, or a part of them, and so adds up every gradient in a fixed order.
/// For each tile of keys it goes through the rows, and computes their weights again.
class AttentionGradientTask : AttentionTiles {
 public:
  AttentionGradientTask(const KernelContext& context, const schedulers::cpu::Attention& schedule,
                        const Value& scratch, const Value& head_number)
      : AttentionTiles(context, schedule, scratch, head_number),
        queries_(matrix(places_.queries, places_.depth_stride)),
        cotangents_(matrix(places_.cotangents, places_.width_stride)),
        keys_across_(by_key(places_.keys_across)),
        values_across_(by_key(places_.values_across)),
        keys_(matrix(places_.keys_along, places_.depth_stride)),
        weights_(by_key(places_.scores)),
        slopes_(by_key(places_.slopes)),
        query_sums_(matrix(places_.sums, places_.depth_stride)),
        key_sums_(matrix(places_.key_sums, places_.depth_stride)),
        value_sums_(matrix(places_.value_sums, places_.width_stride)) {}

  void emit() const {
    const Range rows = up_to(head_.rows());
    if (stages_.query_gradient != none) clear(query_sums_, widened(rows), depth_);
    each_tile(up_to(head_.extent(Axis::key)), [&](const Range& tile) { take_tile(tile); });
    each(rows, 1, [&](const Value& row) {
      write(stages_.query_gradient, head_.at_row(row), Axis::depth, query_sums_, row);
    });
  }

 private:
  void write(int number, const Point& point, Axis features, const Matrix& sums,
             const Value& row) const {
    if (number == none) return;
    for_each_vector(point, features, head_.extent(features), lanes_,
                    [&](const Point& vector, const Value& column) {
                      head_.store(number, vector, load(sums, row, column));
                    });
  }

  void take_tile(const Range& tile) const {
    const Range keys = up_to(tile.end - tile.first);
    pack_keys(stages_.keys, Axis::depth, tile, keys_across_, /*as_columns=*/true);
    pack_keys(stages_.values, Axis::width, tile, values_across_, /*as_columns=*/true);
    if (stages_.query_gradient != none)
      pack_keys(stages_.keys, Axis::depth, tile, keys_, /*as_columns=*/false);
    clear(key_sums_, widened(keys), depth_);
    clear(value_sums_, widened(keys), width_);
    const Range rows = head_.rows_to_visit(tile);
    each({rows.first & -schedule_.band_rows, rows.end}, schedule_.band_rows,
         [&](const Value& first) {
           const Range band{first, min(first + schedule_.band_rows, rows.end)};
           const Range seen = head_.keys_to_visit(band, tile);
           const Range columns{seen.first - tile.first, seen.end - tile.first};
           const auto peak_of = [&](const Value& /*row*/, const Point& point) {
             return head_.row_at(point).shift;
           };
           code_.when(has_weights(band, tile, columns, peak_of),
                      [&] { take_band(band, tile, columns); });
         });
    each(keys, 1, [&](const Value& key) {
      const Point point = head_.at_key(tile.first + key);
      write(stages_.key_gradient, point, Axis::depth, key_sums_, key);
      write(stages_.value_gradient, point, Axis::width, value_sums_, key);
    });
  }

  void take_band(const Range& band, const Range& tile, const Range& columns) const {
    const Range local = up_to(band.end - band.first);
    const Range vectors = widened(columns);
    pack_rows(stages_.queries, Axis::depth, band, queries_);
    pack_rows(stages_.cotangent, Axis::width, band, cotangents_);
    multiply(queries_, false, keys_across_, local, vectors, up_to(head_.extent(Axis::depth)),
             into(weights_));
    multiply(cotangents_, false, values_across_, local, vectors, up_to(head_.extent(Axis::width)),
             into(slopes_));
    each_row(band, tile, vectors,
             [&](const Value& row, const Point& point, const auto& each_vector) {
               const AttentionHead::Row known = head_.row_at(point);
               each_vector(std::bind_front(&AttentionGradientTask::take_scores, this, row, known));
             });
    if (stages_.value_gradient != none)
      multiply(weights_, true, cotangents_, vectors, up_to(width_), local, onto(value_sums_));
    if (stages_.key_gradient != none)
      multiply(slopes_, true, queries_, vectors, up_to(depth_), local, onto(key_sums_));
    if (stages_.query_gradient == none) return;
    // The spare rows of a band may be those of later queries.
    const Value spare = (local.end + (row_multiple - 1)) & -row_multiple;
    clear(slopes_, {local.end, spare}, code_.index(schedule_.tile_keys));
    multiply(slopes_, false, keys_, local, up_to(depth_), columns,
             onto(query_sums_.from(band.first)));
  }

  void take_scores(const Value& row, const AttentionHead::Row& known, const Value& column,
                   const Point& keys, const Value& is_seen) const {
    Evaluator at = head_.evaluator(keys);
    const AttentionHead::Gradient gradient =
        head_.gradient(at, known, load(weights_, row, column), load(slopes_, row, column), is_seen);
    store(weights_, row, column, gradient.weights);
    store(slopes_, row, column, gradient.of_products);
    if (stages_.bias_gradient != none) head_.store(stages_.bias_gradient, keys, gradient.of_scores);
  }

  Matrix queries_;
  Matrix cotangents_;
  Matrix keys_across_;
  Matrix values_across_;
  Matrix keys_;
  Matrix weights_;
  Matrix slopes_;
  Matrix query_sums_;
  Matrix key_sums_;
  Matrix value_sums_;
};

}  // namespace

void emit_attention_gradient(const KernelContext& context,
                             const schedulers::cpu::Attention& schedule, const Call& call) {
  context.code.repeat_long(call.end_task - call.first_task, [&](const Value& number) {
    AttentionGradientTask(context, schedule, call.scratch, call.first_task + number).emit();
  });
}

}  // namespace sinter::codegen::cpu
