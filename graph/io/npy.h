#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "graph/io/stored_tensor.h"

/// NumPy's files. An .npz file is a ZIP archive of .npy files.
namespace sinter::ir {

/// Fills `destination` with the next `count` bytes, which the source is known to have.
using ByteSource = std::function<void(void* destination, std::size_t count)>;

/// Decodes a .npy file of `size` bytes, in either order of bytes and of axes. Its header is checked
/// against that size before any memory is taken for the elements.
StoredTensor decode_npy(const ByteSource& read, std::uint64_t size);
/// What comes before the elements. NumPy has no bf16.
std::string npy_header(const TensorType& type);

StoredTensor read_npy(const std::filesystem::path& path);
std::map<std::string, StoredTensor> read_npz(const std::filesystem::path& path);

/// These replace the file atomically.
void write_npy(const std::filesystem::path& path, const StoredTensor& tensor);
void write_npz(const std::filesystem::path& path,
               const std::map<std::string, StoredTensor>& tensors);

}  // namespace sinter::ir
