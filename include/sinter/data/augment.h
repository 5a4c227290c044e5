#pragma once

#include <sinter/data/images.h>

#include <cstdint>
#include <optional>

/// Augmentations of one image, u8 [channels, height, width], for `Dataset::map`. They are plain
/// code on the host, with torchvision's formulas, and give an image on the CPU.
namespace sinter::data {

/// Without one, a call draws from the generator: under a Loader the sample's, and otherwise the one
/// that `sn::seed` restarts. Give an image and its mask the same, and they are changed alike.
using Seed = std::optional<std::uint64_t>;
/// A seed from that generator.
SINTER_API std::uint64_t draw_seed();

/// `nearest` keeps the values of a mask.
enum class Filter : std::uint8_t { linear, nearest };

SINTER_API Tensor resize(const Tensor& image, int height, int width,
                         Filter filter = Filter::linear);
/// To ask these two for more than the image has is an error.
SINTER_API Tensor center_crop(const Tensor& image, int height, int width);

struct RandomCropOptions {
  /// Zeros that are first added on each side.
  int padding = 0;
  Seed seed = std::nullopt;
};
SINTER_API Tensor random_crop(const Tensor& image, int height, int width,
                              const RandomCropOptions& options = {});

struct RandomResizedCropOptions {
  RandomPart part = {};
  Filter filter = Filter::linear;
  Seed seed = std::nullopt;
};
SINTER_API Tensor random_resized_crop(const Tensor& image, int height, int width,
                                      const RandomResizedCropOptions& options = {});

SINTER_API Tensor random_horizontal_flip(const Tensor& image, double probability = 0.5,
                                         Seed seed = std::nullopt);
SINTER_API Tensor random_vertical_flip(const Tensor& image, double probability = 0.5,
                                       Seed seed = std::nullopt);

struct RandomAffineOptions {
  /// Clockwise, about the centre.
  Range degrees = {};
  /// To the right and down, as shares of the width and the height.
  Range shift_x = {};
  Range shift_y = {};
  Range scale = {1, 1};
  /// In degrees, along the rows.
  Range shear = {};
  Filter filter = Filter::linear;
  /// For what the image leaves uncovered.
  std::uint8_t fill = 0;
  Seed seed = std::nullopt;
};
/// Turns, shifts, scales and shears.
SINTER_API Tensor random_affine(const Tensor& image, const RandomAffineOptions& options);

struct ColorJitterOptions {
  /// Factors; 1 changes nothing.
  Range brightness = {1, 1};
  Range contrast = {1, 1};
  Range saturation = {1, 1};
  /// In turns of the colour wheel, from -0.5 to 0.5.
  Range hue = {};
  Seed seed = std::nullopt;
};
/// Makes the four changes in a random order. These two take 1 or 3 channels, and keep their number.
SINTER_API Tensor color_jitter(const Tensor& image, const ColorJitterOptions& options);
SINTER_API Tensor random_grayscale(const Tensor& image, double probability = 0.1,
                                   Seed seed = std::nullopt);

struct RandomErasingOptions {
  double probability = 0.5;
  RandomPart part = {.scale = {0.02, 0.33}, .ratio = {0.3, 3.3}};
  std::uint8_t fill = 0;
  Seed seed = std::nullopt;
};
/// Fills a random part.
SINTER_API Tensor random_erasing(const Tensor& image, const RandomErasingOptions& options = {});

}  // namespace sinter::data
