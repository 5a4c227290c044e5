#include "schedulers/codegen/gpu/attention_sweep.h"
#include "schedulers/codegen/gpu/tile_sums.h"

namespace sinter::codegen::gpu {
namespace {

/// Each thread has four neighbouring keys of a few neighbouring rows of each tile of scores, whose
/// weights pass through shared memory.
class AttentionBlock : AttentionSweep {
 public:
  AttentionBlock(const KernelContext& context, const schedulers::gpu::Attention& schedule,
                 const Thread& thread, int tile_rows)
      : AttentionSweep(context, schedule.stages, schedule.packs, thread, tile,
                       schedule.tile_columns),
        schedule_(schedule),
        tile_rows_(tile_rows),
        weights_{Tiling::attention_panels(schedule.panel_depth, schedule.tile_columns),
                 owns_keys_ ? tile : tile_rows} {}

  void emit() const {
    if (owns_keys_) return emit_key_gradients();
    if (stages_.is_gradient()) return emit_query_gradient();
    emit_output();
  }

 private:
  using Tiling = schedulers::GpuTiling;
  static constexpr int tile = Tiling::attention_tile;

  /// One of the thread's rows in a tile of scores.
  struct ScoreRow {
    Point keys;
    Value is_seen;
  };

  TileSums new_sums(int rows, int columns) const {
    return {code_, thread_, Terms(code_, f32, f32), rows, columns, schedule_.panel_depth};
  }

  /// The factor at `positions`, for a product over its features or else over those positions.
  TileSums::Operand operand(const Factor& factor, const Range& positions,
                            bool over_features) const {
    return {over_features, [=, this](const Value& step, const Value& place, int /*turn*/) {
              return read(factor, positions.first + (over_features ? place : step), positions.end,
                          over_features ? step : place_.first_column + place);
            }};
  }

  /// For each of the thread's rows, the products with its keys.
  std::vector<Value> products(const Factor& left, const Range& rows, const Factor& right,
                              const Range& keys) const {
    const TileSums sums = new_sums(tile_rows_, tile);
    sums.add(operand(left, rows, true), operand(right, keys, true), head_.extent(left.features));
    std::vector<Value> vectors;
    for (const std::vector<Cell>& row : sums.cells()) vectors.push_back(row[0].get());
    return vectors;
  }

  int own_rows() const { return tile_rows_ / Tiling::side; }
  Value across() const { return thread_.index & (Tiling::side - 1); }
  Value first_own_row() const {
    return (thread_.index >> std::countr_zero<unsigned>(Tiling::side)) * own_rows();
  }
  Point own_row(const Range& rows, int number) const {
    return head_.at_row(rows.first + first_own_row() + number);
  }

  ScoreRow score_row(const Range& rows, int number, const Range& keys) const {
    const Point row = own_row(rows, number);
    const Value column = across() * lanes;
    const Value is_inside = rows.first + first_own_row() + number < rows.end;
    const auto among = [&](const Range& range) {
      return is_inside & AttentionHead::lanes_in({range.first - keys.first, range.end - keys.first},
                                                 column, lanes);
    };
    return {row.vector(Axis::key, keys.first + column, lanes, among(keys)),
            among(head_.keys_in_band(row, keys))};
  }

  /// Whether any thread has a weight above 0 in the tile, if the greatest score of each of its rows
  /// is at least `peak_of` it.
  Value has_weights(const Range& rows, const Range& keys,
                    const std::function<Value(int number)>& peak_of) const {
    if (!stages_.tests_tiles()) return {};
    Value counts;
    for (int number = 0; number < own_rows(); ++number) {
      const ScoreRow row = score_row(rows, number, keys);
      Evaluator at = head_.evaluator(row.keys);
      const Value any = any_lane(row.is_seen & ~head_.is_negligible(at, peak_of(number)));
      counts = number == 0 ? any : counts | any;
    }
    const Value no(code_, Expr(0.0F));
    const Value flag = code_.index(weights_.start);
    barrier(code_);
    code_.when(equal(thread_.index, 0), [&] { code_.store(thread_.shared, flag, no); });
    barrier(code_);
    code_.when(counts, [&] { code_.store(thread_.shared, flag, no.constant(1)); });
    barrier(code_);
    return code_.load(thread_.shared, no.type(), flag) > 0;
  }

  /// Joins what the threads that share the rows have. It has a lane for each row.
  Value across_the_row(Value own, Value (*join)(const Value&, const Value&)) const {
    if (code_.dialect() == Dialect::ptx) {
      std::vector<Value> rows;
      for (int number = 0; number < own.lanes(); ++number) {
        Value joined = lanes_of(own, number);
        for (int distance = 1; distance < Tiling::side; distance *= 2)
          joined = join(joined, exchange(joined, code_.index(distance)));
        rows.push_back(joined);
      }
      return lane_of_each(rows, 0);
    }
    // Where the operands' panels were.
    const int stride = Tiling::stride(tile_rows_);
    barrier(code_);
    code_.store_aligned(thread_.shared, across() * stride + first_own_row(), own);
    barrier(code_);
    for (int other = 0; other < Tiling::side; ++other) {
      const Value part =
          code_.load_aligned(thread_.shared, own.type(), first_own_row() + other * stride);
      own = other == 0 ? part : join(own, part);
    }
    return own;
  }

  static Value lane_of_each(const std::vector<Value>& vectors, int lane) {
    if (vectors.size() == 1) return lanes_of(vectors[0], lane);
    std::vector<int> chosen;
    chosen.reserve(vectors.size());
    for (int i = 0; i < std::ssize(vectors); ++i) chosen.push_back(i * vectors[0].lanes() + lane);
    return shuffle(vectors, chosen);
  }

  /// Adds to `sums` the product of a tile of `weights` with a factor, over the keys or, in a block
  /// that owns keys, over the rows.
  void add_product(const TileSums& sums, const std::vector<Value>& weights, const Factor& factor,
                   const Range& positions) const {
    barrier(code_);
    for (int i = 0; i < (owns_keys_ ? own_rows() : lanes); ++i) {
      const Value step = (owns_keys_ ? first_own_row() : across() * lanes) + i;
      const Value place = owns_keys_ ? across() * lanes : first_own_row();
      code_.store_aligned(thread_.shared, step * weights_.stride() + place + weights_.start,
                          owns_keys_ ? weights[i] : lane_of_each(weights, i));
    }
    sums.add(weights_, operand(factor, positions, false), positions.end - positions.first);
  }

  /// Makes store `number` of the sums of the rows or keys that the block owns.
  void write(int number, const TileSums& sums, Axis features, const Range& own,
             const std::function<Value(int row, const Value& sum)>& finish = nullptr) const {
    for (int row = 0; number != none && row < std::ssize(sums.cells()); ++row) {
      const Value position = own.first + sums.row(code_.index(row));
      for (int run = 0; const Cell& sum : sums.cells()[row]) {
        store(number, position, own.end, features, place_.first_column + sums.first_column(run++),
              finish ? finish(row, sum.get()) : sum.get());
      }
    }
  }

  /// It keeps the greatest score of each row so far, and scales the sums down whenever that rises.
  void emit_output() const {
    const Range rows = rows_from(place_.first, tile_rows_);
    const TileSums sums = new_sums(tile_rows_, schedule_.tile_columns);
    const Cell peaks(spread(head_.hidden(), own_rows()));
    const Cell totals(spread(head_.hidden().constant(0), own_rows()));
    const Range all{code_.index(0), head_.extent(Axis::key)};
    each_tile(head_.keys_to_visit(rows, all), tile, [&](const Value& first) {
      const Range tile_keys = keys_from(first, tile);
      const auto peak_of = [&](int number) { return lanes_of(peaks.get(), number); };
      code_.when(has_weights(rows, tile_keys, peak_of),
                 [&] { take_keys(rows, tile_keys, sums, peaks, totals); });
    });
    const Value total =
        across_the_row(totals.get(), [](const Value& a, const Value& b) { return a + b; });
    std::vector<AttentionHead::Ending> endings;
    for (int number = 0; number < own_rows(); ++number) {
      const Value stores = equal(across() | place_.first_column, 0) &
                           (rows.first + first_own_row() + number < rows.end);
      endings.push_back(head_.end_row(own_row(rows, number), lanes_of(peaks.get(), number),
                                      lanes_of(total, number), stores));
    }
    write(stages_.output, sums, Axis::width, rows,
          [&](int row, const Value& sum) { return endings[row].of(sum); });
  }

  void take_keys(const Range& rows, const Range& tile_keys, const TileSums& sums, const Cell& peaks,
                 const Cell& totals) const {
    std::vector<Value> scores = products(queries(), rows, keys(), tile_keys);
    std::vector<Evaluator> evaluators;
    for (int number = 0; number < own_rows(); ++number) {
      const ScoreRow row = score_row(rows, number, tile_keys);
      Evaluator& at = evaluators.emplace_back(head_.evaluator(row.keys));
      scores[number] = select(row.is_seen, head_.scores(at, scores[number]), head_.hidden());
    }
    Value peak = peaks.get();
    for (int key = 0; key < lanes; ++key) peak = max(lane_of_each(scores, key), peak);
    peak = across_the_row(peak, max);
    const Value shift = AttentionHead::shift_for(peak);
    const Value fading = head_.weight_of(peaks.get() - shift);
    peaks.set(peak);
    for (int number = 0; number < own_rows(); ++number) {
      scores[number] = head_.weight_of(scores[number] - lanes_of(shift, number));
      for (const Cell& sum : sums.cells()[number]) sum.set(sum.get() * lanes_of(fading, number));
    }
    Value total = totals.get() * fading;
    for (int key = 0; key < lanes; ++key) total = total + lane_of_each(scores, key);
    totals.set(total);
    for (int number = 0; number < own_rows(); ++number)
      scores[number] = head_.dropped(evaluators[number], scores[number]);
    add_product(sums, scores, values(), tile_keys);
  }

  /// Computes a tile's weights again, unless they are all 0, and hands `use` them and the gradient
  /// of its products.
  void with_gradients(const Range& rows, const Range& tile_keys,
                      const std::function<void(const std::vector<Value>& weights,
                                               const std::vector<Value>& slopes)>& use) const {
    const auto peak_of = [&](int number) { return head_.row_at(own_row(rows, number)).shift; };
    code_.when(has_weights(rows, tile_keys, peak_of), [&] {
      std::vector<Value> weights = products(queries(), rows, keys(), tile_keys);
      std::vector<Value> slopes = products(cotangent(), rows, values(), tile_keys);
      for (int number = 0; number < own_rows(); ++number) {
        const ScoreRow row = score_row(rows, number, tile_keys);
        Evaluator at = head_.evaluator(row.keys);
        const AttentionHead::Gradient gradient = head_.gradient(
            at, head_.row_at(own_row(rows, number)), weights[number], slopes[number], row.is_seen);
        weights[number] = gradient.weights;
        slopes[number] = gradient.of_products;
        if (stages_.bias_gradient == none) continue;
        code_.when(equal(place_.first_column, 0),
                   [&] { head_.store(stages_.bias_gradient, row.keys, gradient.of_scores); });
      }
      use(weights, slopes);
    });
  }

  void emit_query_gradient() const {
    const Range rows = rows_from(place_.first, tile_rows_);
    const TileSums sums = new_sums(tile_rows_, schedule_.tile_columns);
    const Range all{code_.index(0), head_.extent(Axis::key)};
    each_tile(head_.keys_to_visit(rows, all), tile, [&](const Value& first) {
      const Range tile_keys = keys_from(first, tile);
      with_gradients(rows, tile_keys, [&](const auto& /*weights*/, const auto& slopes) {
        if (stages_.query_gradient != none) add_product(sums, slopes, keys(), tile_keys);
      });
    });
    write(stages_.query_gradient, sums, Axis::depth, rows);
  }

  void emit_key_gradients() const {
    const Range own = keys_from(place_.first, tile);
    const TileSums of_keys = new_sums(tile, schedule_.tile_columns);
    const TileSums of_values = new_sums(tile, schedule_.tile_columns);
    each_tile(head_.rows_to_visit(own), tile, [&](const Value& first) {
      const Range rows = rows_from(first, tile_rows_);
      with_gradients(rows, own, [&](const auto& weights, const auto& slopes) {
        if (stages_.value_gradient != none) add_product(of_values, weights, cotangent(), rows);
        if (stages_.key_gradient != none) add_product(of_keys, slopes, queries(), rows);
      });
    });
    write(stages_.key_gradient, of_keys, Axis::depth, own);
    write(stages_.value_gradient, of_values, Axis::width, own);
  }

  const schedulers::gpu::Attention& schedule_;
  int tile_rows_;
  TileSums::Panel weights_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::Attention& schedule,
          const Thread& thread) {
  using Axis = AttentionHead::Axis;
  using Tiling = schedulers::GpuTiling;
  const auto emit_for = [&](int rows) { AttentionBlock(context, schedule, thread, rows).emit(); };
  if (!schedule.may_have_few_rows) return emit_for(Tiling::attention_tile);
  if (!schedule.may_have_many_rows) return emit_for(Tiling::side);
  const Value are_few = context.extent(Axis::member) * context.extent(Axis::query) <= Tiling::side;
  context.code.when(are_few, [&] { emit_for(Tiling::side); });
  context.code.when(~are_few, [&] { emit_for(Tiling::attention_tile); });
}

}  // namespace sinter::codegen::gpu
