#pragma once

#include <sinter/tensor.h>

#include <filesystem>

namespace resnet {

/// A JPEG or PNG as u8 [3, height, width], turned as the camera's orientation tag says.
sinter::Tensor load_image(const std::filesystem::path& path);

/// Such an image as the network saw them in training: scaled, cropped and normalized.
sinter::Tensor as_input(const sinter::Tensor& image);

}  // namespace resnet
