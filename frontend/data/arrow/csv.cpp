#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <climits>

#include "frontend/data/arrow/readers.h"

namespace sinter::data::table {

Records split_csv(std::string_view text, char delimiter, int width) {
  Records records;
  arrow::csv::ParseOptions options;
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  // They count as lines.
  options.ignore_empty_lines = false;
  options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    records.ragged.push_back({row.number, row.actual_columns, std::string(row.text)});
    return arrow::csv::InvalidRowResult::Skip;
  };
  arrow::csv::BlockParser parser(arrow::system_memory_pool(), options, width == 0 ? -1 : width,
                                 /*first_row=*/0, width == 0 ? 1 : INT_MAX);
  std::uint32_t bytes = 0;
  const arrow::Status status = parser.Parse(text, &bytes);
  // Without a whole row, Arrow cannot tell the width, and calls that an error.
  if (width == 0 && status.IsInvalid()) return records;
  check(status);
  records.bytes = bytes;
  records.rows = parser.num_rows();
  if (records.rows == 0) return records;
  records.width = parser.num_cols();
  records.cells.reserve(parser.num_bytes());
  records.starts.reserve(records.rows * records.width + 1);
  for (int column = 0; column < records.width; ++column) {
    check(parser.VisitColumn(column, [&](const std::uint8_t* data, std::uint32_t size,
                                         bool /*quoted*/, bool /*missing*/) {
      records.cells.append(reinterpret_cast<const char*>(data), size);
      records.starts.push_back(records.cells.size());
      return arrow::Status::OK();
    }));
  }
  return records;
}

}  // namespace sinter::data::table
