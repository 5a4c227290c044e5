#pragma once

#include <functional>
#include <string>

#include "graph/io/pytorch/pickle.h"
#include "graph/io/safetensors.h"

namespace sinter::ir::pytorch {

/// How a pickle refers to a block of elements that is stored beside it.
struct StorageId {
  std::string key;
  /// u8 for a storage without a type.
  DType dtype = u8;
};
StorageId storage_id(const pickle::Object& persistent);

/// Gives a block in our order of bytes, whose elements have `width` bytes. Called once for each.
using StorageReader = std::function<StoragePtr(const std::string& key, std::size_t width)>;

/// The tensors and the plain values under `root`.
Safetensors flatten(const pickle::Object& root, const StorageReader& read, Allowance& allowance);

}  // namespace sinter::ir::pytorch
