#include "graph/io/npy.h"

#include <sinter/npy.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>

#include "frontend/core/record.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

Tensor on_device(const ir::StoredTensor& stored, std::optional<Device> device) {
  return frontend::from_storage(stored.type, stored.storage, Device::cpu())
      .to(device ? *device : default_device());
}

ir::StoredTensor on_host(const Tensor& tensor) {
  const Tensor saved = tensor.dtype() == bf16 ? astype(tensor, f32) : tensor;
  return {{saved.dtype(), saved.shape()}, frontend::storage_of(saved.to(Device::cpu()))};
}

}  // namespace

Tensor load_npy(const std::filesystem::path& path, std::optional<Device> device) {
  return on_device(ir::read_npy(path), device);
}

std::map<std::string, Tensor> load_npz(const std::filesystem::path& path,
                                       std::optional<Device> device) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, stored] : ir::read_npz(path)) {
    tensors.emplace(name, on_device(stored, device));
  }
  return tensors;
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  ir::write_npy(path, on_host(tensor));
}

void save_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors) {
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.is_defined()) fail("save_npz: tensor '{}' is an empty handle", name);
    all.push_back(tensor);
  }
  eval(all);
  std::map<std::string, ir::StoredTensor> stored;
  for (const auto& [name, tensor] : tensors) stored.emplace(name, on_host(tensor));
  ir::write_npz(path, stored);
}

}  // namespace sinter
