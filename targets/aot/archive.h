#pragma once

#include <string>
#include <vector>

#include "targets/aot/pieces.h"

namespace sinter::targets::aot {

struct ObjectFile {
  std::string name;  ///< At most 15 characters.
  /// Those that it defines for others.
  std::vector<std::string> symbols;
  Pieces contents;
};

/// A static library in the GNU format, with the index that linkers need. It holds no dates.
Pieces make_archive(const std::vector<ObjectFile>& objects);

}  // namespace sinter::targets::aot
