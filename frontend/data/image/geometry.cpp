#include "frontend/data/image/geometry.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "frontend/data/host.h"
#include "graph/support/fail.h"

namespace sinter::data::image {
namespace {

/// For each pixel of a scaled line, the shares that `count` consecutive pixels have in it.
struct Taps {
  /// Makes `wanted` pixels, each `step` wide, from the middle of `given`.
  Taps(int given, int wanted, double step, Filter filter) {
    const double reach = std::max(step, 1.0);
    count =
        filter == Filter::nearest ? 1 : std::min(static_cast<int>(std::ceil(2 * reach)) + 1, given);
    weights.resize(std::int64_t{wanted} * count);
    int most = 1;
    for (int i = 0; i < wanted; ++i) {
      const double centre = (given - 1) / 2.0 + (i - (wanted - 1) / 2.0) * step;
      float* const own = &weights[std::int64_t{i} * count];
      if (filter == Filter::nearest) {
        firsts.push_back(
            static_cast<int>((2 * std::int64_t{i} + 1) * given / (2 * std::int64_t{wanted})));
        *own = 1;
        continue;
      }
      const int first =
          firsts.emplace_back(std::max(0, static_cast<int>(std::floor(centre - reach)) + 1));
      int used = 0;
      for (int at = first; at < given && at < centre + reach; ++at)
        own[used++] = static_cast<float>(1 - std::abs(at - centre) / reach);
      const float total = std::accumulate(own, own + used, 0.F);
      for (int tap = 0; tap < used; ++tap) own[tap] /= total;
      most = std::max(most, used);
    }
    stride = std::exchange(count, most);
  }

  int count;
  std::int64_t stride;
  std::vector<int> firsts;
  std::vector<float> weights;
};

/// New planes, and where in them the pixels of a stored picture belong when it is turned upright.
struct Destination {
  Destination(std::int64_t height, std::int64_t width, int depth, int orientation)
      : channels(depth), plane(height * width) {
    const bool is_turned = orientation >= 4;
    if (is_turned) std::swap(height, width);
    planes = allocate({u8, {channels, height, width}});
    corner = static_cast<std::uint8_t*>(planes.storage->address());
    down = width;
    if (orientation % 4 == 1 || orientation % 4 == 2)
      corner += (width - 1) * std::exchange(across, -across);
    if (orientation % 4 >= 2) corner += (height - 1) * std::exchange(down, -down);
    if (is_turned) std::swap(down, across);
  }

  int channels;
  std::int64_t plane;
  ir::StoredTensor planes;
  std::uint8_t* corner;
  std::int64_t down;
  std::int64_t across = 1;
};

/// The sum of `count` rows, `step` apart, each times its weight.
void blend_rows(const std::uint8_t* first, std::int64_t step, const float* weights, int count,
                float* line, std::int64_t length) {
  const __m128i zero = _mm_setzero_si128();
  std::int64_t at = 0;
  for (; at + 8 <= length; at += 8) {
    __m128 low = _mm_setzero_ps();
    __m128 high = low;
    for (int tap = 0; tap < count; ++tap) {
      const __m128 weight = _mm_set1_ps(weights[tap]);
      const __m128i words = _mm_unpacklo_epi8(_mm_loadu_si64(first + tap * step + at), zero);
      low += weight * _mm_cvtepi32_ps(_mm_unpacklo_epi16(words, zero));
      high += weight * _mm_cvtepi32_ps(_mm_unpackhi_epi16(words, zero));
    }
    _mm_storeu_ps(line + at, low);
    _mm_storeu_ps(line + at + 4, high);
  }
  for (; at < length; ++at) {
    line[at] = 0;
    for (int tap = 0; tap < count; ++tap)
      line[at] += weights[tap] * static_cast<float>(first[tap * step + at]);
  }
}

/// A pixel is a vector of four channels, so `line` needs room for the taps and those after its end.
template <int Channels>
void filter_line(const float* line, const Taps& taps, const Destination& to, std::int64_t y) {
  // Stores of bytes could change any of these, as far as the compiler knows.
  const int count = taps.count;
  const std::int64_t stride = taps.stride;
  const std::int64_t plane = to.plane;
  const std::int64_t across = to.across;
  const float* weights = taps.weights.data();
  std::uint8_t* const row = to.corner + y * to.down;
  for (std::int64_t at = 0; const int first : taps.firsts) {
    const float* pixel = line + std::int64_t{first} * Channels;
    __m128 total = _mm_setzero_ps();
    for (int tap = 0; tap < count; ++tap, pixel += Channels)
      total += _mm_set1_ps(weights[tap]) * _mm_loadu_ps(pixel);
    const __m128i whole = _mm_cvtps_epi32(total);
    const __m128i words = _mm_packs_epi32(whole, whole);
    const int bytes = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
#pragma GCC unroll 4
    for (int channel = 0; channel < Channels; ++channel)
      row[at + channel * plane] = static_cast<std::uint8_t>(bytes >> 8 * channel);
    at += across;
    weights += stride;
  }
}

}  // namespace

Tensor scaled_planes(const Picture& picture, int height, int width, Fit fit, Filter filter) {
  const int channels = picture.channels;
  check_extents(height, width, channels);
  if (picture.orientation >= 4) std::swap(height, width);
  const Box& part = picture.part;
  if (part.height == height && part.width == width) return upright_planes(picture);
  double down = 1.0 * part.height / height;
  double across = 1.0 * part.width / width;
  if (fit == Fit::cover) down = across = std::min(down, across);
  const Taps rows(part.height, height, down, filter);
  const Taps columns(part.width, width, across, filter);
  const std::int64_t length = std::int64_t{part.width} * channels;
  std::vector<float> line(length + std::int64_t{columns.count} * channels + 4);
  const Destination to(height, width, channels, picture.orientation);
  constexpr std::array filters{filter_line<1>, filter_line<2>, filter_line<3>, filter_line<4>};
  for (int y = 0; y < height; ++y) {
    const int first = rows.firsts[y];
    blend_rows(picture.row(part.top + first) + std::int64_t{part.left} * channels,
               std::int64_t{picture.width} * channels, &rows.weights[y * rows.stride],
               std::min(rows.count, part.height - first), line.data(), length);
    filters[channels - 1](line.data(), columns, to, y);
  }
  return as_tensor(to.planes);
}

Tensor upright_planes(const Picture& picture) {
  const auto [top, left, height, width] = picture.part;
  const int channels = picture.channels;
  const Destination to(height, width, channels, picture.orientation);
  const std::int64_t across = to.across;
  for (int y = 0; y < height; ++y) {
    for (int channel = 0; channel < channels; ++channel) {
      const std::uint8_t* from = picture.row(top + y) + std::int64_t{left} * channels + channel;
      std::uint8_t* const row = to.corner + channel * to.plane + y * to.down;
#pragma GCC unroll 4
      for (std::int64_t x = 0; x < width; ++x) row[x * across] = from[x * channels];
    }
  }
  return as_tensor(to.planes);
}

void check(const RandomPart& part) {
  for (const auto [low, high] : {part.scale, part.ratio}) {
    if (!(low > 0 && low <= high && std::isfinite(high)))
      fail("a random part needs a scale and a ratio that rise from above 0, got {} to {}", low,
           high);
  }
}

std::optional<Box> random_box(int height, int width, const RandomPart& part, Draws& draws) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = draws.within(part.scale) * height * width;
    const double ratio =
        std::exp(draws.within({std::log(part.ratio.low), std::log(part.ratio.high)}));
    const double rows = std::round(std::sqrt(area / ratio));
    const double columns = std::round(std::sqrt(area * ratio));
    if (rows < 1 || rows > height || columns < 1 || columns > width) continue;
    Box box{.height = static_cast<int>(rows), .width = static_cast<int>(columns)};
    box.top = draws.below(height - box.height + 1);
    box.left = draws.below(width - box.width + 1);
    return box;
  }
  return std::nullopt;
}

Box crop_box(int height, int width, const RandomPart& part, Draws& draws) {
  if (const std::optional<Box> box = random_box(height, width, part, draws)) return *box;
  const auto within = [](double wanted, int most) {
    return static_cast<int>(std::clamp<double>(std::round(wanted), 1, most));
  };
  const int rows = within(width / part.ratio.low, height);
  const int columns = within(height * part.ratio.high, width);
  return {(height - rows) / 2, (width - columns) / 2, rows, columns};
}

}  // namespace sinter::data::image
