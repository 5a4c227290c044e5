#include "frontend/data/image/formats.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "graph/support/fail.h"

namespace sinter::data::image {
namespace {

using namespace std::string_view_literals;
using Start = std::string_view;

template <Picture (*Decode)(std::string_view)>
Picture whole(std::string_view file, const Wanted& wanted) {
  Picture picture = Decode(file);
  picture.part = wanted.part(picture.height, picture.width, picture.orientation);
  return picture;
}

bool has_at(Start start, std::size_t offset, std::string_view mark) {
  return start.size() >= offset && start.substr(offset).starts_with(mark);
}

bool is_pnm(Start start) {
  return start.size() > 2 && start[0] == 'P' && start[1] >= '1' && start[1] <= '6' &&
         (std::isspace(static_cast<unsigned char>(start[2])) != 0 || start[2] == '#');
}

constexpr auto formats = std::to_array<Format>({
    {"JPEG", " .jpg .jpeg .jfif .jpe .jif .pjpeg ",
     [](Start start) { return start.starts_with("\xFF\xD8\xFF"); }, decode_jpeg},
    {"PNG", " .png .apng ", [](Start start) { return start.starts_with("\x89PNG"); },
     whole<decode_png>},
    {"WebP", " .webp ",
     [](Start start) { return start.starts_with("RIFF") && has_at(start, 8, "WEBP"); },
     whole<decode_webp>},
    {"GIF", " .gif ",
     [](Start start) { return start.starts_with("GIF87a") || start.starts_with("GIF89a"); },
     whole<decode_gif>},
    // The high bytes of the header's size tell it from a text that starts so.
    {"BMP", " .bmp .dib ",
     [](Start start) { return start.starts_with("BM") && has_at(start, 15, "\0\0\0"sv); },
     whole<decode_bmp>},
    {"PNM", " .pnm .ppm .pgm .pbm ", is_pnm, whole<decode_pnm>},
    {"AVIF", " .avif ", [](Start start) { return has_at(start, 4, "ftypavi"); }},
    {"HEIC", " .heic .heif .hif ",
     [](Start start) { return has_at(start, 4, "ftyphe") || has_at(start, 4, "ftypmif1"); }},
    {"TIFF", " .tif .tiff ",
     [](Start start) { return start.starts_with("II*\0"sv) || start.starts_with("MM\0*"sv); }},
    {"JPEG XL", " .jxl ",
     [](Start start) { return start.starts_with("\xFF\x0A") || has_at(start, 4, "JXL "); }},
    {"JPEG 2000", " .jp2 .j2k ", [](Start start) { return has_at(start, 4, "jP  "); }},
    // Pictures that are text would otherwise pass for notes.
    {"SVG", " .svg ", [](Start start) { return start.starts_with("<svg"); }},
    {"PostScript", " .eps .ps ", [](Start start) { return start.starts_with("%!PS"); }},
    {"XPM or XBM", " .xpm .xbm ", [](Start start) { return start.starts_with("/* XPM */"); }},
    {"TGA", " .tga ", may_be_tga, whole<decode_tga>},
});

const Format* first_format(const auto& is_wanted) {
  const auto* found = std::ranges::find_if(formats, is_wanted);
  return found == formats.end() ? nullptr : found;
}

}  // namespace

const Format* format_starting(std::string_view start) {
  return first_format([&](const Format& format) { return format.is_start(start); });
}

const Format* format_named(std::string_view extension) {
  const std::string word = text(" {} ", extension);
  return first_format(
      [&](const Format& format) { return format.extensions.find(word) != std::string_view::npos; });
}

}  // namespace sinter::data::image
