#pragma once

#include "targets/aot/programs.h"

namespace sinter::targets::aot {

/// All that the runtime reads, as targets/runtime/library/format.h lays it out. It borrows the
/// weights.
Pieces library_data(const LibraryParts& library);

}  // namespace sinter::targets::aot
