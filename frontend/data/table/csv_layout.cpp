#include "frontend/data/table/csv_layout.h"

#include <algorithm>
#include <map>

#include "frontend/data/table/numbers.h"
#include "frontend/data/table/table.h"
#include "graph/support/fail.h"

namespace sinter::data::table {
namespace {

constexpr std::size_t rows_to_judge_by = 100;

struct Row {
  std::ptrdiff_t filled() const {
    return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
  }

  std::vector<std::string> cells;
  std::int64_t line;
  /// Of what follows it.
  std::size_t end;
  std::int64_t next_line;
};

/// The start of a file, as one delimiter parts it.
struct Parting {
  Parting(std::string_view text, char tried, std::int64_t first_line) : delimiter(tried) {
    std::size_t at = 0;
    for (std::int64_t line = 1; rows.size() < rows_to_judge_by && at < text.size();) {
      const Records one = arrow_module().split_csv(text.substr(at), delimiter, 0);
      if (one.rows == 0) break;
      Row row{{}, line, at + one.bytes, line + line_ends_in(text.substr(at, one.bytes))};
      for (int column = 0; column < one.width; ++column)
        row.cells.emplace_back(trimmed(one.cell(column, 0)));
      at = row.end;
      line = row.next_line;
      if (row.filled() > 0 && row.line >= first_line) rows.push_back(std::move(row));
    }
    std::map<std::size_t, std::ptrdiff_t> counts;
    for (const Row& row : rows) ++counts[row.cells.size()];
    for (const auto& [cells, count] : counts) {
      const auto first =
          std::ranges::find(rows, cells, [](const Row& row) { return row.cells.size(); });
      // Otherwise it is a character in some texts.
      const bool makes_table = cells > 1 &&
                               count >= std::min<std::ptrdiff_t>(2, std::ssize(rows)) &&
                               2 * count >= rows.end() - first && 4 * count >= first - rows.begin();
      if (!makes_table || count < support) continue;
      width = cells;
      support = count;
    }
  }

  char delimiter;
  /// Without the empty ones.
  std::vector<Row> rows;
  /// The most common one, and how many rows have it.
  std::size_t width = 1;
  std::ptrdiff_t support = 0;
};

Parting best_parting(std::string_view text, const CsvFormat& format) {
  std::vector<Parting> tried;
  for (const char delimiter : format.delimiter ? std::string(1, *format.delimiter) : ",;\t|")
    tried.emplace_back(text, delimiter, format.header_line.value_or(0));
  std::ranges::stable_sort(tried, std::greater(), &Parting::support);
  if (tried.size() > 1 && tried[1].support > 0 && tried[1].support == tried[0].support) {
    fail("both {:?} and {:?} part its lines into columns; give the delimiter", tried[0].delimiter,
         tried[1].delimiter);
  }
  return std::move(tried[0]);
}

/// What the rows below one have in a column.
struct Below {
  std::ptrdiff_t filled = 0;
  std::ptrdiff_t numbers = 0;

  bool holds_numbers() const { return 2 * numbers > filled; }
};

std::vector<Below> below(const Parting& parting, std::size_t row) {
  std::vector<Below> columns(parting.width);
  for (std::size_t i = row + 1; i < parting.rows.size(); ++i) {
    const std::vector<std::string>& cells = parting.rows[i].cells;
    for (std::size_t column = 0; cells.size() == parting.width && column < cells.size(); ++column) {
      columns[column].filled += cells[column].empty() ? 0 : 1;
      columns[column].numbers += looks_like_a_number(cells[column]) ? 1 : 0;
    }
  }
  return columns;
}

/// The first row that names every column in use. The first column may be an index without a name.
const Row& find_header(const Parting& parting) {
  // A row of several cells that was passed over: a title, or a header with a mistake.
  const Row* rival = nullptr;
  for (std::size_t i = 0; i < parting.rows.size(); ++i) {
    const Row& row = parting.rows[i];
    bool names_all = row.cells.size() == parting.width;
    const std::vector<Below> columns = names_all ? below(parting, i) : std::vector<Below>();
    bool has_word_over_numbers = false;
    bool has_number_over_numbers = false;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const std::string& cell = row.cells[column];
      if (column > 0 && cell.empty() && columns[column].filled > 0) names_all = false;
      if (!cell.empty() && columns[column].holds_numbers())
        (looks_like_a_number(cell) ? has_number_over_numbers : has_word_over_numbers) = true;
    }
    if (!names_all) {
      if (row.filled() > 1) rival = rival != nullptr ? rival : &row;
      continue;
    }
    if (rival != nullptr && (has_number_over_numbers || !has_word_over_numbers)) break;
    if (has_number_over_numbers && !has_word_over_numbers) {
      fail(
          "line {} has numbers, and may be a header or a sample; give the header_line, or 0 if "
          "there is none",
          row.line);
    }
    return row;
  }
  const Row& doubted = rival != nullptr ? *rival : parting.rows[0];
  fail(
      "line {} names {} columns, but most lines have {} cells, so the header is in doubt; correct "
      "it, or give the header_line",
      doubted.line, doubted.filled(), parting.width);
}

}  // namespace

std::int64_t line_ends_in(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n' || (text[i] == '\r' && !text.substr(i + 1).starts_with('\n'))) ++count;
  }
  return count;
}

std::optional<CsvLayout> find_layout(std::string_view start, bool is_all, const CsvFormat& format) {
  const Parting parting = best_parting(start, format);
  if (!is_all && parting.rows.size() < rows_to_judge_by) return std::nullopt;
  if (parting.rows.empty()) fail("it has no rows, or a quote that is never closed");
  if (format.header_line == 0) {
    CsvLayout layout{parting.delimiter, {}, 0, 1};
    for (std::size_t column = 0; column < parting.width; ++column)
      layout.names.push_back(std::to_string(column));
    return layout;
  }
  const Row& header = format.header_line ? parting.rows[0] : find_header(parting);
  if (format.header_line && header.line != *format.header_line)
    fail("line {} is empty or within a cell, so it is no header", *format.header_line);
  return CsvLayout{parting.delimiter, header.cells, header.end, header.next_line};
}

}  // namespace sinter::data::table
