#pragma once

#include <string_view>

#include "graph/storage.h"
#include "graph/types/tensor_type.h"

namespace sinter::ir {

/// A tensor of constant shape in host memory.
struct StoredTensor {
  TensorType type;
  StoragePtr storage;

  std::string_view bytes() const {
    return {static_cast<const char*>(storage->address()),
            static_cast<std::size_t>(type.bytes().value())};
  }
};

}  // namespace sinter::ir
