#pragma once

#include "targets/aot/pieces.h"
#include "targets/aot/platform.h"

namespace sinter::targets::aot {

inline constexpr std::int64_t data_alignment = 64;

/// An object file for `platform` that defines only `symbol`: read-only bytes. Weights are large, so
/// they do not go through the code generator.
Pieces data_object(const Platform& platform, const std::string& symbol, const Pieces& contents);

}  // namespace sinter::targets::aot
