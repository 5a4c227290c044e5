#include <map>

#include "schedulers/codegen/gpu/early_start.h"
#include "schedulers/codegen/gpu/team.h"
#include "schedulers/codegen/gpu/weight_runs.h"
#include "schedulers/rules/gpu/vector_products.h"

namespace sinter::codegen::gpu {
namespace {

using schedulers::gpu::VectorProduct;
using schedulers::gpu::VectorProductLayout;
using schedulers::gpu::VectorProducts;

/// Parts of the sums wait in shared memory until the block has taken all its turns. A thread then
/// finishes each row.
class ProductBlock {
 public:
  ProductBlock(const KernelContext& context, const VectorProduct& schedule, const Thread& thread)
      : context_(context),
        code_(context.code),
        kernel_(context.kernel),
        schedule_(schedule),
        thread_(thread),
        found_(VectorProducts::of(kernel_).value()),
        varying_(passes::varying_axes(kernel_)),
        has_exchanges_(code_.dialect() == Dialect::ptx),
        layout_(schedule, kernel_, found_.products.size(), has_exchanges_),
        row_axis_(kernel_.outer_axes - 1),
        rows_(context.extent(row_axis_)),
        team_{thread, code_.index(schedule.team), thread.index & (schedule.team - 1)},
        team_number_(thread.index / schedule.team) {
    const Value span = context[schedule.turns] * layout_.tile;
    std::vector<Value> counts(context.scalars.begin(), context.scalars.begin() + row_axis_);
    counts.push_back(ceil_divide(rows_, span));
    origin_ = outer_point(context, thread.block, counts);
    first_row_ = origin_.axes[row_axis_] * span;
    turns_ = min(context[schedule.turns], (rows_ - first_row_ + (layout_.tile - 1)) / layout_.tile);
    runs_ = runs_of(team_, schedule.team, schedule.lanes, schedule.piece_axis);
  }

  /// The cache sees every write, so it does not matter if an earlier kernel still changes them.
  void ask_for_weights() const {
    code_.when(context_[schedule_.releasing_turn] < 0, [&] { release_next_kernel(code_); });
    const auto ask = [&](const Value& row, bool is_of_rows) {
      for (const Run& run : runs_) {
        Evaluator at(context_, Point{run.pieces[0].with(row_axis_, row).axes});
        for (ValueId id = 0; id < std::ssize(varying_); ++id) {
          const bool follows_rows = (varying_[id] & passes::axis_bit(row_axis_)) != 0;
          if (kernel_[id].is_plain_load() && follows_rows == is_of_rows &&
              (varying_[id] & passes::inner_axes_of(kernel_)) != 0)
            at.prefetch_source(id);
        }
      }
    };
    ask(first_row_, false);
    code_.repeat(min(context_[schedule_.early_turns], turns_), [&](const Value& turn) {
      for (int row = 0; row < schedule_.rows_together; ++row) ask(row_at(turn, row), true);
    });
  }

  void emit() {
    const Inputs inputs = schedule_.stages_input ? staged_inputs() : inputs_at(team_, runs_);
    code_.repeat(turns_, [&](const Value& turn) {
      if (starts_early(schedule_.block)) {
        code_.when(equal(turn, context_[schedule_.releasing_turn]),
                   [&] { release_next_kernel(code_); });
      }
      store_partials(turn, sums_of(turn, inputs));
    });
    finish_rows();
  }

 private:
  /// What a thread takes in one step. One that is past the end has the points of the first.
  struct Run {
    std::vector<Point> pieces;
    Value is_inside;
  };
  /// For each input, its vector at each piece of each run.
  using Inputs = std::map<ValueId, std::vector<Value>>;

  std::vector<Run> runs_of(const Team& team, int threads, int lanes, int piece_axis) const {
    const int last_axis = kernel_.axes() - 1;
    const int pieces = piece_axis == none ? 1 : layout_.pieces;
    const int count = layout_.depth / (lanes * pieces);
    std::vector<Run> runs;
    for (int first = 0; first < count; first += threads) {
      Run& run = runs.emplace_back();
      Value rest = team.place + first;
      if (first + threads > count) {
        run.is_inside = rest < count;
        rest = select(run.is_inside, rest, code_.index(0));
      }
      rest = rest * lanes;
      Point point = origin_;
      for (int axis = last_axis; axis >= kernel_.outer_axes; --axis) {
        if (axis == piece_axis) continue;
        point.axes[axis] = axis == kernel_.outer_axes ? rest : rest % extent_of(axis);
        rest = rest / extent_of(axis);
      }
      point = point.vector(last_axis, point.axes[last_axis], lanes);
      for (int piece = 0; piece < pieces; ++piece)
        run.pieces.push_back(pieces == 1 ? point : point.with(piece_axis, code_.index(piece)));
    }
    return runs;
  }

  int extent_of(int axis) const { return schedule_.inner_extents[axis - kernel_.outer_axes]; }

  Value row_at(const Value& turn, int number) const {
    const Value row =
        first_row_ + turn * layout_.tile + team_number_ * schedule_.rows_together + number;
    return schedule_.has_tail ? min(row, rows_ - 1) : row;
  }

  Inputs inputs_at(const Team& team, const std::vector<Run>& runs) {
    std::vector<bool> is_shared;
    is_shared.reserve(varying_.size());
    for (const passes::AxisSet axes : varying_)
      is_shared.push_back(axes != 0 && (axes & passes::axis_bit(row_axis_)) == 0);
    std::vector<std::pair<Evaluator, Value>> pieces;
    for (const Run& run : runs) {
      for (const Point& point : run.pieces)
        pieces.emplace_back(Evaluator(context_, point), run.is_inside).first.start_loads(is_shared);
    }
    for (const ValueId statistic : found_.statistics) {
      const Accumulator accumulator(code_, kernel_, statistic, 1);
      accumulator.reset();
      for (auto& [at, is_inside] : pieces)
        accumulator.add({at.vector(kernel_[statistic].operands[0])}, is_inside);
      accumulator.flush();
      const Value result =
          accumulator.result(join_threads(team, accumulator, static_cast<int>(statistics_.size())));
      statistics_.emplace(statistic, result);
      for (auto& piece : pieces) piece.first.bind(statistic, result);
    }
    Inputs inputs;
    for (const VectorProducts::Product& product : found_.products) {
      if (inputs.contains(product.input)) continue;
      for (auto& piece : pieces) inputs[product.input].push_back(piece.first.vector(product.input));
    }
    return inputs;
  }

  Inputs staged_inputs() {
    constexpr int lanes = schedulers::GpuTiling::lanes;
    const auto place_of = [&](const Point& point, int lane) {
      Value flat = code_.index(0);
      for (int axis = kernel_.outer_axes; axis < kernel_.axes(); ++axis)
        flat = flat * extent_of(axis) + point.axes[axis];
      return VectorProductLayout::spaced(flat + lane) + layout_.staged;
    };
    const Team block{thread_, code_.index(thread_.count), thread_.index};
    const std::vector<Run> runs = runs_of(block, thread_.count, lanes, none);
    Inputs inputs = inputs_at(block, runs);
    std::vector<Value>& vectors = inputs.begin()->second;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      code_.when(runs[i].is_inside, [&] {
        code_.store_aligned(thread_.shared, place_of(runs[i].pieces[0], 0), vectors[i]);
      });
    }
    barrier(code_);
    vectors.clear();
    for (const Run& run : runs_) {
      for (const Point& point : run.pieces) {
        std::vector<Expr> parts;
        for (int lane = 0; lane < point.lanes; lane += lanes) {
          parts.push_back(
              code_.load_aligned(thread_.shared, Halide::Float(32, lanes), place_of(point, lane))
                  .expr());
        }
        vectors.push_back(code_.let(Halide::Internal::Shuffle::make_concat(parts)));
      }
    }
    return inputs;
  }

  /// This thread's share of each product of each of its rows.
  std::vector<Value> sums_of(const Value& turn, const Inputs& inputs) const {
    std::vector<WeightRun> weights;
    for (int number = 0; number < schedule_.rows_together; ++number) {
      const Value row = row_at(turn, number);
      for (const Run& run : runs_) {
        for (const Point& point : run.pieces)
          weights.emplace_back(context_, varying_, point.with(row_axis_, row));
      }
    }
    const Value zero(code_, Expr(0.0F));
    const std::size_t in_a_row = runs_.size() * layout_.pieces;
    std::vector<Value> sums(layout_.sums);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      for (const auto& [statistic, result] : statistics_) weights[i].at.bind(statistic, result);
      const Value& is_inside = runs_[i % in_a_row / layout_.pieces].is_inside;
      for (std::size_t slot = i / in_a_row * found_.products.size();
           const VectorProducts::Product& product : found_.products) {
        Value part = weights[i].times(product.weights, inputs.at(product.input)[i % in_a_row]);
        if (is_inside.is_defined()) part = select(is_inside, part, zero);
        Value& sum = sums[slot++];
        sum = sum.is_defined() ? sum + part : part;
      }
    }
    for (WeightRun& run : weights) run.at.report_bad_indices();
    std::ranges::replace_if(sums, [](const Value& sum) { return !sum.is_defined(); }, zero);
    return sums;
  }

  Value place_of_partial(const Value& team_and_turn, const Value& slot, const Value& part) const {
    return (team_and_turn * layout_.sums + slot) * (layout_.partials + 1) + part + layout_.of_turns;
  }

  /// Neighbouring threads add up their sums, so that each is left with a part of one.
  void store_partials(const Value& turn, std::vector<Value> sums) const {
    const int count = layout_.sums;
    const int joined = has_exchanges_ ? schedulers::warp_threads : count;
    const Value slot = thread_.index & (count - 1);
    if (has_exchanges_) {
      for (int distance = 1; distance < joined; distance *= 2) {
        const Value keeps_even = equal(thread_.index & distance, 0);
        std::vector<Value> kept;
        for (std::size_t i = 0; i < sums.size(); i += 2) {
          const Value& other = sums[std::min(i + 1, sums.size() - 1)];
          const Value given = select(keeps_even, other, sums[i]);
          kept.push_back(select(keeps_even, sums[i], other) +
                         exchange(given, code_.index(distance)));
        }
        sums = std::move(kept);
      }
    } else {
      const int stride = thread_.count + 1;
      barrier(code_);
      for (int i = 0; i < count; ++i)
        store_shared(thread_, thread_.index + (layout_.transposed + i * stride), sums[i]);
      barrier(code_);
      sums = {sum_in_shared(slot * stride + (thread_.index - slot) + layout_.transposed, count)};
    }
    code_.when(joined > count ? (thread_.index & (joined - 1)) < count : Value(), [&] {
      const Value team_and_turn = turn * layout_.teams + team_number_;
      store_shared(thread_, place_of_partial(team_and_turn, slot, team_.place / joined), sums[0]);
    });
  }

  Value sum_in_shared(const Value& first, int count) const {
    if (count == 1) return load_shared(thread_, Halide::Float(32), first);
    const Value lower = sum_in_shared(first, count / 2);
    return lower + sum_in_shared(first + count / 2, count / 2);
  }

  void finish_rows() const {
    const Value row = first_row_ + thread_.index;
    barrier(code_);
    code_.when((thread_.index < turns_ * layout_.tile) & (row < rows_), [&] {
      Evaluator at(context_, origin_.with(row_axis_, row));
      for (const auto& [statistic, result] : statistics_) at.bind(statistic, result);
      Value slot = thread_.index % schedule_.rows_together * std::ssize(found_.products);
      for (const VectorProducts::Product& product : found_.products) {
        const Value first =
            place_of_partial(thread_.index / schedule_.rows_together, slot, code_.index(0));
        // A sum starts from +0.
        at.bind(product.sum, sum_in_shared(first, layout_.partials) + 0.0);
        slot = slot + 1;
      }
      at.store(passes::Store::Level::outer);
    });
  }

  const KernelContext& context_;
  Code& code_;
  const passes::Kernel& kernel_;
  const VectorProduct& schedule_;
  const Thread& thread_;
  VectorProducts found_;
  std::vector<passes::AxisSet> varying_;
  bool has_exchanges_;
  VectorProductLayout layout_;
  int row_axis_;
  Value rows_;
  Team team_;
  Value team_number_;
  Point origin_;
  Value first_row_;
  Value turns_;
  std::vector<Run> runs_;
  std::map<ValueId, Value> statistics_;
};

}  // namespace

void ask_for_weights(const KernelContext& context, const VectorProduct& schedule,
                     const Thread& thread) {
  ProductBlock(context, schedule, thread).ask_for_weights();
}

void emit(const KernelContext& context, const VectorProduct& schedule, const Thread& thread) {
  ProductBlock(context, schedule, thread).emit();
}

}  // namespace sinter::codegen::gpu
