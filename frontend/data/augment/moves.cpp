#include <numbers>

#include "frontend/data/augment/planes.h"
#include "frontend/data/image/geometry.h"

// Augmentations that move pixels.
namespace sinter::data {
namespace {

using image::Box;

void check_size(const char* function, int height, int width) {
  if (height < 1 || width < 1)
    fail("{}: expected a height and a width of 1 or more, got {} and {}", function, height, width);
}

/// What lies outside the image is 0.
Tensor cut_out(const Planes& planes, const Box& box) {
  const Planes result(planes.channels, box.height, box.width);
  std::memset(result.pixels, 0, result.channels * result.area());
  const int left = std::max(box.left, 0);
  const int columns = std::min(box.left + box.width, planes.width) - left;
  for (int channel = 0; channel < planes.channels && columns > 0; ++channel) {
    for (int y = std::max(box.top, 0); y < std::min(box.top + box.height, planes.height); ++y)
      std::memcpy(result.row(channel, y - box.top) + (left - box.left),
                  planes.row(channel, y) + left, columns);
  }
  return result.tensor();
}

void check_crop(const char* function, const Planes& planes, int height, int width, int padding) {
  check_size(function, height, width);
  if (padding < 0 || padding > 1 << 16)
    fail("{}: expected a padding from 0 to 65536, got {}", function, padding);
  if (height > planes.height + 2 * padding || width > planes.width + 2 * padding) {
    fail("{}: cannot take a height of {} and a width of {} from an image of {}", function, height,
         width, planes.tensor().shape());
  }
}

Tensor stretched(const char* function, const Planes& planes, const Box& box, int height, int width,
                 Filter filter) {
  check_size(function, height, width);
  const int channels = planes.channels;
  if (channels > 4)
    fail("{}: expected up to 4 channels, got {}", function, planes.tensor().shape());
  const image::Picture part(box.height, box.width, channels);
  for (int channel = 0; channel < channels; ++channel) {
    for (int y = 0; y < box.height; ++y) {
      const std::uint8_t* from = planes.row(channel, box.top + y) + box.left;
      std::uint8_t* to = part.row(y) + channel;
#pragma GCC unroll 4
      for (std::int64_t x = 0, width_of_part = box.width; x < width_of_part; ++x)
        to[x * channels] = from[x];
    }
  }
  return image::scaled_planes(part, height, width, image::Fit::stretch, filter);
}

void copy_reversed(const std::uint8_t* from, int count, std::uint8_t* to) {
  for (std::uint64_t word = 0; count >= 8; count -= 8, to += 8) {
    std::memcpy(&word, from + count - 8, 8);
    word = __builtin_bswap64(word);
    std::memcpy(to, &word, 8);
  }
  std::reverse_copy(from, from + count, to);
}

}  // namespace

Tensor resize(const Tensor& image, int height, int width, Filter filter) {
  const Planes planes("resize", image);
  return stretched("resize", planes, {0, 0, planes.height, planes.width}, height, width, filter);
}

Tensor center_crop(const Tensor& image, int height, int width) {
  const Planes planes("center_crop", image);
  check_crop("center_crop", planes, height, width, 0);
  // A half goes to the even side, as in torchvision.
  const auto half = [](int spare) { return static_cast<int>(std::lrint(spare / 2.0)); };
  return cut_out(planes, {half(planes.height - height), half(planes.width - width), height, width});
}

Tensor random_crop(const Tensor& image, int height, int width, const RandomCropOptions& options) {
  const Planes planes("random_crop", image);
  check_crop("random_crop", planes, height, width, options.padding);
  Draws draws(options.seed);
  const auto start = [&](int spare) {
    return draws.below(spare + 2 * options.padding + 1) - options.padding;
  };
  return cut_out(planes,
                 {start(planes.height - height), start(planes.width - width), height, width});
}

Tensor random_resized_crop(const Tensor& image, int height, int width,
                           const RandomResizedCropOptions& options) {
  const Planes planes("random_resized_crop", image);
  image::check(options.part);
  Draws draws(options.seed);
  return stretched("random_resized_crop", planes,
                   image::crop_box(planes.height, planes.width, options.part, draws), height, width,
                   options.filter);
}

Tensor random_horizontal_flip(const Tensor& image, double probability, Seed seed) {
  const Planes planes("random_horizontal_flip", image);
  if (!happens("random_horizontal_flip", probability, Draws(seed).fraction()))
    return planes.tensor();
  const Planes result(planes.channels, planes.height, planes.width);
  for (int y = 0; y < planes.channels * planes.height; ++y)
    copy_reversed(planes.row(0, y), planes.width, result.row(0, y));
  return result.tensor();
}

Tensor random_vertical_flip(const Tensor& image, double probability, Seed seed) {
  const Planes planes("random_vertical_flip", image);
  if (!happens("random_vertical_flip", probability, Draws(seed).fraction())) return planes.tensor();
  const Planes result(planes.channels, planes.height, planes.width);
  for (int channel = 0; channel < planes.channels; ++channel) {
    for (int y = 0; y < planes.height; ++y)
      std::memcpy(result.row(channel, y), planes.row(channel, planes.height - 1 - y), planes.width);
  }
  return result.tensor();
}

Tensor random_affine(const Tensor& image, const RandomAffineOptions& options) {
  constexpr const char* function = "random_affine";
  const Planes planes(function, image);
  check_range(function, "an angle", options.degrees, -360, 360);
  check_range(function, "a shift", options.shift_x, -1, 1);
  check_range(function, "a shift", options.shift_y, -1, 1);
  check_range(function, "a scale", options.scale, 1e-3, 1e3);
  check_range(function, "a shear", options.shear, -89, 89);
  Draws draws(options.seed);
  constexpr double degree = std::numbers::pi / 180;
  const double angle = draws.within(options.degrees) * degree;
  const double shift_x = std::round(draws.within(options.shift_x) * planes.width);
  const double shift_y = std::round(draws.within(options.shift_y) * planes.height);
  const double scale = draws.within(options.scale);
  const double slant = std::tan(draws.within(options.shear) * degree);
  const double cosine = std::cos(angle) / scale;
  const double sine = std::sin(angle) / scale;
  const double middle_x = (planes.width - 1) / 2.0;
  const double middle_y = (planes.height - 1) / 2.0;

  const Planes result(planes.channels, planes.height, planes.width);
  for (int y = 0; y < planes.height; ++y) {
    for (int x = 0; x < planes.width; ++x) {
      // Each step is undone, from the last to the first.
      const double right = x - middle_x - shift_x;
      const double below = y - middle_y - shift_y;
      const double down = cosine * below - sine * right;
      double from_x = std::clamp<double>(cosine * right + sine * below + slant * down + middle_x,
                                         -2, planes.width);
      double from_y = std::clamp<double>(down + middle_y, -2, planes.height);
      if (options.filter == Filter::nearest) {
        from_x = std::rint(from_x);
        from_y = std::rint(from_y);
      }
      const int left = static_cast<int>(from_x + 2) - 2;
      const int top = static_cast<int>(from_y + 2) - 2;
      const auto share_x = static_cast<float>(from_x - left);
      const auto share_y = static_cast<float>(from_y - top);
      for (int channel = 0; channel < planes.channels; ++channel) {
        const auto at = [&](int row, int column) -> float {
          const bool is_inside =
              row >= 0 && row < planes.height && column >= 0 && column < planes.width;
          return is_inside ? planes.row(channel, row)[column] : options.fill;
        };
        const auto along = [&](int row) {
          return at(row, left) * (1 - share_x) + at(row, left + 1) * share_x;
        };
        result.row(channel, y)[x] =
            nearest_byte(along(top) * (1 - share_y) + along(top + 1) * share_y);
      }
    }
  }
  return result.tensor();
}

Tensor random_erasing(const Tensor& image, const RandomErasingOptions& options) {
  const Planes planes("random_erasing", image);
  image::check(options.part);
  Draws draws(options.seed);
  if (!happens("random_erasing", options.probability, draws.fraction())) return planes.tensor();
  const Box box =
      image::random_box(planes.height, planes.width, options.part, draws).value_or(Box());
  const Planes result = planes.copy();
  for (int channel = 0; channel < planes.channels; ++channel) {
    for (int y = box.top; y < box.top + box.height; ++y)
      std::memset(result.row(channel, y) + box.left, options.fill, box.width);
  }
  return result.tensor();
}

}  // namespace sinter::data
