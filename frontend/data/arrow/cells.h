#pragma once

#include <arrow/type_fwd.h>

#include "frontend/data/table/source.h"

/// Arrow's types and values as ours.
namespace sinter::data::table {

/// Whether it is how Hugging Face stores a file, such as an image.
bool is_stored_file(const arrow::DataType& type);
Column describe_column(std::string name, const arrow::DataType& type);
/// Does what `Block::read` does. `depth` counts the lists around the value.
void read_cell(const arrow::Array& array, std::int64_t row, Cell& cell, std::size_t depth = 0);

}  // namespace sinter::data::table
