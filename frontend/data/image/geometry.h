#pragma once

#include <optional>

#include "frontend/data/draws.h"
#include "frontend/data/image/picture.h"

namespace sinter::data::image {

/// The wanted part of `picture`, upright, as u8 [channels, height, width].
Tensor upright_planes(const Picture& picture);

/// With `cover`, the proportions stay, and the middle is kept.
enum class Fit : std::uint8_t { cover, stretch };
/// The same at another size. A linear filter widens as it shrinks.
Tensor scaled_planes(const Picture& picture, int height, int width, Fit fit,
                     Filter filter = Filter::linear);

void check(const RandomPart& part);
/// Nothing if ten draws in a row do not fit.
std::optional<Box> random_box(int height, int width, const RandomPart& part, Draws& draws);
/// The same, or else the largest middle part whose ratio is allowed.
Box crop_box(int height, int width, const RandomPart& part, Draws& draws);

}  // namespace sinter::data::image
