#pragma once

#include <sinter/data/sources.h>

#include <string_view>

namespace sinter::data {

/// On the CPU. It throws an Error that gives the cause, without the file's name.
Audio decode_audio(std::string_view file, const AudioOptions& options);

}  // namespace sinter::data
