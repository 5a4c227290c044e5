#include "frontend/data/table/table.h"

#include <algorithm>
#include <set>

#include "frontend/data/image/load.h"
#include "frontend/data/table/field.h"
#include "graph/support/fail.h"
#include "graph/support/utf8.h"
#include "targets/cache/modules.h"
#include "targets/host/shared_library.h"

namespace sinter::data::table {
namespace {

int column_named(const std::vector<Column>& columns, const std::string& name) {
  const auto count = std::ranges::count(columns, name, &Column::name);
  if (count == 1)
    return static_cast<int>(std::ranges::find(columns, name, &Column::name) - columns.begin());
  if (count > 1) fail("it has {} columns named {}", count, in_quotes(name));
  constexpr std::size_t most_shown = 40;
  std::string names;
  for (std::size_t i = 0; i < std::min(columns.size(), most_shown); ++i)
    names += (i == 0 ? "" : ", ") + in_quotes(columns[i].name);
  fail("it has no column {}, but {}{}", in_quotes(name), names,
       columns.size() > most_shown ? " and more" : "");
}

std::vector<FieldReader> readers_of(const std::vector<Column>& columns,
                                    const TableOptions& options) {
  std::vector<FieldReader> readers;
  for (const Field& field : options.fields) {
    std::vector<int> numbers;
    numbers.reserve(field.columns.size());
    for (const std::string& name : field.columns) numbers.push_back(column_named(columns, name));
    readers.emplace_back(field, std::move(numbers), columns, options);
  }
  for (int number = 0; options.fields.empty() && number < std::ssize(columns); ++number)
    readers.emplace_back(columns[number].name, std::vector{number}, columns, options);
  return readers;
}

}  // namespace

std::int64_t block_bytes_for(const TableOptions& options) {
  if (options.memory_bytes < 1)
    fail("a table needs a memory_bytes of 1 or more, got {}", options.memory_bytes);
  constexpr std::int64_t blocks_in_memory = 32;
  return std::clamp<std::int64_t>(options.memory_bytes / blocks_in_memory, 1, 32 << 20);
}

Table make_table(const std::string& name, std::unique_ptr<Source> source,
                 const TableOptions& options) {
  image::check(options.images);
  const std::vector<Column> columns = source->columns;
  std::vector<FieldReader> readers;
  try {
    readers = readers_of(columns, options);
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
  std::set<int> wanted;
  for (const FieldReader& reader : readers)
    wanted.insert(reader.numbers().begin(), reader.numbers().end());
  const auto blocks = std::make_shared<Blocks>(
      std::move(source), std::vector(wanted.begin(), wanted.end()), options.memory_bytes);
  if (blocks->rows() == 0 || readers.empty()) fail("cannot read {}: it has no rows", name);
  std::map<std::string, std::vector<std::string>> classes;
  for (FieldReader& reader : readers) {
    reader.survey(*blocks);
    if (!reader.classes().empty()) classes[columns[reader.numbers()[0]].name] = reader.classes();
  }
  const auto get = [blocks, readers](std::int64_t index) {
    const auto [block, row] = blocks->find(index);
    Sample sample;
    sample.reserve(readers.size());
    for (const FieldReader& reader : readers) sample.push_back(reader.read(*block, row));
    return sample;
  };
  Table table{{blocks->rows(), get, blocks->locality()}, {}, std::move(classes)};
  for (const Column& column : columns) table.columns.push_back(column.name);
  return table;
}

const ArrowModule& arrow_module() {
  const ForkGuard guard;
  static const ArrowModule& module = *static_cast<const ArrowModule*>(
      targets::open_own_module("the module that reads Parquet and CSV", "libsinter_arrow.so")
          .symbol(arrow_entry_name));
  return module;
}

std::string in_quotes(std::string_view given) {
  constexpr std::size_t longest = 60;
  std::string_view rest = given;
  for (std::size_t i = 0; i < longest && !rest.empty(); ++i) take_code_point(rest);
  return text("'{}{}'", without_controls(given.substr(0, given.size() - rest.size())),
              rest.empty() ? "" : "...");
}

}  // namespace sinter::data::table
