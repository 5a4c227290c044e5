#pragma once

#include <sinter/data/images.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

/// Tables, each row of which is a sample. docs/tables.md says what becomes of each kind of column.
namespace sinter::data {

/// One field of a sample: a column, such as `"label"`, or a list of columns of numbers that make a
/// vector, such as `{"x", "y"}`. It is made implicitly.
struct Field {
  enum class Kind : std::uint8_t { automatic, classes, bytes, image, audio };

  Field(const char* column) : columns{column} {}
  Field(std::string column) : columns{std::move(column)} {}
  Field(std::initializer_list<std::string> list) : columns(list), is_vector(true) {}
  Field(std::vector<std::string> list) : columns(std::move(list)), is_vector(true) {}

  /// Numbers of that dtype. An integer dtype must hold each exactly.
  Field as(DType wanted) && {
    dtype = wanted;
    return std::move(*this);
  }
  /// The number that stands for a missing value, which is otherwise an error.
  Field missing_as(double value) && {
    missing = value;
    return std::move(*this);
  }
  /// Each value's position among `names`, as i64. Without them, among the column's sorted values.
  Field as_classes(std::vector<std::string> names = {}) && {
    classes = std::move(names);
    return std::move(*this).of(Kind::classes);
  }
  /// u8 [bytes]: the text or the file as it is stored.
  Field as_bytes() && { return std::move(*this).of(Kind::bytes); }
  /// For a column that holds files, and does not say of what kind.
  Field as_image() && { return std::move(*this).of(Kind::image); }
  Field as_audio() && { return std::move(*this).of(Kind::audio); }

  std::vector<std::string> columns;
  bool is_vector = false;
  Kind kind = Kind::automatic;
  std::optional<DType> dtype;
  std::optional<double> missing;
  std::vector<std::string> classes;

 private:
  Field of(Kind chosen) && {
    kind = chosen;
    return std::move(*this);
  }
};

struct TableOptions {
  /// If none is given, each column is a field.
  std::vector<Field> fields = {};
  ImageOptions images = {};
  AudioOptions audio = {};
  /// About how much of the table is kept in memory. A larger one streams, and has a `Locality`.
  std::int64_t memory_bytes = std::int64_t{1} << 30;
};

struct Table : Dataset {
  /// All that it has, whether they are read or not.
  std::vector<std::string> columns;
  /// By column, for fields of classes and for Hugging Face's ClassLabel.
  std::map<std::string, std::vector<std::string>> classes;
};

/// The rows that `query` gives now. They wait in a temporary file, and the database is not changed.
SINTER_API Table from_sqlite(const std::filesystem::path& path, const std::string& query,
                             const TableOptions& options = {});

/// A Parquet file, or all of those under a folder. Of a Hugging Face data set with several splits,
/// name the one that is wanted, such as "train".
SINTER_API Table from_parquet(const std::filesystem::path& path, const TableOptions& options = {},
                              const std::string& split = {});

/// How a CSV file is written. What is not given is found from the file, unless that is ambiguous.
struct CsvFormat {
  std::optional<char> delimiter = std::nullopt;
  /// '.' or ','.
  std::optional<char> decimal_mark = std::nullopt;
  /// The line, from 1, that names the columns. With 0 there is none, and they are "0", "1", ...
  std::optional<std::int64_t> header_line = std::nullopt;
  /// What stands for a missing number, beside an empty cell.
  std::vector<std::string> missing = {"NA",  "N/A",  "n/a",  "#N/A", "NaN",
                                      "nan", "NULL", "null", "None"};
};
/// A file of UTF-8 text. It is read through once now, so that a mistake shows at once.
SINTER_API Table from_csv(const std::filesystem::path& path, const TableOptions& options = {},
                          const CsvFormat& format = {});

}  // namespace sinter::data
