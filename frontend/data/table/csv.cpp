#include <algorithm>
#include <set>

#include "frontend/data/folder.h"
#include "frontend/data/table/csv_layout.h"
#include "frontend/data/table/numbers.h"
#include "frontend/data/table/table.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::data {
namespace table {
namespace {

/// Arrow counts a block's bytes in 31 bits.
constexpr std::size_t longest_row = 1 << 28;

void check_is_csv(const std::filesystem::path& path, std::string_view start) {
  ir::refuse_placeholder(path, start);
  const char* cause =
      is_utf16(start)                 ? "it is UTF-16; save it as UTF-8"
      : start.starts_with("PK\3\4")   ? "it is a workbook or a ZIP archive; save its table as CSV"
      : start.starts_with("\x1F\x8B") ? "it is compressed; unpack it with gunzip"
      : start.starts_with("PAR1") && !is_text(start) ? "it is Parquet, which from_parquet reads"
      : !is_text(start)                              ? "it is not text in UTF-8"
                                                     : nullptr;
  if (cause != nullptr) fail("cannot read '{}' as CSV: {}", path.string(), cause);
}

/// Some rows of the file, without the empty ones.
struct CsvRows {
  struct Row {
    std::uint32_t record;
    /// Counted from the first of these.
    std::uint32_t line;
  };

  /// Throws for a row of another width.
  CsvRows(std::string_view text, const CsvLayout& layout, std::int64_t start_line)
      : records(arrow_module().split_csv(text, layout.delimiter,
                                         static_cast<int>(layout.names.size()))),
        first_line(start_line) {
    const bool has_quotes = text.find('"') != std::string_view::npos;
    auto ragged = records.ragged.begin();
    for (std::uint32_t number = 0, record = 0;
         record < records.rows || ragged != records.ragged.end(); ++number, ++lines) {
      if (ragged != records.ragged.end() && ragged->number == number) {
        check_is_empty(*ragged++, layout);
        continue;
      }
      const std::uint32_t line = lines;
      bool is_filled = false;
      for (int column = 0; column < records.width && (has_quotes || !is_filled); ++column) {
        is_filled = is_filled || !trimmed(records.cell(column, record)).empty();
        if (has_quotes) lines += line_ends_in(records.cell(column, record));
      }
      if (is_filled) rows.push_back({record, line});
      ++record;
    }
  }

  void check_is_empty(const Records::Ragged& row, const CsvLayout& layout) const {
    if (row.text.find_first_not_of({layout.delimiter, ' ', '\t', '"'}) == std::string::npos) return;
    fail("line {} has {} cells, and the table {} columns: {}", first_line + lines, row.cells,
         layout.names.size(), in_quotes(row.text));
  }

  std::string_view cell(int column, std::int64_t row) const {
    return records.cell(column, rows[row].record);
  }
  std::int64_t line(std::int64_t row) const { return first_line + rows[row].line; }
  bool is_named_total(std::int64_t row) const {
    int column = 0;
    while (trimmed(cell(column, row)).empty()) ++column;
    const std::string label = in_lower_case(std::string(trimmed(cell(column, row))));
    return label.find("total") != std::string::npos || label.starts_with("sum");
  }

  Records records;
  std::int64_t first_line;
  std::uint32_t lines = 0;
  std::vector<Row> rows;
};

class CsvSource final : public Source {
 public:
  CsvSource(const std::filesystem::path& path, CsvFormat format, std::int64_t block_bytes)
      : name_(path.string()), format_(std::move(format)), file_(path) {
    if (!file_.is_regular()) file_.spool();
    const std::string start = file_.read(0, ir::telling_bytes);
    check_is_csv(path, start);
    try {
      find_table(start.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
      // Small parts shuffle better, and cost no more.
      survey(std::min<std::int64_t>(block_bytes, 1 << 20));
    } catch (const Error& error) {
      fail("cannot read '{}': {}", name_, error.what());
    }
  }

  std::vector<Part> choose(const std::vector<int>& /*wanted*/) override { return parts_; }

  std::unique_ptr<Cursor> open(std::size_t part) const override {
    const auto [offset, bytes, line] = spans_[part];
    const std::string contents = lines_at(offset, bytes, /*is_exact=*/true);
    file_.check_unchanged();
    const auto block = std::make_shared<CsvBlock>(*this, CsvRows(contents, layout_, line));
    if (std::ssize(block->rows.rows) != parts_[part].rows)
      fail("'{}' has changed since the table was opened", name_);
    return std::make_unique<OneBlock>(block);
  }

 private:
  struct Span {
    std::size_t offset;
    std::size_t bytes;
    std::int64_t line;
  };

  struct CsvBlock final : Block {
    CsvBlock(const CsvSource& owner, CsvRows read) : source(owner), rows(std::move(read)) {}

    void read(int column, std::int64_t row, Cell& cell) const override {
      const int stored = source.stored_columns_[column];
      const Value& value =
          cell.values.emplace_back(source.surveys_[stored].read(trimmed(rows.cell(stored, row))));
      if (value.kind == Value::Kind::bytes && !is_utf8(value.bytes))
        fail("it is not UTF-8; save the file as that");
    }
    std::string place(std::int64_t row) const override {
      return text("'{}', line {}", source.name_, rows.line(row));
    }

    const CsvSource& source;
    CsvRows rows;
  };

  /// The file's last line gets an end. Unless `is_exact`, a CR that an LF may follow is left out.
  std::string lines_at(std::size_t offset, std::size_t bytes, bool is_exact = false) const {
    std::string contents = file_.read(offset, bytes);
    if (offset + bytes < file_.size()) {
      if (!is_exact && contents.ends_with('\r')) contents.pop_back();
    } else if (!contents.ends_with('\n')) {
      contents += '\n';
    }
    return contents;
  }

  void find_table(std::size_t offset) {
    std::optional<CsvLayout> found;
    for (std::size_t bytes = 1 << 16; !found; bytes *= 4)
      found = find_layout(lines_at(offset, bytes),
                          offset + bytes >= file_.size() || bytes >= longest_row, format_);
    layout_ = std::move(*found);
    layout_.offset += offset;
    if (!std::ranges::all_of(layout_.names, is_utf8))
      fail("its header is not UTF-8; save the file as that");
  }

  void survey(std::size_t block_bytes) {
    surveys_.assign(layout_.names.size(), Survey(format_.missing, "line"));
    std::size_t bytes = block_bytes;
    std::optional<std::int64_t> line_of_totals;
    for (Span span{layout_.offset, 0, layout_.line}; span.offset < file_.size();
         span.offset += span.bytes) {
      const CsvRows rows(lines_at(span.offset, bytes), layout_, span.line);
      span.bytes = rows.records.bytes;
      if (span.bytes == 0 && (span.offset + bytes >= file_.size() || bytes >= longest_row))
        fail("the row that starts on line {} has a quote that is never closed", span.line);
      bytes = span.bytes == 0 ? 2 * bytes : block_bytes;
      const std::int64_t count = std::ssize(rows.rows);
      for (int column = 0; column < rows.records.width; ++column) {
        for (std::int64_t row = 0; row < count; ++row)
          surveys_[column].add(trimmed(rows.cell(column, row)), rows.line(row));
      }
      if (count > 0) {
        line_of_totals =
            rows.is_named_total(count - 1) ? std::optional(rows.line(count - 1)) : std::nullopt;
        spans_.push_back(span);
        parts_.push_back({count, std::ssize(rows.records.cells) +
                                     4 * std::ssize(rows.records.starts) + 8 * count});
      }
      span.line += rows.lines;
    }
    if (line_of_totals && std::ranges::any_of(surveys_, &Survey::ends_in_its_sum))
      fail("line {} holds the totals of the others, and is no sample; remove it", *line_of_totals);
    name_columns();
  }

  void name_columns() {
    std::set<char> marks;
    for (const Survey& each : surveys_) {
      if (const std::optional<char> mark = each.shown_mark()) marks.insert(*mark);
    }
    const std::optional<char> usual =
        marks.size() == 1 ? std::optional(*marks.begin()) : std::nullopt;
    for (int stored = 0; stored < std::ssize(surveys_); ++stored) {
      const std::string& name = layout_.names[stored];
      // Spreadsheets save the empty columns around a table.
      if (name.empty() && surveys_[stored].is_empty()) continue;
      stored_columns_.push_back(stored);
      columns.push_back(surveys_[stored].finish(name.empty() ? text("Unnamed: {}", stored) : name,
                                                format_.decimal_mark, usual,
                                                layout_.delimiter == ','));
    }
  }

  std::string name_;
  CsvFormat format_;
  ir::OpenFile file_;
  CsvLayout layout_{};
  /// For each cell of a row.
  std::vector<Survey> surveys_;
  /// The cell of each column.
  std::vector<int> stored_columns_;
  std::vector<Part> parts_;
  std::vector<Span> spans_;
};

}  // namespace
}  // namespace table

Table from_csv(const std::filesystem::path& path, const TableOptions& options,
               const CsvFormat& format) {
  if (format.decimal_mark && format.decimal_mark != '.' && format.decimal_mark != ',')
    fail("from_csv: expected a point or a comma as the decimal_mark, got {:?}",
         *format.decimal_mark);
  if (format.delimiter &&
      std::string_view("\"\r\n").find(*format.delimiter) != std::string_view::npos)
    fail("from_csv: {:?} cannot be a delimiter", *format.delimiter);
  if (format.header_line.value_or(0) < 0)
    fail("from_csv: expected a header_line of 0 or more, got {}", *format.header_line);
  return table::make_table(
      text("'{}'", path.string()),
      std::make_unique<table::CsvSource>(path, format, table::block_bytes_for(options)), options);
}

}  // namespace sinter::data
