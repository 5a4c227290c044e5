#pragma once

#include <string>
#include <vector>

#include "targets/aot/programs.h"

namespace sinter::targets::aot {

/// The text of NAME.h, once all the programs are written.
std::string make_header(const LibraryParts& library, const std::vector<Entry>& entries);

/// The function that says how much arena a call of the entry point needs.
inline std::string arena_function_of(const std::string& entry) {
  return entry + "_arena_bytes";
}

/// Whether the header or the library has a use of its own for NAME_`name`.
bool is_reserved(const std::string& name);

}  // namespace sinter::targets::aot
