#pragma once

#include <string>
#include <type_traits>

namespace sinter {

/// Appends `value` as it lies in memory. Every processor that we write for is little-endian.
template <class T>
  requires std::has_unique_object_representations_v<T>
void append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace sinter
