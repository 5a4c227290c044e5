#include "schedulers/codegen/order/sort_tile.h"

namespace sinter::codegen::gpu {
namespace {

using schedulers::warp_threads;
using schedulers::gpu::SortDigits;

constexpr int digit_values = 1 << SortDigits::digit_bits;
static_assert(digit_values == schedulers::gpu_block_threads);

Value as_count(const Value& number) {
  return convert(number, Halide::UInt(32));
}

Value as_index(const Value& number) {
  return convert(number, Halide::Int(64));
}

void warp_barrier(Code& code) {
  namespace hi = Halide::Internal;
  code.emit(hi::Evaluate::make(
      hi::Call::make(Halide::Int(32), name_of_ptx("bar.warp.sync $1;"), {-1}, hi::Call::Extern)));
}

Value sum_before(const Thread& thread, const Value& own) {
  const Joining sum{own.constant(0), [](const Value& a, const Value& b) { return a + b; }};
  return scan_team(thread, own.code().index(thread.count), 0, sum, own).before;
}

class DigitPass {
 public:
  DigitPass(const KernelContext& context, const Thread& thread, int share)
      : sort_(context),
        code_(context.code),
        thread_(thread),
        share_(share),
        tile_(sort_, thread, share),
        tiles_(ceil_divide(sort_.length, sort_.run)),
        row_(thread.block / tiles_),
        number_(thread.block - row_ * tiles_),
        size_(narrow_index(min(sort_.length - number_ * sort_.run, sort_.run))) {}

  void count() const {
    const Value zero = as_count(code_.index(0));
    store_shared(thread_, thread_.index, zero);
    const std::vector<Value> words = read();
    barrier(code_);
    for (int turn = 0; turn < share_; ++turn) {
      code_.when(position_of(turn) < size_, [&] {
        code_.atomic(Code::Atomic::add, thread_.shared, true, digit_of(words[turn]), zero + 1);
      });
    }
    barrier(code_);
    code_.store(sort_.work, counts_of(row_ * digit_values + thread_.index) + number_,
                load_shared(thread_, zero.type(), thread_.index));
  }

  /// Each count becomes the sum of those before it.
  void sum() const {
    const Value start = counts_of(thread_.block);
    const Value each = ceil_divide(tiles_, code_.index(thread_.count));
    const Value first = min(thread_.index * each, tiles_);
    const Cell total(as_count(code_.index(0)));
    const auto add_own = [&](bool replaces) {
      code_.repeat(min(tiles_ - first, each), [&](const Value& step) {
        const Value count = count_at(start + first + step);
        if (replaces) code_.store(sort_.work, start + first + step, total.get());
        total.set(total.get() + count);
      });
    };
    add_own(false);
    total.set(sum_before(thread_, total.get()));
    add_own(true);
    code_.store(sort_.work, start + tiles_, total.get(), equal(thread_.index, thread_.count - 1));
  }

  /// The words are put in order in shared memory first, so that neighbours are written together.
  void move(int offsets) const {
    const std::vector<Value> words = read();
    std::vector<Value> slots;
    for (int turn = 0; turn < share_; ++turn) {
      // What is past the end comes last.
      const Value digit =
          select(position_of(turn) < size_, digit_of(words[turn]), code_.index(digit_values - 1));
      slots.push_back((thread_.index / warp_threads) * digit_values + digit);
    }
    std::vector<Value> ranks = rank_in_warps(slots);
    place_digits(offsets);
    for (int turn = 0; turn < share_; ++turn)
      ranks[turn] = ranks[turn] + shared(seen() + slots[turn]);
    barrier(code_);
    for (int turn = 0; turn < share_; ++turn) tile_.words().set(ranks[turn], words[turn]);
    barrier(code_);
    tile_.write(sort_.pass + 1, [&](const Value& position) -> SortTile::Target {
      const Value offset = shared(offsets + digit_of(tile_.words().get(position)));
      return {row_, as_index(offset + as_count(position)), position < size_};
    });
  }

 private:
  int warps() const { return thread_.count / warp_threads; }
  /// For each warp and value, shared memory has a mask of threads, and from here on, a count.
  int seen() const { return warps() * digit_values; }
  Value shared(const Value& index) const { return load_shared(thread_, Halide::UInt(32), index); }
  Value count_at(const Value& index) const {
    return code_.load(sort_.work, Halide::UInt(32), index);
  }
  Value counts_of(const Value& value_in_row) const {
    return sort_.rows * sort_.stride * (2 * sort_.word_type.bytes() / 4) +
           value_in_row * (tiles_ + 1);
  }

  /// A warp has a stretch of the tile, and goes through it in order.
  Value position_of(int turn) const {
    const Value own = narrow_index(thread_.index);
    const Value lane = own & (warp_threads - 1);
    return (own - lane) * share_ + lane + turn * warp_threads;
  }

  Value digit_of(const Value& word) const {
    const Value key = tile_.keyed(word).key;
    return as_index((key >> convert(sort_.pass * SortDigits::digit_bits, key.type())) &
                    (digit_values - 1));
  }

  std::vector<Value> read() const {
    std::vector<Cell> cells(share_);
    for (Cell& cell : cells) cell = Cell(code_, sort_.word_type);
    for (const bool is_first : {true, false}) {
      code_.when(is_first ? equal(sort_.pass, 0) : sort_.pass > 0, [&] {
        const Value start = is_first ? row_ * sort_.length : sort_.work_row(row_, sort_.pass);
        for (int turn = 0; turn < share_; ++turn) {
          const Value place = number_ * sort_.run + as_index(min(position_of(turn), size_ - 1));
          const Value loaded = is_first ? code_.load(sort_.operand, sort_.bits_type, start + place)
                                        : code_.load(sort_.work, sort_.word_type, start + place);
          cells[turn].set(is_first ? tile_.word_for(loaded, place) : loaded);
        }
      });
    }
    std::vector<Value> words;
    words.reserve(share_);
    for (const Cell& cell : cells) words.push_back(cell.get());
    return words;
  }

  /// How many earlier words of its warp have the same digit. Those of one turn find each other by
  /// the bit that each thread adds to a mask.
  std::vector<Value> rank_in_warps(const std::vector<Value>& slots) const {
    const Value lane = as_count(thread_.index & (warp_threads - 1));
    const Value bit = 1 << lane;
    for (int part = 0; part < 2 * warps(); ++part)
      store_shared(thread_, part * digit_values + thread_.index, lane.constant(0));
    barrier(code_);
    std::vector<Value> ranks;
    for (const Value& slot : slots) {
      code_.atomic(Code::Atomic::add, thread_.shared, true, slot, bit);
      warp_barrier(code_);
      const Value alike = shared(slot);
      ranks.push_back(shared(seen() + slot) + count_ones(alike & (bit - 1)));
      warp_barrier(code_);
      code_.when(equal(alike >> lane, 1), [&] {
        store_shared(thread_, slot, lane.constant(0));
        store_shared(thread_, seen() + slot, ranks.back() + 1);
      });
      warp_barrier(code_);
    }
    barrier(code_);
    return ranks;
  }

  /// Turns the warps' counts into positions in the tile, and notes at `offsets` how far each
  /// value's words lie from their places in the row. Each thread sees to one value.
  void place_digits(int offsets) const {
    std::vector<Value> earlier{as_count(code_.index(0))};
    for (int warp = 0; warp < warps(); ++warp)
      earlier.push_back(earlier.back() + shared(seen() + warp * digit_values + thread_.index));
    const Value counts = counts_of(row_ * digit_values + thread_.index);
    const Value in_earlier_tiles = count_at(counts + number_);
    const Type both = Halide::UInt(64);
    const Value starts = sum_before(
        thread_, convert(count_at(counts + tiles_), both) << 32 | convert(earlier.back(), both));
    for (int warp = 0; warp < warps(); ++warp) {
      store_shared(thread_, seen() + warp * digit_values + thread_.index,
                   as_count(starts) + earlier[warp]);
    }
    store_shared(thread_, offsets + thread_.index,
                 as_count(starts >> 32) + in_earlier_tiles - as_count(starts));
    barrier(code_);
  }

  Sort sort_;
  Code& code_;
  const Thread& thread_;
  int share_;
  SortTile tile_;
  Value tiles_;  ///< Of a row.
  Value row_;
  Value number_;  ///< Of this tile in its row.
  Value size_;
};

}  // namespace

void emit(const KernelContext& context, const SortDigits& schedule, const Thread& thread) {
  const DigitPass pass(context, thread, schedule.share);
  if (schedule.step == SortDigits::count) return pass.count();
  if (schedule.step == SortDigits::sum) return pass.sum();
  pass.move(schedule.block.shared_bytes / 4 - digit_values);
}

}  // namespace sinter::codegen::gpu
