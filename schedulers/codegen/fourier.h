#pragma once

#include "schedulers/codegen/evaluator.h"
#include "schedulers/codegen/numbers/complex.h"
#include "schedulers/rules/fourier_pass.h"

namespace sinter::codegen {

/// What all devices share of a `FourierPass`: where its points lie, and how they come and go.
/// Positions count pairs.
class FourierAccess {
 public:
  FourierAccess(const KernelContext& context, const schedulers::FourierPass& pass);

  /// The transforms of a task. A step leads to the next row, or down a column.
  struct Tile {
    Value count;
    Value source;
    Value source_step;
    Value destination;
    Value destination_step;
    /// The position of the first along `rest`.
    Value place;
  };
  Tile tile_of(const Value& task) const;

  const Value& operator[](schedulers::FourierPass::Scalar scalar) const {
    return context.scalars[scalar];
  }
  /// Calls `stage` with the radix of each stage in turn.
  void for_each_stage(const std::function<void(int radix)>& stage) const;

  /// As many neighbours as `lanes` or `value` has, as far as `mask` goes, which has two lanes for
  /// each.
  Complex load(const Value& position, int lanes = 1, const Value& mask = {}) const;
  void store(const Value& position, const Complex& value, const Value& mask = {}) const;
  /// What those two do to the values.
  Complex entering(const Complex& value) const { return {value.real, value.imag * sign_}; }
  Complex leaving(const Complex& value) const;

  /// The conjugates of the source's bins from `k` on, and their mirror images, converted.
  std::pair<Complex, Complex> pairs_from_bins(const Value& row, const Value& k,
                                              int lanes = 1) const;
  /// The twiddle of `convert_bins`, from `k` on.
  Complex bin_twiddle(const Value& k, int lanes = 1) const;
  /// All that a pass which only converts does for the bins from `k` on. A vector of them starts
  /// above 0, and ends in the lower half.
  void convert_only(const Value& line, const Value& k, int lanes) const;

  const KernelContext& context;
  const schedulers::FourierPass& pass;
  const Type real;
  const Value length;

 private:
  Value sign_;
  Value scale_;
};

}  // namespace sinter::codegen
