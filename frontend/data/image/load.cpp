#include "frontend/data/image/load.h"

#include <sinter/runtime.h>

#include "frontend/data/image/formats.h"
#include "frontend/data/image/geometry.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"

namespace sinter::data {
namespace {

using image::Picture;

Picture decode_image(std::string_view file, const image::Wanted& wanted) {
  const image::Format* format = image::format_starting(file);
  if (format == nullptr) fail("it is damaged, or not {}", image::readable_formats);
  if (format->decode == nullptr)
    fail("it is {}; convert it to {}", format->name, image::readable_formats);
  return format->decode(file, wanted);
}

Picture with_channels(Picture picture, int channels) {
  const int given = picture.channels;
  if (given == channels) return picture;
  Picture result(picture.height, picture.width, channels);
  result.orientation = picture.orientation;
  result.part = picture.part;
  const std::uint8_t* from = picture.pixels;
  const std::uint8_t* const end = result.row(result.height);
  for (std::uint8_t* to = result.pixels; to != end; from += given, to += channels) {
    if (channels > 2) {
      for (int colour = 0; colour < 3; ++colour) to[colour] = from[given > 2 ? colour : 0];
    } else {
      // The luma of ITU-R BT.601.
      to[0] = given > 2 ? (77 * from[0] + 150 * from[1] + 29 * from[2]) >> 8 : from[0];
    }
    if (channels % 2 == 0) to[channels - 1] = given % 2 == 0 ? from[given - 1] : 255;
  }
  return result;
}

}  // namespace

void image::check(const ImageOptions& options) {
  if (options.channels < 1 || options.channels > 4)
    fail("an image has from 1 to 4 channels, not {}", options.channels);
  if ((options.height != 0 || options.width != 0) && (options.height < 1 || options.width < 1)) {
    fail("an image needs a positive height and width, or neither; got {} and {}", options.height,
         options.width);
  }
  if (!options.random_part) return;
  if (options.height == 0)
    fail("a random part of an image needs a height and a width to be scaled to");
  check(*options.random_part);
}

Tensor image::load(std::string_view file, const ImageOptions& options) {
  const auto choose = [&](int height, int width, int orientation) {
    if (!options.random_part) return Box{0, 0, height, width};
    RandomPart stored = *options.random_part;
    if (orientation >= 4) stored.ratio = {1 / stored.ratio.high, 1 / stored.ratio.low};
    Draws draws;
    return crop_box(height, width, stored, draws);
  };
  const Picture picture =
      with_channels(decode_image(file, {options.channels <= 2, choose}), options.channels);
  if (options.height == 0) return upright_planes(picture);
  return scaled_planes(picture, options.height, options.width,
                       options.random_part ? Fit::stretch : Fit::cover);
}

Tensor load_image(const std::filesystem::path& path, const ImageOptions& options,
                  std::optional<Device> device) {
  image::check(options);
  const std::string contents = ir::read_file(path);
  ir::refuse_placeholder(path, contents);
  Tensor planes;
  try {
    planes = image::load(contents, options);
  } catch (const Error& error) {
    fail("cannot read the image '{}': {}", path.string(), error.what());
  }
  return planes.to(device ? *device : default_device());
}

}  // namespace sinter::data
