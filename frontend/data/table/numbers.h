#pragma once

#include <array>
#include <optional>

#include "frontend/data/table/source.h"

/// Numbers that are stored as text.
namespace sinter::data::table {

/// Without the spaces around it.
std::string_view trimmed(std::string_view cell);

/// With `mark` before its decimals, and the other mark, a space or an apostrophe between its
/// thousands.
std::optional<Value> parse_number(std::string_view cell, char mark);
inline bool looks_like_a_number(std::string_view cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

/// Finds what a column holds from all of its cells, and then reads them.
class Survey {
 public:
  /// `missing` must outlive it. `unit` is what a place is counted in, such as "line".
  Survey(const std::vector<std::string>& missing, const char* unit)
      : missing_(&missing), unit_(unit) {}

  /// `cell` is trimmed.
  void add(std::string_view cell, std::int64_t place);
  /// For a number that is stored as one.
  void add_number(bool is_integer);

  bool is_empty() const { return cells_ == 0; }
  /// Whether its last number is the sum of two or more before it.
  bool ends_in_its_sum() const;
  /// The decimal mark, if its cells are numbers with one and not with the other.
  std::optional<char> shown_mark() const;
  /// `given` is the user's mark, and `usual` that of the other columns. `assumes_point` lets 1.234
  /// be a fraction where nothing says otherwise.
  Column finish(std::string name, std::optional<char> given, std::optional<char> usual,
                bool assumes_point);

  /// After `finish`.
  Value read(std::string_view cell) const;

 private:
  struct Example {
    std::int64_t place = 0;
    std::string cell;
  };
  /// What the cells are with one mark.
  struct Reading {
    std::int64_t numbers = 0;
    bool has_fractions = false;
    std::optional<Example> other;
    double last = 0;
    double sum_before_last = 0;
  };

  bool is_missing(std::string_view cell) const;

  const std::vector<std::string>* missing_;
  const char* unit_;
  /// Those that are not missing.
  std::int64_t cells_ = 0;
  std::int64_t booleans_ = 0;
  /// For the point, and for the comma.
  std::array<Reading, 2> readings_;
  /// A cell that is another number with each; one with a comma if there is any.
  std::optional<Example> ambiguous_;
  char mark_ = '.';
  Column::Content content_ = Column::Content::text;
};

}  // namespace sinter::data::table
