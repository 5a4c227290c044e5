#pragma once

#include <filesystem>

#include "frontend/data/table/source.h"

/// What the module that holds Arrow gives. It throws `Error`.
namespace sinter::data::table {

/// The whole rows at the start of some CSV text.
struct Records {
  /// A row with another number of cells. It is left out.
  struct Ragged {
    /// Among all rows, from 0.
    std::int64_t number;
    int cells;
    std::string text;
  };

  std::string_view cell(int column, std::int64_t row) const {
    const std::size_t at = column * rows + row;
    return std::string_view(cells).substr(starts[at], starts[at + 1] - starts[at]);
  }

  int width = 0;
  std::int64_t rows = 0;
  /// Column after column, without their quotes.
  std::string cells;
  std::vector<std::uint32_t> starts{0};
  std::vector<Ragged> ragged;
  /// How much of the text they are.
  std::size_t bytes = 0;
};

class ParquetSource : public Source {
 public:
  /// Hugging Face's description of the columns, as JSON; empty if there is none.
  std::string description;
};

struct ArrowModule {
  /// With a `width` of 0, it takes one row, of any width.
  Records (*split_csv)(std::string_view text, char delimiter, int width);
  std::unique_ptr<ParquetSource> (*open_parquet)(const std::vector<std::filesystem::path>& files,
                                                 std::int64_t block_bytes);
};

inline constexpr const char* arrow_entry_name = "sinter_arrow_module";

}  // namespace sinter::data::table
