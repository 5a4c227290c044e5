#pragma once

#include <string_view>

#include "frontend/data/image/picture.h"

namespace sinter::data::image {

inline constexpr std::string_view readable_formats = "JPEG, PNG, WebP, GIF, BMP, TGA or PNM";

struct Format {
  std::string_view name;
  /// In lower case, each between spaces.
  std::string_view extensions;
  bool (*is_start)(std::string_view start);
  /// Null for a format that is only known by name.
  Picture (*decode)(std::string_view file, const Wanted& wanted) = nullptr;
};

/// These give null for what is no picture that we know of.
const Format* format_starting(std::string_view start);
const Format* format_named(std::string_view extension);

}  // namespace sinter::data::image
