#pragma once

#include <string>
#include <vector>

#include "targets/aot/programs.h"

namespace sinter::targets::aot {

/// The text of NAME.h, once all the programs are written.
std::string make_header(const LibraryParts& library, const std::vector<Entry>& entries);

/// Whether the header or the library has a use of its own for NAME_`name`.
bool is_reserved(const std::string& name);

}  // namespace sinter::targets::aot
