#include <sinter/fft.h>
#include <sinter/ops.h>

#include <cmath>
#include <numbers>

#include "frontend/ops/support/primitives.h"

namespace sinter::fft {
namespace {

// Slaney's scale has 15 mels below 1,000 Hz, and then 27 for each factor of 6.4.
constexpr double knee_hertz = 1000;
constexpr double knee_mels = 15;

double log_of_a_mel() {
  return std::log(6.4) / 27;
}

double mels_of(double hertz, MelScale scale) {
  if (scale == MelScale::htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < knee_hertz ? hertz * knee_mels / knee_hertz
                            : knee_mels + std::log(hertz / knee_hertz) / log_of_a_mel();
}

Tensor hertz_of(const Tensor& mels, MelScale scale) {
  if (scale == MelScale::htk) return 700 * expm1(mels * (std::numbers::ln10 / 2595));
  return where(mels < knee_mels, mels * (knee_hertz / knee_mels),
               knee_hertz * exp((mels - knee_mels) * log_of_a_mel()));
}

}  // namespace

Tensor melscale_fbanks(std::int64_t bins, double lowest, double highest, std::int64_t filters,
                       double sample_rate, const MelOptions& options, SourceLocation location) {
  using namespace frontend;
  const OpCall call("melscale_fbanks", location);
  constexpr std::int64_t most = 1 << 24;
  if (bins < 2 || filters < 1 || bins > most || filters > most)
    refuse("expected 2 to 2^24 bins and 1 to 2^24 filters, got {} and {}", bins, filters);
  if (!(lowest >= 0 && lowest < highest && sample_rate > 0 &&
        std::isfinite(highest + sample_rate))) {
    refuse("expected 0 <= lowest < highest and a positive sample rate, got {}, {} and {}", lowest,
           highest, sample_rate);
  }
  if (!is_floating(options.dtype)) refuse("expected a floating dtype, got {}", options.dtype);

  const double first = mels_of(lowest, options.scale);
  const double step = (mels_of(highest, options.scale) - first) / static_cast<double>(filters + 1);
  const DType wide = ir::compute_dtype(options.dtype);
  const Tensor corners = astype(
      hertz_of(first + step * arange(filters + 2, {f64, options.device}), options.scale), wide);
  const Tensor left = narrow(corners, 0, 0, filters);
  const Tensor peak = narrow(corners, 0, 1, filters);
  const Tensor right = narrow(corners, 0, 2, filters);
  const Tensor hertz =
      expand_dims(arange(bins, wide), 1) * (sample_rate / 2 / static_cast<double>(bins - 1));
  const Tensor weights =
      maximum(minimum((hertz - left) / (peak - left), (right - hertz) / (right - peak)), 0);
  return astype(options.norm == MelNorm::slaney ? weights * 2 / (right - left) : weights,
                options.dtype);
}

}  // namespace sinter::fft
