#include <sinter/gguf.h>
#include <sinter/ops/manipulation.h>
#include <sinter/runtime.h>
#include <sinter/state.h>

#include "frontend/core/record.h"
#include "frontend/io/owned_tensors.h"
#include "frontend/quantize/format.h"
#include "frontend/quantize/gguf_blocks.h"
#include "graph/io/gguf.h"
#include "graph/io/mapped_storage.h"
#include "graph/support/fail.h"

namespace sinter {
namespace {

template <class T>
const T* entry_if(const Gguf& file, const std::string& key) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) fail("the GGUF file has no metadata '{}'", key);
  return std::get_if<T>(&found->second);
}

template <class T>
const T& entry_of(const Gguf& file, const std::string& key, const char* kind) {
  const T* value = entry_if<T>(file, key);
  if (value == nullptr) fail("the GGUF file's metadata '{}' is not {}", key, kind);
  return *value;
}

}  // namespace

const Tensor& Gguf::at(const std::string& name) const {
  return frontend::tensor_named(tensors, name);
}

Safetensors Gguf::weights() const {
  Safetensors file;
  for (const auto& [name, tensor] : tensors) {
    const auto packed = matrices.find(name);
    if (packed == matrices.end()) {
      file.tensors.emplace(name, tensor);
    } else {
      put_quantized(file, name, packed->second);
    }
  }
  return file;
}

std::int64_t Gguf::integer(const std::string& key) const {
  if (const bool* flag = entry_if<bool>(*this, key)) return *flag ? 1 : 0;
  return entry_of<std::int64_t>(*this, key, "an integer");
}

double Gguf::number(const std::string& key) const {
  if (const auto* whole = entry_if<std::int64_t>(*this, key)) return static_cast<double>(*whole);
  return entry_of<double>(*this, key, "a number");
}

const std::string& Gguf::string(const std::string& key) const {
  return entry_of<std::string>(*this, key, "a string");
}

const std::vector<std::int64_t>& Gguf::integers(const std::string& key) const {
  return entry_of<std::vector<std::int64_t>>(*this, key, "a list of integers");
}

const std::vector<double>& Gguf::numbers(const std::string& key) const {
  return entry_of<std::vector<double>>(*this, key, "a list of floats");
}

const std::vector<std::string>& Gguf::strings(const std::string& key) const {
  return entry_of<std::vector<std::string>>(*this, key, "a list of strings");
}

Gguf load_gguf(const std::filesystem::path& path, const GgufOptions& options) {
  ir::GgufFile stored = ir::map_gguf(path);
  const Device device = options.device ? *options.device : default_device();
  Gguf file{.metadata = std::move(stored.metadata)};
  // One at a time, so that no tensor's blocks are held for long beside its codes.
  for (auto& [name, tensor] : stored.tensors) {
    ir::own_mapped(std::array{&tensor.stored.storage});
    const Tensor given =
        frontend::from_storage(tensor.stored.type, std::move(tensor.stored.storage), Device::cpu())
            .to(device);
    if (tensor.type->elements == 1) {
      file.tensors.emplace(name, given);
      continue;
    }
    const std::int64_t columns = tensor.shape[tensor.shape.size() - 1].value();
    QuantizedMatrix::Parts parts =
        frontend::matrix_from_blocks(tensor.type->name, given, tensor.shape.elements() / columns,
                                     columns)
            .parts();
    parts.format.dynamic = options.dynamic && frontend::has_byte_steps(parts.format);
    const QuantizedMatrix& matrix = file.matrices.emplace(name, parts).first->second;
    eval(matrix);
    file.tensors.emplace(name, reshape(dequantize(matrix), tensor.shape));
  }
  return file;
}

}  // namespace sinter
