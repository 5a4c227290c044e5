#include <sqlite3.h>

#include <algorithm>
#include <deque>

#include "frontend/data/table/numbers.h"
#include "frontend/data/table/table.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"

// A query can only be read from its start, and need not give the same rows twice. So they are
// copied to a temporary table, which SQLite keeps in a file of its own, and in which any can be
// found.
namespace sinter::data {
namespace table {
namespace {

using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

/// The bytes of a text or a blob, until the statement steps on.
std::string_view stored_bytes(sqlite3_stmt* statement, int column) {
  const auto* first = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return {first != nullptr ? first : "",
          static_cast<std::size_t>(sqlite3_column_bytes(statement, column))};
}

class SqliteSource final : public Source {
 public:
  SqliteSource(const std::filesystem::path& path, const std::string& query,
               std::int64_t block_bytes)
      : name_(text("the query of '{}'", path.string())) {
    ir::refuse_placeholder(path, ir::OpenFile(path).read(0, ir::telling_bytes));
    sqlite3* opened = nullptr;
    // A relative path could be taken for a URI.
    const int status = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &opened,
                                       SQLITE_OPEN_READONLY, nullptr);
    database_.reset(opened);
    if (status != SQLITE_OK) fail_with_cause();
    constexpr int milliseconds_to_wait_for_a_writer = 5000;
    sqlite3_busy_timeout(opened, milliseconds_to_wait_for_a_writer);
    const char* rest = nullptr;
    const Statement asked = prepare(query, &rest);
    if (asked == nullptr || sqlite3_column_count(asked.get()) == 0 ||
        sqlite3_stmt_readonly(asked.get()) == 0 || prepare(rest) != nullptr)
      fail(
          "cannot read {}: expected one statement that only gives rows, such as SELECT * FROM "
          "samples",
          name_);
    step(prepare("PRAGMA temp_store = FILE"));
    // The columns get names of ours, since one of the query's could hide the row's number. Having
    // no type, they keep each value as it is.
    std::string names;
    for (int column = 0; column < sqlite3_column_count(asked.get()); ++column) {
      columns.push_back({sqlite3_column_name(asked.get(), column)});
      names += text("{}c{}", column == 0 ? "" : ", ", column);
    }
    step(prepare(text("CREATE TEMP TABLE sinter_rows({})", names)));
    step(prepare("INSERT INTO temp.sinter_rows " + query));
    survey(std::min<std::int64_t>(block_bytes, 1 << 20));
  }

  const std::string& name() const { return name_; }

  std::vector<Part> choose(const std::vector<int>& /*wanted*/) override { return parts_; }

  std::unique_ptr<Cursor> open(std::size_t part) const override {
    const auto block = std::make_shared<SqliteBlock>(*this, firsts_[part]);
    const std::lock_guard lock(mutex_);
    const Statement rows =
        prepare(text("SELECT * FROM temp.sinter_rows WHERE rowid > {} ORDER BY rowid LIMIT {}",
                     firsts_[part], parts_[part].rows));
    while (step(rows)) {
      for (int column = 0; column < std::ssize(columns); ++column) block->add(rows.get(), column);
    }
    return std::make_unique<OneBlock>(block);
  }

 private:
  struct SqliteBlock final : Block {
    SqliteBlock(const SqliteSource& owner, std::int64_t first) : source(owner), first_row(first) {}

    void add(sqlite3_stmt* row, int column) {
      Value& value = values.emplace_back();
      const int type = sqlite3_column_type(row, column);
      if (type == SQLITE_INTEGER) value = {Value::Kind::integer, sqlite3_column_int64(row, column)};
      if (type == SQLITE_FLOAT)
        value = {.kind = Value::Kind::real, .real = sqlite3_column_double(row, column)};
      if (type != SQLITE_TEXT && type != SQLITE_BLOB) return;
      const std::string& bytes = texts.emplace_back(stored_bytes(row, column));
      value = source.columns[column].content == Column::Content::bytes
                  ? Value{.kind = Value::Kind::bytes, .bytes = bytes}
                  : source.surveys_[column].read(bytes);
    }
    void read(int column, std::int64_t row, Cell& cell) const override {
      cell.values.push_back(values.at(row * source.columns.size() + column));
    }
    std::string place(std::int64_t row) const override {
      return text("{}, row {}", source.name_, first_row + row + 1);
    }

    const SqliteSource& source;
    std::int64_t first_row;
    std::vector<Value> values;
    std::deque<std::string> texts;
  };

  [[noreturn]] void fail_with_cause() const {
    fail("cannot read {}: {}", name_, sqlite3_errmsg(database_.get()));
  }

  /// Null for text without a statement.
  Statement prepare(const std::string& sql, const char** rest = nullptr) const {
    sqlite3_stmt* made = nullptr;
    if (sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &made, rest) != SQLITE_OK)
      fail_with_cause();
    return {made, sqlite3_finalize};
  }

  /// Whether there is a row.
  bool step(const Statement& statement) const {
    const int status = sqlite3_step(statement.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) fail_with_cause();
    return status == SQLITE_ROW;
  }

  /// Each value has a type of its own, and a table that was imported from CSV has only text.
  void survey(std::int64_t block_bytes) {
    surveys_.assign(columns.size(), Survey(missing_, "row"));
    std::vector<bool> has_blobs(columns.size());
    const Statement rows = prepare("SELECT * FROM temp.sinter_rows ORDER BY rowid");
    for (std::int64_t row = 0; step(rows); ++row) {
      if (parts_.empty() || parts_.back().bytes >= block_bytes) {
        parts_.emplace_back();
        firsts_.push_back(row);
      }
      Part& part = parts_.back();
      part.block_rows = ++part.rows;
      for (int column = 0; column < std::ssize(columns); ++column) {
        const int type = sqlite3_column_type(rows.get(), column);
        part.bytes += sizeof(Value);
        if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
          surveys_[column].add_number(type == SQLITE_INTEGER);
        if (type == SQLITE_TEXT)
          surveys_[column].add(trimmed(stored_bytes(rows.get(), column)), row + 1);
        if (type == SQLITE_BLOB) has_blobs[column] = true;
        if (type == SQLITE_TEXT || type == SQLITE_BLOB)
          part.bytes += sizeof(std::string) + sqlite3_column_bytes(rows.get(), column);
      }
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      columns[i] = has_blobs[i]
                       ? Column{columns[i].name, Column::Content::bytes}
                       : surveys_[i].finish(columns[i].name, std::nullopt, std::nullopt, true);
    }
  }

  std::string name_;
  const std::vector<std::string> missing_ = CsvFormat().missing;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  mutable Mutex mutex_;
  std::vector<Survey> surveys_;
  std::vector<Part> parts_;
  /// The first row of each part.
  std::vector<std::int64_t> firsts_;
};

}  // namespace
}  // namespace table

Table from_sqlite(const std::filesystem::path& path, const std::string& query,
                  const TableOptions& options) {
  auto source = std::make_unique<table::SqliteSource>(path, query, table::block_bytes_for(options));
  const std::string name = source->name();
  return table::make_table(name, std::move(source), options);
}

}  // namespace sinter::data
