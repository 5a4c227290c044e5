#pragma once

#include <sinter/dtype.h>
#include <sinter/shape.h>

#include <string>

#include "graph/types/dtype.h"
#include "graph/types/symbolic.h"

namespace sinter::ir {

/// Values are dense and row-major, so a dtype and a shape say everything about one.
struct TensorType {
  DType dtype = f32;
  Shape shape;

  Dim bytes() const { return shape.elements() * size_of(dtype); }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// The same bytes as reals: a complex type gets a last axis of 2.
inline TensorType as_pairs(TensorType type) {
  if (is_complex(type.dtype)) type.shape.push_back(2);
  return {part_dtype(type.dtype), std::move(type.shape)};
}

/// Such as "f32[batch, 3]".
inline std::string to_string(const TensorType& type) {
  return to_string(type.dtype) + to_string(type.shape);
}

inline void hash_into(Hasher& hasher, const TensorType& type) {
  hasher.add_all(type.dtype, type.shape);
}

}  // namespace sinter::ir
