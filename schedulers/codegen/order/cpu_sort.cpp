#include <numeric>

#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/order/network.h"
#include "schedulers/codegen/order/sorting.h"

// Words are keys here. Each run is filled up to whole networks with the greatest of them.
namespace sinter::codegen::cpu {
namespace {

/// Takes a vector of sorted words, and where it starts in its row or its run.
using WordSink = std::function<void(const Value& position, const Value& words)>;

Value count_zeros(Halide::Internal::Call::IntrinsicOp which, const Value& bits) {
  namespace hi = Halide::Internal;
  return convert(
      bits.code().let(hi::Call::make(bits.type(), which, {bits.expr()}, hi::Call::PureIntrinsic)),
      Halide::Int(64));
}

Value bit_width(const Value& number) {
  return 64 - count_zeros(Halide::Internal::Call::count_leading_zeros, bits_of(number));
}

/// A u64 with a bit for each lane.
Value bits_of_mask(const Value& mask) {
  const int width = std::max(mask.lanes(), 8);
  std::vector<int> lanes(width);
  std::iota(lanes.begin(), lanes.end(), 0);
  for (int& lane : lanes) lane = std::min(lane, mask.lanes());
  const Value none(mask.code(), Halide::Internal::const_false(mask.lanes()));
  const Value whole = width == mask.lanes() ? mask : shuffle({mask, none}, lanes);
  return convert(
      mask.code().let(Halide::Internal::Reinterpret::make(Halide::UInt(width), whole.expr())),
      Halide::UInt(64));
}

Value count_lanes(const Value& mask) {
  return convert(count_ones(bits_of_mask(mask)), Halide::Int(64));
}

/// Runs `body` for the vectors that cover `count`, with a mask for the last if it needs one.
void along(const Value& count, int lanes,
           const std::function<void(const Value& offset, const Value& mask)>& body) {
  Code& code = count.code();
  const Value whole = count & -lanes;
  code.repeat(whole / lanes, [&](const Value& number) { body(number * lanes, {}); });
  code.when(whole < count, [&] { body(whole, lanes_below(whole, count, lanes)); });
}

void write_result(const Sort& sort, const Value& index, const Value& words, const Value& mask) {
  sort.code.store(sort.result, index,
                  sort.gives_positions() ? words & UINT32_MAX : sort.bits_with(words), mask);
}

/// Gives `count` words of a merged pair in `memory`, from `done` on. The least of each run's next
/// words and the other's, taken backwards, are the next of both. They only need sorting, for which
/// the next step does not wait.
void merge_vectors(const Memory& memory, Type vector, int vectors, const RunPair& pair,
                   const Value& done, const Value& taken, const Value& count,
                   const WordSink& sink) {
  Code& code = done.code();
  const int lanes = vector.lanes();
  const int step = lanes * vectors;
  std::vector<int> backwards(lanes);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  const auto narrowed = [&](const Value& number) {
    return convert(min(number, number.constant(step)), Halide::Int(vector.bits()));
  };
  const Cell from_left(taken);
  code.repeat(count / step, [&](const Value& number) {
    const Value position = done + number * step;
    const Value i = from_left.get();
    const Value j = position - i;
    const Value left_ends = narrowed(pair.left_length - i);
    const Value right_begins = step - narrowed(pair.right_length - j);
    std::vector<Value> masks;
    std::vector<Value> least;
    for (int first = 0; first < step; first += lanes) {
      const Value a = code.load(memory, vector, pair.left + i + first);
      const Value b =
          shuffle({code.load(memory, vector, pair.right + j + (step - lanes - first))}, backwards);
      const Value place = ramp(left_ends.constant(first), left_ends.constant(1), lanes);
      const Value is_left = ((place < left_ends) & (a <= b)) | (place < right_begins);
      least.push_back(select(is_left, a, b));
      masks.push_back(is_left);
    }
    Value next = i;
    for (int first = 0; first < step; first += 64) {
      std::vector<int> word(std::min(step, 64));
      std::iota(word.begin(), word.end(), first);
      next = next + count_lanes(shuffle(masks, word));
    }
    from_left.set(next);
    for (int first = 0; const Value& sorted : sort_bitonic_vectors(least)) {
      sink(position + first, sorted);
      first += lanes;
    }
  });
}

/// Runs `body` for each task, with its row and the first position of its run.
void for_each_run(const Sort& sort, const Call& call,
                  const std::function<void(const Value& row, const Value& first)>& body) {
  const Odometer odometer({sort.rows, sort.length}, {sort.code.index(1), sort.run},
                          call.first_task);
  sort.code.repeat_long(call.end_task - call.first_task, [&](const Value&) {
    const std::vector<Value> positions = odometer.positions();
    body(positions[0], positions[1]);
    odometer.advance(positions);
  });
}

/// One task of the first kernel.
class FirstRun {
 public:
  FirstRun(const Sort& sort, int lanes, Memory scratch, Value row, Value first)
      : sort_(sort),
        code_(sort.code),
        lanes_(lanes),
        vector_(sort.word_type.with_lanes(lanes)),
        scratch_(std::move(scratch)),
        row_(std::move(row)),
        first_(std::move(first)),
        size_(min(sort.length - first_, sort.run)) {}

  /// For a row that one network holds.
  void sort_in_registers(int vectors) const {
    std::vector<Value> words;
    words.reserve(vectors);
    for (int vector = 0; vector < vectors; ++vector) {
      const Value offset = code_.index(vector * lanes_);
      words.push_back(read(offset, lanes_below(offset, size_, lanes_)));
    }
    for (int first = 0; const Value& sorted : sort_vectors(words)) {
      const Value offset = code_.index(first);
      write_result(sort_, row_ * sort_.count + offset, sorted,
                   lanes_below(offset, sort_.count, lanes_));
      first += lanes_;
    }
  }

  void sort_in_scratch(int vectors, int merged_vectors) const {
    const int network = vectors * lanes_;
    const Value filled = round_up(size_, network);
    code_.repeat(filled / network,
                 [&](const Value& number) { sort_one_network(number * network, vectors); });
    Value sorted = code_.index(0);
    Value kept = filled;
    if (merged_vectors > 0) {
      kept = min(round_up(sort_.count, merged_vectors * lanes_), filled);
      sorted = merge(network, merged_vectors, filled, kept);
    }
    const auto word_at = [&](const Value& offset) {
      return code_.load(scratch_, vector_, sorted + offset);
    };
    code_.when(equal(sort_.passes, 0), [&] {
      along(sort_.count, lanes_, [&](const Value& offset, const Value& mask) {
        write_result(sort_, row_ * sort_.count + offset, word_at(offset), mask);
      });
    });
    code_.when(sort_.passes > 0, [&] {
      code_.repeat(kept / lanes_, [&](const Value& number) {
        code_.store(sort_.work, row_ * sort_.stride + first_ + number * lanes_,
                    word_at(number * lanes_));
      });
    });
  }

 private:
  Value read(const Value& offset, const Value& mask) const {
    const Value position = first_ + offset;
    Value words = sort_.key_of(code_.load(sort_.operand, sort_.bits_type.with_lanes(lanes_),
                                          row_ * sort_.length + position, mask));
    if (sort_.gives_positions())
      words = sort_.word_of(words, ramp(position, code_.index(1), lanes_));
    return mask.is_defined() ? select(mask, words, ~words.constant(0)) : words;
  }

  void sort_one_network(const Value& start, int vectors) const {
    const Value size = min(size_ - start, code_.index(vectors * lanes_));
    code_.repeat(vectors - size / lanes_, [&](const Value& number) {
      code_.store(scratch_, start + (vectors - 1 - number) * lanes_,
                  spread(Value(code_, sort_.word_type.max()), lanes_));
    });
    along(size, lanes_, [&](const Value& offset, const Value& mask) {
      code_.store(scratch_, start + offset, read(start + offset, mask));
    });
    std::vector<Value> words;
    words.reserve(vectors);
    for (int vector = 0; vector < vectors; ++vector)
      words.push_back(code_.load(scratch_, vector_, start + vector * lanes_));
    for (int vector = 0; const Value& sorted : sort_vectors(words))
      code_.store(scratch_, start + vector++ * lanes_, sorted);
  }

  /// Goes to and fro between two stretches of `filled` words. Gives where the last one starts.
  Value merge(int network, int vectors, const Value& filled, const Value& kept) const {
    const Value levels = bit_width(filled / network - 1);
    const Value zero = code_.index(0);
    code_.repeat(levels, [&](const Value& level) {
      const Value width = network << level;
      const Value source = (level & 1) * filled;
      code_.repeat(ceil_divide(filled, 2 * width), [&](const Value& number) {
        const Value start = number * 2 * width;
        const RunPair pair = pair_around(start, width, source, filled, kept);
        merge_vectors(scratch_, vector_, vectors, pair, zero, zero,
                      min(pair.left_length + pair.right_length, kept),
                      [&](const Value& position, const Value& words) {
                        code_.store(scratch_, filled - source + start + position, words);
                      });
      });
    });
    return (levels & 1) * filled;
  }

  const Sort& sort_;
  Code& code_;
  int lanes_;
  Type vector_;
  Memory scratch_;
  Value row_;
  Value first_;
  Value size_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::SortRuns& schedule,
          const Call& call) {
  const Sort sort(context);
  const Memory scratch = sort.code.memory_at(call.scratch);
  for_each_run(sort, call, [&](const Value& row, const Value& first) {
    const FirstRun run(sort, schedule.lanes, scratch, row, first);
    if (schedule.vectors == 2) return run.sort_in_registers(2);
    const Value is_short = sort.length <= 2 * schedule.lanes;
    if (schedule.may_be_short) sort.code.when(is_short, [&] { run.sort_in_registers(2); });
    sort.code.when(schedule.may_be_short ? ~is_short : Value(),
                   [&] { run.sort_in_scratch(schedule.vectors, schedule.merged_vectors); });
  });
}

void emit(const KernelContext& context, const schedulers::cpu::SortMerge& schedule,
          const Call& call) {
  const Sort sort(context);
  Code& code = sort.code;
  const int lanes = schedule.lanes;
  const Value width = sort.run << sort.pass;
  const Value kept = round_up(sort.count, lanes * schedule.vectors);
  const Value is_last = equal(sort.pass + 1, sort.passes);
  for_each_run(sort, call, [&](const Value& row, const Value& first) {
    RunPair pair = pair_around(first, width, sort.work_row(row, sort.pass), sort.stride, kept);
    pair.key_at = [&](const Value& index) { return code.load(sort.work, sort.word_type, index); };
    const Value done = first & (2 * width - 1);
    const Value count = min(min(pair.left_length + pair.right_length, kept) - done, sort.run);
    const auto sink = [&](const Value& position, const Value& words) {
      code.when(~is_last, [&] {
        code.store(sort.work, sort.work_row(row, sort.pass + 1) + first - done + position, words);
      });
      const Value index = row * sort.count + position;
      const Value is_whole = position + lanes <= sort.count;
      code.when(is_last & is_whole, [&] { write_result(sort, index, words, {}); });
      code.when(is_last & ~is_whole, [&] {
        write_result(sort, index, words, lanes_below(position, sort.count, lanes));
      });
    };
    code.when(count > 0, [&] {
      merge_vectors(sort.work, sort.word_type.with_lanes(lanes), schedule.vectors, pair, done,
                    pair.split(done, bit_width(width)), count, sink);
    });
  });
}

void emit(const KernelContext& context, const schedulers::cpu::SortTies& schedule,
          const Call& call) {
  const Sort sort(context);
  Code& code = sort.code;
  const int lanes = schedule.lanes;
  const Value zero(code, Halide::Internal::make_zero(sort.bits_type));
  const Value nan = ~zero >> 1;
  code.repeat_long(call.end_task - call.first_task, [&](const Value& task) {
    const Value row = call.first_task + task;
    const auto sweep =
        [&](const std::function<void(const Value&, const Value&, const Value&)>& body) {
          along(sort.length, lanes, [&](const Value& offset, const Value& mask) {
            const Value index = row * sort.length + offset;
            const Value bits =
                code.load(sort.operand, sort.bits_type.with_lanes(lanes), index, mask);
            body(index, mask.is_defined() ? select(mask, bits, zero) : bits, mask);
          });
        };
    const Cell has_ties(spread(zero, lanes));
    sweep([&](const Value&, const Value& bits, const Value&) {
      const Value is_odd = equal(bits, ~nan) | ((bits & nan) > infinite_bits(bits));
      has_ties.set(has_ties.get() | select(is_odd, nan, zero));
    });
    code.repeat(select(bits_of_mask(has_ties.get() > zero) > 0, code.index(2), code.index(0)),
                [&](const Value& turn) {
                  const Value key = sort.key_of(select(turn > 0, nan, zero));
                  const Value start = row * sort.count;
                  const Cell place(first_failing(
                      code.index(0), sort.count, bit_width(sort.count), [&](const Value& middle) {
                        const Value index = start + min(middle, sort.count - 1);
                        return sort.key_of(code.load(sort.result, sort.bits_type, index)) < key;
                      }));
                  sweep([&](const Value& index, const Value& bits, const Value& mask) {
                    const Value is_tied = both(equal(sort.key_of(bits), key), mask);
                    const Cell left(bits_of_mask(is_tied));
                    const Value first = place.get();
                    const Value count = min(count_lanes(is_tied), sort.count - first);
                    code.repeat(count, [&](const Value& number) {
                      const Value marks = left.get();
                      const Value lane =
                          count_zeros(Halide::Internal::Call::count_trailing_zeros, marks);
                      code.store(sort.result, start + first + number,
                                 code.load(sort.operand, sort.bits_type, index + lane));
                      left.set(marks & (marks - 1));
                    });
                    place.set(first + count);
                  });
                });
  });
}

}  // namespace sinter::codegen::cpu
