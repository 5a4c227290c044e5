#pragma once

#include <sinter/device.h>
#include <sinter/export.h>
#include <sinter/tensor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace sinter {

/// These read NumPy's files onto `device`, or onto the default one: in either order of bytes and of
/// axes, and compressed or not.
SINTER_API Tensor load_npy(const std::filesystem::path& path,
                           std::optional<Device> device = std::nullopt);
SINTER_API std::map<std::string, Tensor> load_npz(const std::filesystem::path& path,
                                                  std::optional<Device> device = std::nullopt);

/// These evaluate, and replace the file in one step: a failure leaves the old one. NumPy has no
/// bf16, so that is widened to f32.
SINTER_API void save_npy(const std::filesystem::path& path, const Tensor& tensor);
SINTER_API void save_npz(const std::filesystem::path& path,
                         const std::map<std::string, Tensor>& tensors);

}  // namespace sinter
