#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

// These need <cstdio> first.
#include <jerror.h>
#include <jpeglib.h>

#include "frontend/data/image/picture.h"
#include "graph/support/fail.h"

namespace sinter::data::image {
namespace {

[[noreturn]] void fail_jpeg(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  fail("it is damaged, or a kind of JPEG that is not read ({})", message.data());
}

/// After most warnings libjpeg makes pixels up. These lose none, and cameras' files have them.
void note_jpeg_message(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                           code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) fail_jpeg(decoder);
}

/// Each ink is stored as the light that it lets through.
void inks_to_light(const Picture& picture) {
  for (std::uint8_t* pixel = picture.row(0); pixel != picture.row(picture.height); pixel += 4) {
    for (int ink = 0; ink < 3; ++ink) pixel[ink] = (pixel[ink] * pixel[3] + 127) / 255;
    pixel[3] = 255;
  }
}

}  // namespace

Picture decode_jpeg(std::string_view file, const Wanted& wanted) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = fail_jpeg;
  errors.emit_message = note_jpeg_message;
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(
      &decoder, jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_read_header(&decoder, TRUE);
  if (wanted.only_grey && decoder.jpeg_color_space == JCS_YCbCr)
    decoder.out_color_space = JCS_GRAYSCALE;
  if (decoder.out_color_space == JCS_UNKNOWN) fail("it has {} channels", decoder.num_components);
  jpeg_calc_output_dimensions(&decoder);
  const auto height = static_cast<int>(decoder.output_height);
  const auto width = static_cast<int>(decoder.output_width);
  check_extents(height, width, decoder.output_components);
  const int orientation = orientation_in(file);
  const Box part = wanted.part(height, width, orientation);
  // Only decoding all of it shows whether a file without its end mark was cut off.
  const Box read = file.ends_with("\xFF\xD9") ? part : Box{0, 0, height, width};
  jpeg_start_decompress(&decoder);
  // Colours are interpolated from their neighbours.
  constexpr int margin = 2;
  JDIMENSION left = std::max(read.left - margin, 0);
  JDIMENSION columns = std::min(read.left + read.width + margin, width) - left;
  jpeg_crop_scanline(&decoder, &left, &columns);
  if (read.top > 0) jpeg_skip_scanlines(&decoder, read.top);
  Picture picture(read.height, columns, decoder.output_components);
  for (int y = 0; y < read.height; ++y) {
    std::uint8_t* row = picture.row(y);
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  picture.part = {part.top - read.top, part.left - static_cast<int>(left), part.height, part.width};
  if (decoder.out_color_space == JCS_CMYK) inks_to_light(picture);
  picture.orientation = orientation;
  return picture;
}

}  // namespace sinter::data::image
