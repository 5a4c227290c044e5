#pragma once

#include <sinter/data/tables.h>

#include "frontend/data/arrow/entry.h"

namespace sinter::data::table {

/// About how much a source should read at a time.
std::int64_t block_bytes_for(const TableOptions& options);

/// `name` is what messages call it, such as "'a.csv'".
Table make_table(const std::string& name, std::unique_ptr<Source> source,
                 const TableOptions& options);

/// Loads it at the first call.
const ArrowModule& arrow_module();

/// A user's text for a message: short, and harmless to a terminal.
std::string in_quotes(std::string_view given);

}  // namespace sinter::data::table
