#pragma once

#include <sinter/data/tables.h>

#include <unordered_map>

#include "frontend/data/table/blocks.h"

namespace sinter::data::table {

/// Makes one field of each sample.
class FieldReader {
 public:
  /// `numbers` are those of the field's columns among `all`. Throws if they cannot make it.
  FieldReader(Field field, std::vector<int> numbers, const std::vector<Column>& all,
              const TableOptions& options);

  const std::vector<int>& numbers() const { return numbers_; }
  /// Finds what only the rows can tell: a column's classes, or the rate of its sounds.
  void survey(Blocks& blocks);
  /// After `survey`; none unless its integers stand for classes.
  const std::vector<std::string>& classes() const { return field_.classes; }

  Tensor read(const Block& block, std::int64_t row) const;

 private:
  void check_column(const Column& column) const;
  /// Calls `use` with the cell of the field's column `i`, and names the place in what that throws.
  void with_cell(const Block& block, std::int64_t row, std::size_t i, Cell& cell,
                 const auto& use) const;
  Tensor read_numbers(const Block& block, std::int64_t row) const;
  void store(const Value& value, void* destination) const;
  /// Nothing if it is missing.
  std::optional<std::string> class_name(const Value& value) const;
  void find_classes(Blocks& blocks);

  Field field_;
  std::vector<int> numbers_;
  std::vector<Column> columns_;
  ImageOptions images_;
  AudioOptions audio_;
  std::unordered_map<std::string, std::int64_t> class_numbers_;
};

}  // namespace sinter::data::table
