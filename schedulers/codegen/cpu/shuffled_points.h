#pragma once

#include "schedulers/codegen/unrolled_points.h"
#include "schedulers/rules/cpu/schedules.h"

namespace sinter::codegen::cpu {

/// Unrolled points whose lanes need not be neighbours in memory. Where their distance is a small
/// constant, whole vectors are moved, and shuffled in registers.
class ShuffledPoints final : public UnrolledPoints {
 public:
  ShuffledPoints(const KernelContext& context, const schedulers::cpu::Unrolled& schedule,
                 Point vector)
      : UnrolledPoints(context, std::move(vector), schedule.outer_axes), schedule_(schedule) {}

 private:
  /// Lane i is at `base + offset + i * stride`, plus the terms that are left in `others`.
  struct Place {
    Value base;
    int offset = 0;
    int stride = 0;
    /// They vary from lane to lane by more than a constant.
    std::vector<passes::Address::Term> others;
    /// The unrolled axes that move only `offset`.
    passes::AxisSet offset_axes = 0;
  };

  /// The vectors of a buffer from some index on. Elements outside the buffer are 0.
  struct Window {
    Value start;
    std::map<int, Value> vectors = {};
  };

  /// An index that goes up by one from lane to lane, over a constant.
  struct Division {
    Value quotient;  ///< Of the first lane, as is `remainder`.
    Value remainder;
    int divisor = 1;
  };

  Value compute(ValueId id, const Step& step) override;
  void write(const passes::Store& store, const std::vector<Result>& results) override;

  Value stride_of(const passes::Address::Term& term) const;
  Place place_of(const passes::Address& address, const Step& step);
  std::optional<Division> division_of(ValueId id, const Step& step);
  Value divide(ValueId id, const Step& step);
  Value load(ValueId id, const Step& step);
  void fetch(const passes::Instruction& load, Window& window,
             const std::vector<int>& numbers) const;
  Value pick(const passes::Instruction& load, Window& window,
             const std::vector<int>& elements) const;
  Value load_repeated(const passes::Instruction& load, const Place& place, const Step& step);
  Value load_one_by_one(const passes::Instruction& load, const Place& place, const Step& step);
  void write_interleaved(const Memory& memory, const Value& start, const std::vector<Value>& parts);

  const schedulers::cpu::Unrolled& schedule_;
  std::map<std::pair<ValueId, Step>, Window> windows_;
};

}  // namespace sinter::codegen::cpu
