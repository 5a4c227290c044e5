#pragma once

#include <sinter/device.h>
#include <sinter/export.h>
#include <sinter/quantize.h>
#include <sinter/safetensors.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sinter {

/// What a GGUF file holds. Shapes are row-major, so a layer's weight is [out, in].
struct SINTER_API Gguf {
  /// Numbers of every width are widened. A list of booleans is one of 0 and 1, and a list of lists
  /// is joined into one.
  using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                             std::vector<double>, std::vector<std::string>>;

  std::map<std::string, Value> metadata;
  /// Every tensor. One that is stored in blocks is here as f32, and is unpacked only if it is used.
  std::map<std::string, Tensor> tensors;
  /// Those that are stored in blocks, still packed. All axes but the last count as rows.
  std::map<std::string, QuantizedMatrix> matrices;

  /// The tensor called `name`. If there is none, throws, and suggests the nearest name.
  const Tensor& at(const std::string& name) const;
  /// The tensors as `nn::load_weights` takes them, so that layers stay quantized.
  Safetensors weights() const;

  /// An entry of the metadata. Each throws if there is none, or it is of another type. A boolean
  /// counts as an integer, and an integer as a number.
  std::int64_t integer(const std::string& key) const;
  double number(const std::string& key) const;
  const std::string& string(const std::string& key) const;
  const std::vector<std::int64_t>& integers(const std::string& key) const;
  const std::vector<double>& numbers(const std::string& key) const;
  const std::vector<std::string>& strings(const std::string& key) const;
};

struct GgufOptions {
  /// Without one, the default device.
  std::optional<Device> device = std::nullopt;
  /// Makes those matrices `dynamic` whose formats can be: products round each block of their inputs
  /// to int8, as those of llama.cpp do. On a CPU that is several times as fast for many rows.
  bool dynamic = false;
};

/// Reads version 2 or 3 of the format. Each weight keeps exactly the value that the file gives it.
SINTER_API Gguf load_gguf(const std::filesystem::path& path, const GgufOptions& options = {});

}  // namespace sinter
