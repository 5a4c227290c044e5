#include "schedulers/codegen/gpu/half_product.h"
#include "schedulers/codegen/gpu/tensor_cores.h"

// The tensor cores take 16 columns of the right operand as their left one, straight from registers.
// The order of the depth is free as long as both operands agree, so each thread reads neighbours.

namespace sinter::codegen::gpu {
namespace {

using schedulers::gpu::ThinMatmul;

class ThinProduct {
 public:
  ThinProduct(const KernelContext& context, const ThinMatmul& schedule, const Thread& thread)
      : code_(context.code),
        schedule_(schedule),
        thread_(thread),
        tile_(context, schedule.product, thread, schedule.tile_rows, schedule.tile_columns),
        group_((thread.index >> 2) & 7),
        member_(thread.index & 3),
        warp_(thread.index >> 5),
        warps_(thread.count / schedulers::warp_threads) {}

  void emit() const {
    clear_sums(code_, schedule_.tile_rows * schedule_.tile_columns / schedulers::warp_threads);
    const int span = warps_ * 4 * ThinMatmul::run;
    code_.repeat((tile_.depth() + (span - 1)) / span, [&](const Value& turn) {
      add_run(((turn * warps_ + warp_) * 4 + member_) * ThinMatmul::run);
    });
    for_each_fragment([&](int row, int column, int first_sum) {
      for (int i = 0; i < 4; ++i) {
        store_shared(thread_,
                     place_of(warp_, member_ * 2 + (row + i % 2), group_ + (column + i / 2 * 8)),
                     read_sum(code_, first_sum + i));
      }
    });
    barrier(code_);
    const int results = schedule_.tile_rows * schedule_.tile_columns;
    code_.repeat(code_.index((results + thread_.count - 1) / thread_.count),
                 [&](const Value& turn) { finish(turn * thread_.count + thread_.index); });
  }

 private:
  using Words = std::vector<Value>;

  void for_each_fragment(const auto& visit) const {
    int first_sum = 0;
    for (int column = 0; column < schedule_.tile_columns; column += 16) {
      for (int row = 0; row < schedule_.tile_rows; row += 8, first_sum += 4)
        visit(row, column, first_sum);
    }
  }

  void add_run(const Value& start) const {
    const Value is_inside = start < tile_.depth();
    const Value first = select(is_inside, start, code_.index(0));
    const auto read = [&](int side, int places) {
      std::vector<Words> runs;
      for (int place = 0; place < places; place += 8) {
        Words& words = runs.emplace_back();
        for (int step = 0; step < ThinMatmul::run; step += HalfProductTile::lanes) {
          const Point point = tile_.point_of(side, true, group_ + place, first | step);
          for (const Value& word : tile_.words_at(side, point))
            words.push_back(select(is_inside, word, word.constant(0)));
        }
      }
      return runs;
    };
    const std::vector<Words> columns = read(1, schedule_.tile_columns);
    const std::vector<Words> rows = read(0, schedule_.tile_rows);
    const std::string type = tile_.type_name();
    const std::string form = "m16n8k16.row.col.f32." + type + "." + type;
    for (int word = 0; word < ThinMatmul::run / 2; word += 2) {
      for_each_fragment([&](int row, int column, int first_sum) {
        const Words& upper = columns[column / 8];
        const Words& lower = columns[column / 8 + 1];
        in_order(accumulate(form, first_sum, "{$1,$2,$3,$4}", "{$5,$6}"),
                 {upper[word], lower[word], upper[word + 1], lower[word + 1], rows[row / 8][word],
                  rows[row / 8][word + 1]});
      });
    }
  }

  Value place_of(const Value& warp, const Value& row, const Value& column) const {
    return (warp * schedule_.tile_rows + row) * (schedule_.tile_columns + 1) + column;
  }

  void finish(const Value& number) const {
    const Value row = number / schedule_.tile_columns;
    const Value column = number % schedule_.tile_columns;
    code_.when((row < schedule_.tile_rows) & tile_.has(row, column), [&] {
      Value sum(code_, Expr(0.0F));
      for (int warp = 0; warp < warps_; ++warp)
        sum = sum + load_shared(thread_, sum.type(), place_of(code_.index(warp), row, column));
      Evaluator evaluator(tile_.context(), tile_.result_at(row, column));
      tile_.finish(evaluator, sum);
    });
  }

  Code& code_;
  const ThinMatmul& schedule_;
  const Thread& thread_;
  HalfProductTile tile_;
  /// Which four threads of its warp this one is among, and its place there.
  Value group_;
  Value member_;
  Value warp_;
  int warps_;
};

}  // namespace

void emit(const KernelContext& context, const ThinMatmul& schedule, const Thread& thread) {
  ThinProduct(context, schedule, thread).emit();
}

}  // namespace sinter::codegen::gpu
