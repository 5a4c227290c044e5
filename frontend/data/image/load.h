#pragma once

#include <sinter/data/images.h>

#include <string_view>

namespace sinter::data::image {

/// Throws for options that no image could meet.
void check(const ImageOptions& options);

/// On the CPU. It throws an Error that gives the cause, without the file's name.
Tensor load(std::string_view file, const ImageOptions& options);

}  // namespace sinter::data::image
