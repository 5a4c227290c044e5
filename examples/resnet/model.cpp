#include "model.h"

namespace resnet {
namespace {

namespace sn = sinter;
using sn::Tensor;

struct Network {
  const sn::Safetensors& weights;

  bool has(const std::string& layer) const { return weights.tensors.contains(layer + ".weight"); }

  Tensor convolve(const Tensor& x, const std::string& convolution, const std::string& norm,
                  int stride) const {
    const Tensor& kernel = weights.at(convolution + ".weight");
    const Tensor y =
        sn::conv2d(x, kernel, {}, {.stride = stride, .padding = kernel.shape(2).value() / 2});
    return sn::batch_norm(y, weights.at(norm + ".running_mean"), weights.at(norm + ".running_var"),
                          weights.at(norm + ".weight"), weights.at(norm + ".bias"));
  }

  Tensor block(const Tensor& x, const std::string& name) const {
    const sn::Scope scope(name);
    const bool shrinks = has(name + ".downsample.0");
    const Tensor hidden = sn::relu(convolve(x, name + ".conv1", name + ".bn1", shrinks ? 2 : 1));
    const Tensor shortcut =
        shrinks ? convolve(x, name + ".downsample.0", name + ".downsample.1", 2) : x;
    return sn::relu(convolve(hidden, name + ".conv2", name + ".bn2", 1) + shortcut);
  }
};

}  // namespace

Tensor logits(const sn::Safetensors& weights, const Tensor& images) {
  const Network network{weights};
  if (network.has("layer1.0.conv3"))
    throw sn::Error("these weights have bottleneck blocks; use ResNet-18 or -34");
  Tensor x = sn::relu(network.convolve(images, "conv1", "bn1", 2));
  x = sn::max_pool2d(x, 3, {.stride = 2, .padding = 1});
  for (int stage = 1; stage <= 4; ++stage) {
    const std::string prefix = "layer" + std::to_string(stage) + ".";
    for (int i = 0; network.has(prefix + std::to_string(i) + ".conv1"); ++i)
      x = network.block(x, prefix + std::to_string(i));
  }
  return sn::linear(sn::mean(x, {2, 3}), weights.at("fc.weight"), weights.at("fc.bias"));
}

}  // namespace resnet
