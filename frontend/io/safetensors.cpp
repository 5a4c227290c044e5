#include <sinter/runtime.h>
#include <sinter/safetensors.h>

#include <algorithm>
#include <vector>

#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"
#include "frontend/io/owned_tensors.h"
#include "graph/io/pytorch.h"
#include "graph/io/safetensors.h"
#include "graph/io/shards.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

/// The characters that two names share at their two ends. Names mostly differ by a prefix, such as
/// "model.", or by one part in the middle.
std::size_t likeness(const std::string& a, const std::string& b) {
  const auto front = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  const auto back = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  return std::min({static_cast<std::size_t>(front + back), a.size(), b.size()});
}

Safetensors as_tensors(ir::Safetensors stored) {
  Safetensors file{.metadata = std::move(stored.metadata)};
  std::map<const ir::Storage*, Tensor> tied;
  for (const auto& [name, tensor] : stored.tensors) {
    const Tensor made = frontend::from_storage(tensor.type, tensor.storage, Device::cpu());
    const Tensor& first = tied.try_emplace(tensor.storage.get(), made).first->second;
    // Views of one storage may differ in their type.
    file.tensors.emplace(name, frontend::node_of(first).type == tensor.type ? first : made);
  }
  return file;
}

Safetensors all_on(std::optional<Device> device, Safetensors file) {
  frontend::own_on(device ? *device : default_device(), file,
                   [](const std::string& /*name*/, const Tensor& /*tensor*/) { return true; });
  return file;
}

}  // namespace

const Tensor& Safetensors::at(const std::string& name) const {
  return frontend::tensor_named(tensors, name);
}

const Tensor& frontend::tensor_named(const std::map<std::string, Tensor>& tensors,
                                     const std::string& name) {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  if (tensors.empty()) fail("there is no tensor named '{}': the file has none", name);
  const auto nearest =
      std::max_element(tensors.begin(), tensors.end(), [&](const auto& a, const auto& b) {
        return likeness(a.first, name) < likeness(b.first, name);
      });
  fail("there is no tensor named '{}' among the {} in the file; the nearest name is '{}'", name,
       tensors.size(), nearest->first);
}

Safetensors load_safetensors(const std::filesystem::path& path, std::optional<Device> device) {
  return all_on(device, map_safetensors(path));
}

Safetensors map_safetensors(const std::filesystem::path& path) {
  return as_tensors(ir::read_whole_or_shards(path, ir::map_safetensors));
}

Safetensors load_pytorch(const std::filesystem::path& path, std::optional<Device> device) {
  Safetensors file = as_tensors(ir::read_whole_or_shards(path, ir::read_pytorch));
  return all_on(device, std::move(file));
}

void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata) {
  std::vector<Tensor> all;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.is_defined()) fail("save_safetensors: tensor '{}' is an empty handle", name);
    all.push_back(tensor);
  }
  eval(all);

  ir::Safetensors stored{.metadata = metadata};
  std::map<ir::StoragePtr, ir::StoragePtr> on_host;
  for (const auto& [name, tensor] : tensors) {
    ir::StoragePtr& copy = on_host[frontend::storage_of(tensor)];
    if (!copy) copy = frontend::storage_of(tensor.to(Device::cpu()));
    stored.tensors[name] = {{tensor.dtype(), tensor.shape()}, copy};
  }
  ir::write_safetensors(path, stored);
}

}  // namespace sinter
