#pragma once

#include <sinter/tensor.h>

#include <cstdint>

#include "frontend/core/record.h"
#include "graph/io/stored_tensor.h"
#include "graph/types/scalar.h"

/// Samples are made and joined in host memory by plain code, so that they cost no kernels.
namespace sinter::data {

inline ir::StoredTensor on_host(const Tensor& tensor) {
  return {{tensor.dtype(), tensor.shape()}, frontend::storage_of(tensor.to(Device::cpu()))};
}

inline Tensor as_tensor(const ir::StoredTensor& stored) {
  return frontend::from_storage(stored.type, stored.storage, Device::cpu());
}

/// Its elements are not set.
inline ir::StoredTensor allocate(const ir::TensorType& type) {
  return {type, ir::allocate_host(type.bytes().value())};
}

inline Tensor as_bytes(std::string_view bytes) {
  const ir::StoredTensor result = allocate({u8, {bytes.size()}});
  bytes.copy(static_cast<char*>(result.storage->address()), bytes.size());
  return as_tensor(result);
}

/// The integers at `elements`, which need not be aligned, as i64.
inline Tensor widened(const void* elements, DType dtype, const Shape& shape) {
  const ir::StoredTensor result = allocate({i64, shape});
  const auto* from = static_cast<const char*>(elements);
  auto* to = static_cast<std::int64_t*>(result.storage->address());
  for (std::int64_t i = 0, count = shape.elements().value(); i < count; ++i)
    ir::Scalar::load(dtype, from + i * size_of(dtype)).cast(i64).store(to + i);
  return as_tensor(result);
}

}  // namespace sinter::data
