#pragma once

#include <string>
#include <vector>

#include "schedulers/rules/device_description.h"
#include "targets/aot/pieces.h"

namespace sinter::targets::aot {

struct ObjectFile {
  std::string name;  ///< At most 15 characters.
  /// Those that it defines for others, as C names them.
  std::vector<std::string> symbols;
  Pieces contents;
};

/// A static library with the index that linkers need. It holds no dates.
Pieces make_archive(const std::vector<ObjectFile>& objects, schedulers::System system);

}  // namespace sinter::targets::aot
