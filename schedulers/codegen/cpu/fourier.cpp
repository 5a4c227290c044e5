#include "schedulers/codegen/fourier.h"

#include <bit>
#include <utility>

#include "schedulers/codegen/cpu/staging.h"

namespace sinter::codegen::cpu {
namespace {

using schedulers::FourierPass;

/// Decimates in frequency, in place, so results end up out of order, and a table says where.
class FourierWriter {
 public:
  FourierWriter(const KernelContext& context, const schedulers::cpu::Fourier& schedule,
                const Call& call)
      : code_(context.code),
        pass_(schedule.pass),
        access_(context, schedule.pass),
        length_(access_.length),
        lanes_(schedule.lanes),
        vector_(access_.real.with_lanes(lanes_)),
        room_(round_up(length_, schedulers::cpu::Fourier::spare_points) +
              schedulers::cpu::Fourier::spare_points) {
    Value next = call.scratch;
    const auto take_rows = [&](int rows) {
      return code_.memory_at(std::exchange(next, next + room_ * (rows * access_.real.bytes())));
    };
    points_ = take_rows(2 * lanes_);
    twiddles_ = take_rows(2);
    bin_twiddles_ = take_rows(2);
    coarse_turns_ = take_rows(2);
    positions_ = take_rows(1);
    fine_turns_ = code_.allocate(access_.real, 2 * fine_turns * lanes_);
  }

  void write(const Call& call) {
    fill_table(twiddles_, length_, length_);
    if (pass_.reads_bins || pass_.writes_bins)
      fill_table(bin_twiddles_, (length_ >> 1) + 1, 2 * length_);
    fill_positions();
    code_.repeat_long(call.end_task - call.first_task, [&](const Value& task) {
      tile_ = access_.tile_of(call.first_task + task);
      pass_.reads_rows ? read_rows() : read_columns();
      if (pass_.reads_bins) pairs_from_bins();
      const Cell done(code_.index(1));
      access_.for_each_stage([&](int radix) { stage(radix, done); });
      if (pass_.writes_bins) bins_from_pairs();
      if (pass_.turns) fill_turns();
      pass_.writes_rows ? write_rows() : write_columns();
    });
  }

 private:
  /// A result's turn for the next pass is the product of one of so many, and a coarse one.
  static constexpr int fine_turns = 16;

  Complex get(const Memory& vectors, const Value& slot) const {
    const Value start = slot * (2 * lanes_);
    return {code_.load(vectors, vector_, start), code_.load(vectors, vector_, start + lanes_)};
  }
  void put(const Memory& vectors, const Value& slot, const Complex& value) const {
    const Value start = slot * (2 * lanes_);
    code_.store(vectors, start, spread(value.real, lanes_));
    code_.store(vectors, start + lanes_, spread(value.imag, lanes_));
  }
  Complex entry_of(const Memory& table, const Value& index) const {
    return {code_.load(table, access_.real, index), code_.load(table, access_.real, index + room_)};
  }
  Value position_of(const Value& k) const {
    return convert(code_.load(positions_, Halide::Int(32), k), k.type());
  }
  Value counting_from(const Value& first) const {
    const Value start = convert(first, Halide::Int(32));
    return ramp(start, start.constant(1), lanes_);
  }

  void fill_table(const Memory& table, const Value& count, const Value& denominator) const {
    code_.repeat(ceil_divide(count, code_.index(lanes_)), [&](const Value& number) {
      const Complex entries = turn(counting_from(number * lanes_), denominator, access_.real);
      code_.store(table, number * lanes_, entries.real);
      code_.store(table, number * lanes_ + room_, entries.imag);
    });
  }

  void fill_positions() const {
    const auto set = [&](const Value& k, const Value& positions) {
      code_.store(positions_, k, convert(positions, Halide::Int(32)));
    };
    set(code_.index(0), code_.index(0));
    const Cell done(code_.index(1));
    access_.for_each_stage([&](int radix) {
      const Value known = done.get();
      const Value span = length_ / (known * radix);
      code_.repeat(known, [&](const Value& k) {
        const Value first = position_of(k);
        for (int digit = 1; digit < radix; ++digit) set(k + known * digit, first + span * digit);
      });
      done.set(known * radix);
    });
    // For the last bin, and for what a vector takes in beyond the end.
    set(length_, spread(length_, lanes_));
  }

  /// `done` is the product of the radices so far.
  void stage(int radix, const Cell& done) const {
    const Value blocks = done.get();
    const Value span = length_ / (blocks * radix);
    const auto transform = [&](const Value& first, const Value& step) {
      std::vector<Complex> points;
      points.reserve(radix);
      for (int i = 0; i < radix; ++i) points.push_back(get(points_, first + span * i));
      points = butterfly(points);
      for (int i = 0; i < radix; ++i) {
        const bool is_turned = i > 0 && step.is_defined();
        put(points_, first + span * i,
            is_turned ? points[i] * entry_of(twiddles_, step * i) : points[i]);
      }
    };
    code_.repeat(blocks, [&](const Value& block) {
      const Value first = block * span * radix;
      transform(first, {});
      code_.repeat(span - 1, [&](const Value& j) { transform(first + j + 1, (j + 1) * blocks); });
    });
    done.set(blocks * radix);
  }

  void convert_in_place(const Value& k, const Value& low, const Value& high) const {
    const auto [first, second] =
        convert_bins(get(points_, low), get(points_, high), entry_of(bin_twiddles_, k));
    put(points_, low, first);
    put(points_, high, second);
  }

  void pairs_from_bins() const {
    for (const Value& slot : {code_.index(0), length_})
      put(points_, slot,
          {get(points_, slot).real, code_.let(Halide::Internal::make_zero(vector_))});
    code_.repeat((length_ >> 1) + 1, [&](const Value& k) { convert_in_place(k, k, length_ - k); });
  }

  void bins_from_pairs() const {
    put(points_, length_, get(points_, code_.index(0)));
    code_.repeat((length_ >> 1) + 1, [&](const Value& k) {
      convert_in_place(k, position_of(k), position_of(length_ - k));
    });
  }

  void fill_turns() const {
    const Value& rest = access_[FourierPass::rest];
    const Value places = pass_.writes_rows
                             ? min(counting_from(tile_.place), convert(rest - 1, Halide::Int(32)))
                             : convert(tile_.place, Halide::Int(32));
    const auto fill = [&](const Memory& table, const Value& count, int step) {
      code_.repeat(count, [&](const Value& slot) {
        put(table, slot,
            turn(places * convert(slot * step, Halide::Int(32)), length_ * rest, access_.real));
      });
    };
    fill(fine_turns_, min(length_, code_.index(fine_turns)), 1);
    fill(coarse_turns_, ceil_divide(length_, code_.index(fine_turns)), fine_turns);
  }

  Complex result(const Value& k) const {
    Complex value = get(points_, position_of(k));
    if (!pass_.turns) return value;
    return value * (get(coarse_turns_, k >> std::countr_zero<unsigned>(fine_turns)) *
                    get(fine_turns_, k & (fine_turns - 1)));
  }

  /// Goes along rows of `pairs`, a square of reals at a time. Lanes without a row repeat the last.
  void for_each_square(const Value& start, const Value& pairs,
                       const std::function<void(const std::vector<Value>& rows, const Value& offset,
                                                const Value& mask)>& body) const {
    std::vector<Value> rows;
    rows.reserve(lanes_);
    for (int row = 0; row < lanes_; ++row)
      rows.push_back(2 * (start + min(code_.index(row), tile_.count - 1) * pairs));
    for_each_vector(
        {{code_.index(0)}}, 0, 2 * pairs, lanes_,
        [&](const Point& vector, const Value& offset) { body(rows, offset, vector.mask); });
  }

  void read_rows() const {
    for_each_square(
        tile_.source, tile_.source_step,
        [&](const std::vector<Value>& rows, const Value& offset, const Value& mask) {
          std::vector<Value> square;
          square.reserve(lanes_);
          for (const Value& row : rows) {
            const Value part = code_.load(access_.context.buffers[0], vector_, row + offset, mask);
            square.push_back(mask.is_defined() ? select(mask, part, part.constant(0)) : part);
          }
          transpose(square);
          for (int i = 0; i < lanes_; i += 2)
            put(points_, (offset >> 1) + i / 2, access_.entering({square[i], square[i + 1]}));
        });
  }

  void write_rows() const {
    for_each_square(tile_.destination, tile_.destination_step,
                    [&](const std::vector<Value>& rows, const Value& offset, const Value& mask) {
                      std::vector<Value> square;
                      for (int i = 0; i < lanes_ / 2; ++i) {
                        const Complex value = access_.leaving(result((offset >> 1) + i));
                        square.insert(square.end(), {value.real, value.imag});
                      }
                      transpose(square);
                      // Backwards, so that the last row ends up with its own values.
                      for (int row = lanes_ - 1; row >= 0; --row)
                        code_.store(access_.context.buffers[1], rows[row] + offset, square[row],
                                    mask);
                    });
  }

  /// Only a tile that lacks some columns pays for a mask.
  void for_each_point(const std::function<void(const Value& k, const Value& mask)>& body) const {
    code_.when(equal(tile_.count, lanes_),
               [&] { code_.repeat(length_, [&](const Value& k) { body(k, {}); }); });
    code_.when(tile_.count < lanes_, [&] {
      const Value mask = lanes_below(code_.index(0), 2 * tile_.count, 2 * lanes_);
      code_.repeat(length_, [&](const Value& k) { body(k, mask); });
    });
  }

  void read_columns() const {
    for_each_point([&](const Value& k, const Value& mask) {
      put(points_, k, access_.load(tile_.source + k * tile_.source_step, lanes_, mask));
    });
  }

  void write_columns() const {
    for_each_point([&](const Value& k, const Value& mask) {
      access_.store(tile_.destination + k * tile_.destination_step, result(k), mask);
    });
  }

  Code& code_;
  const FourierPass& pass_;
  FourierAccess access_;
  Value length_;
  int lanes_;
  Type vector_;
  Value room_;
  /// Each has a vector of real parts and one of imaginary parts in a slot.
  Memory points_;
  Memory coarse_turns_;
  Memory fine_turns_;
  /// Each has a row of real parts and one of imaginary parts.
  Memory twiddles_;
  Memory bin_twiddles_;
  Memory positions_;
  FourierAccess::Tile tile_;
};

void emit_conversion(const KernelContext& context, const schedulers::cpu::Fourier& schedule,
                     const Call& call) {
  Code& code = context.code;
  const FourierAccess access(context, schedule.pass);
  const Value& together = access[FourierPass::together];
  const Value bins = (access.length >> 1) + 1;
  const Value pieces = ceil_divide(bins, together);
  code.repeat_long(call.end_task - call.first_task, [&](const Value& number) {
    const Value line = (call.first_task + number) / pieces;
    const Value start = (call.first_task + number) % pieces * together;
    const Value first = max(start, code.index(1));
    const Value count = min(start + together, bins) - first;
    const Value vectors = count / schedule.lanes;
    code.when(equal(start, 0), [&] { access.convert_only(line, start, 1); });
    code.repeat(vectors, [&](const Value& i) {
      access.convert_only(line, first + i * schedule.lanes, schedule.lanes);
    });
    code.repeat(count % schedule.lanes, [&](const Value& i) {
      access.convert_only(line, first + vectors * schedule.lanes + i, 1);
    });
  });
}

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Fourier& schedule,
          const Call& call) {
  if (schedule.pass.only_converts) return emit_conversion(context, schedule, call);
  FourierWriter(context, schedule, call).write(call);
}

}  // namespace sinter::codegen::cpu
