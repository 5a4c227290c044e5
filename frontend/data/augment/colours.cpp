#include <array>
#include <numeric>

#include "frontend/data/augment/planes.h"
#include "frontend/data/draws.h"

// Augmentations that change colours.
namespace sinter::data {
namespace {

using Colour = std::array<float, 3>;

Planes coloured_planes(const char* function, const Tensor& image) {
  Planes planes(function, image);
  if (planes.channels != 1 && planes.channels != 3)
    fail("{}: expected 1 or 3 channels, got {}", function, image.shape());
  return planes;
}

float grey_of(const Colour& colour) {
  return 0.299F * colour[0] + 0.587F * colour[1] + 0.114F * colour[2];
}

/// A grey image stays as it is.
void change_colours(const Planes& planes, const auto& change) {
  const std::int64_t area = planes.channels == 3 ? planes.area() : 0;
  for (std::uint8_t *red = planes.pixels, *end = red + area; red != end; ++red) {
    const Colour changed = change(Colour{1.F * red[0], 1.F * red[area], 1.F * red[2 * area]});
    for (int channel = 0; channel < 3; ++channel)
      red[channel * area] = nearest_byte(changed[channel]);
  }
}

/// Multiplies each value's distance from `level`.
void spread_from(const Planes& planes, float level, float factor) {
  std::array<std::uint8_t, 256> table{};
  for (int value = 0; value < 256; ++value)
    table[value] = nearest_byte(level + factor * (value - level));
  std::transform(planes.pixels, planes.row(planes.channels, 0), planes.pixels,
                 [&](std::uint8_t value) { return table[value]; });
}

float mean_grey(const Planes& planes) {
  Colour means{};
  for (int channel = 0; channel < 3; ++channel) {
    const std::uint8_t* first = planes.row(channel % planes.channels, 0);
    const std::int64_t total = std::accumulate(first, first + planes.area(), std::int64_t{0});
    means[channel] = static_cast<float>(total) / static_cast<float>(planes.area());
  }
  return grey_of(means);
}

void saturate(const Planes& planes, float factor) {
  change_colours(planes, [=](Colour colour) {
    const float grey = grey_of(colour);
    for (float& value : colour) value = grey + factor * (value - grey);
    return colour;
  });
}

/// It keeps the greatest and the least of each colour's three values.
void turn_hue(const Planes& planes, float turns) {
  change_colours(planes, [=](Colour colour) {
    const auto [red, green, blue] = colour;
    const float most = std::max({red, green, blue});
    const float chroma = most - std::min({red, green, blue});
    if (chroma == 0) return colour;
    // In sixths of a turn.
    const float hue = most == red     ? (green - blue) / chroma
                      : most == green ? 2 + (blue - red) / chroma
                                      : 4 + (red - green) / chroma;
    for (int channel = 0; channel < 3; ++channel) {
      const float apart = std::abs(hue + 6 * turns - 2 * channel);
      const float nearer = std::min(apart, std::abs(apart - 6));
      colour[channel] = most - chroma * std::clamp(nearer - 1, 0.F, 1.F);
    }
    return colour;
  });
}

}  // namespace

Tensor color_jitter(const Tensor& image, const ColorJitterOptions& options) {
  constexpr const char* function = "color_jitter";
  const Planes planes = coloured_planes(function, image).copy();
  check_range(function, "a brightness", options.brightness, 0);
  check_range(function, "a contrast", options.contrast, 0);
  check_range(function, "a saturation", options.saturation, 0);
  check_range(function, "a hue", options.hue, -0.5, 0.5);
  Draws draws(options.seed);
  const std::array ranges{options.brightness, options.contrast, options.saturation, options.hue};
  std::array order{0, 1, 2, 3};
  for (int i = 0; i < 4; ++i) {
    std::swap(order[i], order[i + draws.below(4 - i)]);
    const auto drawn = static_cast<float>(draws.within(ranges[order[i]]));
    if (order[i] == 0 && drawn != 1) spread_from(planes, 0, drawn);
    if (order[i] == 1 && drawn != 1) spread_from(planes, mean_grey(planes), drawn);
    if (order[i] == 2 && drawn != 1) saturate(planes, drawn);
    if (order[i] == 3 && drawn != 0) turn_hue(planes, drawn);
  }
  return planes.tensor();
}

Tensor random_grayscale(const Tensor& image, double probability, Seed seed) {
  const Planes planes = coloured_planes("random_grayscale", image);
  if (!happens("random_grayscale", probability, Draws(seed).fraction())) return planes.tensor();
  const Planes result = planes.copy();
  saturate(result, 0);
  return result.tensor();
}

}  // namespace sinter::data
