#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "graph/storage.h"

/// Decoders throw an Error that gives the cause, without the file's name.
namespace sinter::data::image {

struct Box {
  int top = 0;
  int left = 0;
  int height = 0;
  int width = 0;
};

/// Rows of pixels from the top, each with its channels together: grey, grey and alpha, RGB or RGBA.
struct Picture {
  /// Its pixels are not set.
  Picture(std::int64_t rows, std::int64_t columns, int depth);

  std::uint8_t* row(std::int64_t y) const { return pixels + y * width * channels; }

  int height;
  int width;
  int channels;
  ir::StoragePtr memory;
  std::uint8_t* pixels;
  /// Exif's number for how it lies, less one: from 0, upright, to 7.
  int orientation = 0;
  /// What is wanted of it.
  Box part{0, 0, height, width};
};

/// Throws if a picture would be empty, or over 2 GiB.
void check_extents(std::int64_t rows, std::int64_t columns, int depth);

/// What a decoder may leave out.
struct Wanted {
  bool only_grey = false;
  /// Chooses from the whole, as it is stored.
  std::function<Box(int height, int width, int orientation)> part;
};

/// The orientation in a JPEG file, or in the Exif block of another.
int orientation_in(std::string_view exif);

/// `value` out of `most`, as the nearest out of 255.
inline std::uint8_t to_byte(std::uint64_t value, std::uint64_t most) {
  return static_cast<std::uint8_t>((value * 255 + most / 2) / most);
}

Picture decode_jpeg(std::string_view file, const Wanted& wanted);
Picture decode_png(std::string_view file);
/// Of an animation, these give the first frame.
Picture decode_gif(std::string_view file);
Picture decode_webp(std::string_view file);
Picture decode_bmp(std::string_view file);
Picture decode_pnm(std::string_view file);
Picture decode_tga(std::string_view file);
/// TGA has no signature, so this asks whether the header makes sense.
bool may_be_tga(std::string_view start);

}  // namespace sinter::data::image
