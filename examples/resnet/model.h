#pragma once

#include <sinter/sinter.h>

namespace resnet {

/// The logits [batch, classes] for `images` [batch, 3, height, width], from a ResNet of basic
/// blocks, such as ResNet-18 or -34, whose weights have timm's and torchvision's names.
sinter::Tensor logits(const sinter::Safetensors& weights, const sinter::Tensor& images);

}  // namespace resnet
