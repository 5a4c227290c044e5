#include "schedulers/codegen/cpu/attention_tiles.h"

namespace sinter::codegen::cpu {
namespace {

Value joined_lanes(Value vector, Value (*join)(const Value&, const Value&)) {
  for (int half = vector.lanes() / 2; half > 0; half /= 2)
    vector = join(lanes_of(vector, 0, half), lanes_of(vector, half, half));
  return vector;
}

/// A task owns some rows, and goes through the keys a tile at a time. It keeps the greatest score
/// of each row so far, and scales the row's sums down whenever that rises.
class AttentionTask : AttentionTiles {
 public:
  AttentionTask(const KernelContext& context, const schedulers::cpu::Attention& schedule,
                const Value& scratch, const Value& head_number, const Value& first_row)
      : AttentionTiles(context, schedule, scratch, head_number),
        rows_{first_row, min(first_row + context[schedule.task_rows], head_.rows())},
        queries_(matrix(places_.queries, places_.depth_stride)),
        keys_(by_key(places_.keys_across)),
        values_(matrix(places_.values, places_.width_stride)),
        scores_(by_key(places_.scores)),
        sums_(matrix(places_.sums, places_.width_stride)),
        totals_(matrix(places_.totals, code_.index(lanes_))),
        peaks_(matrix(places_.peaks, code_.index(1))),
        fadings_(matrix(places_.fadings, code_.index(1))) {}

  void emit() const {
    const Value zero = code_.index(0);
    const Range own = widened(up_to(rows_.end - rows_.first));
    pack_rows(stages_.queries, Axis::depth, rows_, queries_);
    clear(sums_, own, width_);
    clear(totals_, own, code_.index(lanes_));
    each(own, lanes_, [&](const Value& row) { store(peaks_, row, zero, head_.hidden()); });
    each_tile(head_.keys_to_visit(rows_, up_to(head_.extent(Axis::key))),
              [&](const Range& tile) { take_tile(tile); });
    each(rows_, 1, [&](const Value& row) { finish(row); });
  }

 private:
  Value scalar(const Matrix& list, const Value& row) const {
    return code_.load(list.memory, Halide::Float(32), row);
  }

  void take_tile(const Range& tile) const {
    const Cell is_packed(code_.index(0));
    each(rows_, schedule_.band_rows, [&](const Value& first) {
      const Range band{first, min(first + schedule_.band_rows, rows_.end)};
      const Range seen = head_.keys_to_visit(band, tile);
      const Range columns{seen.first - tile.first, seen.end - tile.first};
      const auto peak_of = [&](const Value& row, const Point& /*point*/) {
        return scalar(peaks_, row - rows_.first);
      };
      code_.when(has_weights(band, tile, columns, peak_of), [&] {
        code_.when(equal(is_packed.get(), 0), [&] {
          pack_keys(stages_.keys, Axis::depth, tile, keys_, /*as_columns=*/true);
          pack_keys(stages_.values, Axis::width, tile, values_, /*as_columns=*/false);
          is_packed.set(code_.index(1));
        });
        take_band(band, tile, columns);
      });
    });
  }

  void take_band(const Range& band, const Range& tile, const Range& columns) const {
    const Value zero = code_.index(0);
    const Value offset = band.first - rows_.first;
    const Range local = up_to(band.end - band.first);
    const Range vectors = widened(columns);
    multiply(queries_.from(offset), false, keys_, local, vectors, up_to(head_.extent(Axis::depth)),
             into(scores_));

    // The fadings first hold the peaks as they were.
    each(widened(local), lanes_,
         [&](const Value& row) { store(fadings_, row, zero, load(peaks_, offset + row, zero)); });
    each_row(band, tile, vectors, [&](const Value& row, const Point&, const auto& each_vector) {
      const Cell peak(spread(scalar(peaks_, offset + row), lanes_));
      each_vector([&](const Value& column, const Point& keys, const Value& is_seen) {
        Evaluator at = head_.evaluator(keys);
        Value scores = head_.scores(at, load(scores_, row, column));
        if (is_seen.is_defined()) scores = select(is_seen, scores, head_.hidden());
        store(scores_, row, column, scores);
        peak.set(max(scores, peak.get()));
      });
      code_.store(peaks_.memory, offset + row, joined_lanes(peak.get(), max));
    });
    each(widened(local), lanes_, [&](const Value& row) {
      const Value shift = AttentionHead::shift_for(load(peaks_, offset + row, zero));
      store(fadings_, row, zero, head_.weight_of(load(fadings_, row, zero) - shift));
    });
    each(local, 1, [&](const Value& row) {
      const Point point = head_.at_row(band.first + row);
      const Value shift = AttentionHead::shift_for(scalar(peaks_, offset + row));
      const Cell total(spread(shift.constant(0), lanes_));
      each(vectors, lanes_, [&](const Value& column) {
        Evaluator at = head_.evaluator(scores_at(point, tile, column));
        const Value weights = head_.weight_of(load(scores_, row, column) - shift);
        total.set(total.get() + weights);
        store(scores_, row, column, head_.dropped(at, weights));
      });
      store(totals_, offset + row, zero,
            load(totals_, offset + row, zero) * scalar(fadings_, row) + total.get());
    });

    const Matrix sums = sums_.from(offset);
    multiply(scores_, false, values_, local, up_to(width_), columns,
             [&](const Value& row, const Value& column, const Value& more) {
               store(sums, row, column, load(sums, row, column) * scalar(fadings_, row) + more);
             });
  }

  void finish(const Value& row) const {
    const Value own = row - rows_.first;
    const Point point = head_.at_row(row);
    const Value total = joined_lanes(load(totals_, own, code_.index(0)),
                                     [](const Value& a, const Value& b) { return a + b; });
    const AttentionHead::Ending ending = head_.end_row(point, scalar(peaks_, own), total);
    if (stages_.output == none) return;
    for_each_vector(point, Axis::width, head_.extent(Axis::width), lanes_,
                    [&](const Point& vector, const Value& column) {
                      head_.store(stages_.output, vector, ending.of(load(sums_, own, column)));
                    });
  }

  Range rows_;
  Matrix queries_;
  Matrix keys_;
  Matrix values_;
  Matrix scores_;
  Matrix sums_;
  Matrix totals_;  ///< A vector for each row.
  Matrix peaks_;
  Matrix fadings_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Attention& schedule,
          const Call& call) {
  if (schedule.stages.is_gradient()) return emit_attention_gradient(context, schedule, call);
  using Axis = AttentionHead::Axis;
  Code& code = context.code;
  const Value& span = context[schedule.task_rows];
  const Value pieces = max(ceil_divide(context.extent(Axis::member) * context.extent(Axis::query),
                                       max(span, code.index(1))),
                           code.index(1));
  code.repeat_long(call.end_task - call.first_task, [&](const Value& number) {
    const Value task = call.first_task + number;
    // Under a causal mask the last rows take longest, so they start first.
    const Value piece = pieces - 1 - task % pieces;
    AttentionTask(context, schedule, call.scratch, task / pieces, piece * span).emit();
  });
}

}  // namespace sinter::codegen::cpu
