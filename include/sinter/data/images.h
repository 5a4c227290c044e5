#pragma once

#include <sinter/data/sources.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sinter::data {

/// Bounds between which a number is drawn.
struct Range {
  double low = 0;
  double high = 0;
};

/// A part of an image, drawn as torchvision's RandomResizedCrop draws it.
struct RandomPart {
  /// Its share of the area.
  Range scale = {0.08, 1};
  /// Its width over its height.
  Range ratio = {3.0 / 4, 4.0 / 3};
};

struct ImageOptions {
  /// 1 is grey, 2 grey and alpha, 3 RGB, and 4 RGBA.
  int channels = 3;
  /// If both are given, the image is scaled until it covers them, and its middle is kept.
  int height = 0;
  int width = 0;
  /// Scales a random part to them instead. Of a JPEG, only that part is decoded.
  std::optional<RandomPart> random_part = std::nullopt;
};

/// A JPEG, PNG, WebP, GIF, BMP, TGA or PNM file as u8 [channels, height, width], turned as its Exif
/// orientation says, on `device` or on the default one.
SINTER_API Tensor load_image(const std::filesystem::path& path, const ImageOptions& options = {},
                             std::optional<Device> device = std::nullopt);

using ImageFolder = Folder;
/// Samples of {image, class as i64}. Leaves out text, and throws for any other file that cannot be
/// a sample.
SINTER_API ImageFolder from_image_folder(const std::filesystem::path& folder,
                                         const ImageOptions& options = {},
                                         const std::vector<std::string>& ignored = {});

}  // namespace sinter::data
