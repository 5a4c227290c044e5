#include "schedulers/codegen/fourier.h"

#include <numeric>

#include "schedulers/codegen/numbers/elementwise.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen {
namespace {

using schedulers::FourierPass;

Complex backwards(const Complex& value) {
  std::vector<int> lanes(value.real.lanes());
  std::iota(lanes.rbegin(), lanes.rend(), 0);
  return lanes.size() == 1 ? value
                           : Complex{shuffle({value.real}, lanes), shuffle({value.imag}, lanes)};
}

}  // namespace

FourierAccess::FourierAccess(const KernelContext& context, const FourierPass& pass)
    : context(context),
      pass(pass),
      real(memory_type(context.kernel.buffers[0])),
      length(context.scalars[FourierPass::length]),
      sign_(convert(context.scalars[FourierPass::sign], real)) {
  const DType dtype = context.kernel.buffers[0];
  const Value divisor = convert(context.scalars[FourierPass::divisor], real);
  scale_ = (pass.writes_bins ? 0.5 : 1.0) /
           select(equal(context.scalars[FourierPass::takes_root], 0), divisor,
                  elementwise(ir::Op::sqrt, dtype, dtype, {divisor}));
}

FourierAccess::Tile FourierAccess::tile_of(const Value& task) const {
  const Value& together = (*this)[FourierPass::together];
  if (pass.reads_rows) {
    const Value first = task * together;
    const Value read = length + (pass.reads_bins ? 1 : 0);
    const Value written = length + (pass.writes_bins ? 1 : 0);
    return {min((*this)[FourierPass::lines] - first, together), first * read, read, first * written,
            written};
  }
  const Value& rest = (*this)[FourierPass::rest];
  const Value& width = (*this)[FourierPass::width];
  const Value& across = pass.writes_rows ? rest : width;
  const Value tiles = ceil_divide(across, together);
  const Value outer = task / tiles;
  const Value first = (task - outer * tiles) * together;
  const Value count = min(across - first, together);
  if (pass.writes_rows)
    return {count, outer * length * rest + first, rest, (outer * rest + first) * length, length,
            first};
  const Value line = outer / rest;
  const Value place = outer - line * rest;
  return {count,        (line * length * rest + place) * width + first,
          rest * width, outer * length * width + first,
          width,        place};
}

void FourierAccess::for_each_stage(const std::function<void(int)>& stage) const {
  for (int number = FourierPass::first_count; const int radix : pass.radices)
    context.code.repeat(context.scalars[number++], [&](const Value&) { stage(radix); });
}

Complex FourierAccess::load(const Value& position, int lanes, const Value& mask) const {
  Code& code = context.code;
  const Type type = real.with_lanes(2 * lanes);
  Value pairs = mask.is_defined() ? code.load(context.buffers[0], type, 2 * position, mask)
                                  : code.load_aligned(context.buffers[0], type, 2 * position);
  if (mask.is_defined()) pairs = select(mask, pairs, pairs.constant(0));
  return entering({every_second(pairs, 0), every_second(pairs, 1)});
}

Complex FourierAccess::leaving(const Complex& value) const {
  // Adding 0 keeps the sign from showing in a zero.
  return {value.real * scale_, value.imag * (scale_ * sign_) + 0.0};
}

void FourierAccess::store(const Value& position, const Complex& value, const Value& mask) const {
  const Complex scaled = leaving(value);
  const Value pairs = interleaved(scaled.real, scaled.imag);
  if (mask.is_defined()) return context.code.store(context.buffers[1], 2 * position, pairs, mask);
  context.code.store_aligned(context.buffers[1], 2 * position, pairs);
}

Complex FourierAccess::bin_twiddle(const Value& k, int lanes) const {
  const Value first = convert(k, Halide::Int(32));
  return turn(ramp(first, first.constant(1), lanes), 2 * length, real);
}

std::pair<Complex, Complex> FourierAccess::pairs_from_bins(const Value& row, const Value& k,
                                                           int lanes) const {
  Complex low = load(row + k, lanes);
  Complex high = backwards(load(row + length - k - (lanes - 1), lanes));
  for (Value* ignored : {&low.imag, &high.imag})
    *ignored = select(equal(k, 0), ignored->constant(0), *ignored);
  return convert_bins(low, high, bin_twiddle(k, lanes));
}

void FourierAccess::convert_only(const Value& line, const Value& k, int lanes) const {
  const Value mirror = length - k - (lanes - 1);
  const Value pairs = line * length;
  const Value bins = pairs + line;
  const auto [low, high] =
      pass.reads_bins ? pairs_from_bins(bins, k, lanes)
                      : convert_bins(load(pairs + k, lanes),
                                     backwards(load(pairs + select(equal(k, 0), k, mirror), lanes)),
                                     bin_twiddle(k, lanes));
  const Value& row = pass.reads_bins ? pairs : bins;
  store(row + k, low);
  context.code.when(pass.reads_bins ? k > 0 : Value(),
                    [&, high = high] { store(row + mirror, backwards(high)); });
}

}  // namespace sinter::codegen
