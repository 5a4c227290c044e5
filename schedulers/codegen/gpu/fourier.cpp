#include "schedulers/codegen/fourier.h"

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {
namespace {

using schedulers::FourierPass;

Value small(const Value& index) {
  return convert(index, Halide::Int(32));
}
Value large(const Value& index) {
  return convert(index, Halide::Int(64));
}

/// Divides by multiplying. Both sides are i32 of at most 2^13.
class SmallDivisor {
 public:
  explicit SmallDivisor(const Value& divisor)
      : divisor_(divisor), reciprocal_(wide(ceil_divide(divisor.constant(1 << shift), divisor))) {}

  /// The quotient and the remainder.
  std::pair<Value, Value> divide(const Value& dividend) const {
    const Value quotient = small((wide(dividend) * reciprocal_) >> shift);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  static constexpr int shift = 26;
  static Value wide(const Value& value) { return convert(bits_of(value), Halide::UInt(64)); }

  Value divisor_;
  Value reciprocal_;
};

/// Stockham's algorithm again, within shared memory, where a tile lies as it does in the source:
/// its rows one after the other, or its columns side by side.
class BlockTransforms {
 public:
  BlockTransforms(const KernelContext& context, const schedulers::gpu::Fourier& schedule,
                  const Thread& thread)
      : code_(context.code),
        pass_(schedule.pass),
        access_(context, schedule.pass),
        thread_(thread),
        capacity_(schedule.block.shared_bytes / (2 * access_.real.bytes())),
        tile_(access_.tile_of(thread.block)),
        length_(small(access_.length)),
        count_(small(tile_.count)),
        points_(length_ * count_),
        by_count_(count_) {}

  void write() const {
    pass_.reads_bins ? read_bins() : read_points();
    barrier(code_);
    const Cell done(length_.constant(1));
    access_.for_each_stage([&](int radix) { stage(radix, done); });
    pass_.writes_bins ? write_bins() : write_points();
  }

 private:
  /// This spreads over all banks both neighbours, and points that lie 2, 4 or 8 apart.
  static Value slot_of(const Value& point) { return large(bits_of(point ^ ((point >> 3) & 31))); }
  Complex get(const Value& point) const {
    const Value slot = slot_of(point);
    return {load_shared(thread_, access_.real, slot),
            load_shared(thread_, access_.real, slot + capacity_)};
  }
  void put(const Value& point, const Complex& value) const {
    const Value slot = slot_of(point);
    store_shared(thread_, slot, value.real);
    store_shared(thread_, slot + capacity_, value.imag);
  }

  Value item(int turn) const { return small(thread_.index) + turn * thread_.count; }
  /// Runs `body` for this thread's share of `count` items.
  void share(const Value& count, const std::function<void(const Value&)>& body) const {
    code_.repeat(large((count + (thread_.count - 1)) / thread_.count), [&](const Value& turn) {
      const Value own = item(0) + small(turn) * thread_.count;
      code_.when(own < count, [&] { body(own); });
    });
  }

  /// All loads are started before the first is used.
  void read_points() const {
    std::vector<Complex> values;
    for (int turn = 0; turn < capacity_ / thread_.count; ++turn) {
      const Value point = min(item(turn), points_ - 1);
      if (pass_.reads_rows) {
        values.push_back(access_.load(tile_.source + large(point)));
      } else {
        const auto [k, column] = by_count_.divide(point);
        values.push_back(access_.load(tile_.source + large(k) * tile_.source_step + large(column)));
      }
    }
    for (int turn = 0; const Complex& value : values) put(item(turn++), value);
  }

  void write_points() const {
    const SmallDivisor by_length(length_);
    share(points_, [&](const Value& point) {
      if (pass_.reads_rows) return access_.store(tile_.destination + large(point), get(point));
      const auto [outer, inner] = (pass_.writes_rows ? by_length : by_count_).divide(point);
      const Value& k = pass_.writes_rows ? inner : outer;
      Complex value = get(pass_.writes_rows ? k * count_ + outer : point);
      if (pass_.turns) {
        const Value place = pass_.writes_rows ? small(tile_.place) + outer : small(tile_.place);
        value = value * turn(k * place, access_.length * access_[FourierPass::rest], access_.real);
      }
      access_.store(tile_.destination + large(outer) * tile_.destination_step + large(inner),
                    value);
    });
  }

  /// Runs `body` for each bin in the lower half of each row.
  void share_bins(const std::function<void(const Value& row, const Value& k)>& body) const {
    const Value bins = (length_ >> 1) + 1;
    const SmallDivisor by_bins(bins);
    share(bins * count_, [&](const Value& own) { std::apply(body, by_bins.divide(own)); });
  }

  void read_bins() const {
    share_bins([&](const Value& row, const Value& k) {
      const auto both =
          access_.pairs_from_bins(tile_.source + large(row) * tile_.source_step, large(k));
      put(row * length_ + k, both.first);
      code_.when(k > 0, [&] { put(row * length_ + length_ - k, both.second); });
    });
  }

  void write_bins() const {
    share_bins([&](const Value& row, const Value& k) {
      const Value first = row * length_;
      const auto [low, high] = convert_bins(
          get(first + k), get(first + select(k > 0, length_ - k, k)), access_.bin_twiddle(k));
      const Value start = tile_.destination + large(row) * tile_.destination_step;
      access_.store(start + large(k), low);
      access_.store(start + large(length_ - k), high);
    });
  }

  /// Turns point i by i times `numerator` over `denominator`. Two turns are worked out, and the
  /// others are short products of those.
  void turn_each(std::vector<Complex>& points, const Value& numerator,
                 const Value& denominator) const {
    constexpr std::size_t coarse = 4;
    std::vector<Complex> turns(points.size());
    for (std::size_t i = 1; i < points.size(); ++i) {
      const std::size_t part = i < coarse ? 1 : i % coarse == 0 ? coarse : i % coarse;
      turns[i] = i == part ? turn(numerator * static_cast<int>(i), denominator, access_.real)
                           : turns[i - part] * turns[part];
      points[i] = points[i] * turns[i];
    }
  }

  /// `done` is the product of the radices so far. Points wait in registers until all are read.
  void stage(int radix, const Cell& done) const {
    const Value so_far = done.get();
    const Value width = pass_.reads_rows ? length_.constant(1) : count_;
    const Value butterflies = points_ / radix;
    const Value apart = length_ / radix * width;
    const Value run = so_far * width;
    const SmallDivisor by_apart(apart);
    const SmallDivisor by_run(run);
    std::vector<std::vector<Complex>> held((capacity_ / radix + thread_.count - 1) / thread_.count);
    for (int turn = 0; std::vector<Complex>& points : held) {
      const Value own = min(item(turn++), butterflies - 1);
      const Value first =
          pass_.reads_rows ? own + by_apart.divide(own).first * (length_ - apart) : own;
      for (int i = 0; i < radix; ++i) points.push_back(get(first + apart * i));
    }
    barrier(code_);
    for (int turn = 0; std::vector<Complex>& points : held) {
      const Value own = item(turn++);
      code_.when(own < butterflies, [&] {
        const Value within = by_run.divide(own).second;
        turn_each(points, pass_.reads_rows ? within : by_count_.divide(within).first,
                  so_far * radix);
        const Value first = (own - within) * radix + within;
        for (int i = 0; const Complex& result : butterfly(points)) put(first + run * i++, result);
      });
    }
    barrier(code_);
    done.set(so_far * radix);
  }

  Code& code_;
  const FourierPass& pass_;
  FourierAccess access_;
  const Thread& thread_;
  int capacity_;
  FourierAccess::Tile tile_;
  Value length_;
  Value count_;
  Value points_;
  SmallDivisor by_count_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::Fourier& schedule,
          const Thread& thread) {
  if (!schedule.pass.only_converts) return BlockTransforms(context, schedule, thread).write();
  const FourierAccess access(context, schedule.pass);
  const Value bins = (access.length >> 1) + 1;
  const Value pieces = ceil_divide(bins, bins.constant(thread.count));
  const Value line = thread.block / pieces;
  const Value k = (thread.block - line * pieces) * thread.count + thread.index;
  context.code.when(k < bins, [&] { access.convert_only(line, k, 1); });
}

}  // namespace sinter::codegen::gpu
