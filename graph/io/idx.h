#pragma once

#include <filesystem>

#include "graph/io/stored_tensor.h"

namespace sinter::ir {

/// An array in the format of MNIST, gzipped or not.
StoredTensor read_idx(const std::filesystem::path& path);

}  // namespace sinter::ir
