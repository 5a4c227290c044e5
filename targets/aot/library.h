#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "targets/aot/entry.h"
#include "targets/aot/platform.h"

namespace sinter::targets::aot {

struct LibraryRequest {
  std::string name;
  std::vector<NamedGraph> graphs;
  Platform platform;
  std::filesystem::path header;
  std::filesystem::path archive;
  /// Empty to embed the weights.
  std::filesystem::path weights;
  bool rounds_products = false;
};

struct LibrarySizes {
  std::int64_t arena_bytes = 0;
  std::int64_t state_bytes = 0;
  std::int64_t weights_bytes = 0;
};

/// The whole road from graphs to the files of a C library. A failure leaves earlier files as they
/// were.
LibrarySizes write_library(const LibraryRequest& request);

}  // namespace sinter::targets::aot
