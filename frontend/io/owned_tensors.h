#pragma once

#include <sinter/safetensors.h>

#include <functional>

namespace sinter::frontend {

/// If there is none, throws, and suggests the nearest name.
const Tensor& tensor_named(const std::map<std::string, Tensor>& tensors, const std::string& name);

using TensorChoice = std::function<bool(const std::string& name, const Tensor& tensor)>;

/// Moves the chosen tensors of a file from the CPU to `device`, and reads those that are mapped.
/// Tied ones stay tied.
void own_on(Device device, Safetensors& file, const TensorChoice& is_chosen);

}  // namespace sinter::frontend
