#pragma once

#include <sinter/data/tables.h>

#include <string_view>

/// Where in a CSV file the table is, and how its cells are parted.
namespace sinter::data::table {

struct CsvLayout {
  char delimiter;
  /// One for each cell of a row; some may be empty.
  std::vector<std::string> names;
  /// Of what follows the header.
  std::size_t offset;
  std::int64_t line;
};

/// From the whole lines at the start of a file. Gives nothing if they are too few, unless they are
/// all that will come. Throws for what is ambiguous.
std::optional<CsvLayout> find_layout(std::string_view start, bool is_all, const CsvFormat& format);

/// Of any of the three kinds.
std::int64_t line_ends_in(std::string_view text);

}  // namespace sinter::data::table
