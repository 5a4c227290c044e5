#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

/// What a format of tables supplies. Arrow's module shares this, so it uses only standard types.
namespace sinter::data::table {

struct Column {
  enum class Content : std::uint8_t { boolean, integer, real, text, bytes, image, audio, other };

  std::string name;
  Content content = Content::other;
  /// How deep its values lie in lists.
  int rank = 0;
  /// What the format calls an `other` content.
  std::string type = {};
  /// Why its values cannot be read as numbers, if one of them is known to be the cause.
  std::string flaw = {};
  /// What its integers stand for.
  std::vector<std::string> classes = {};
};

struct Value {
  enum class Kind : std::uint8_t { missing, integer, real, bytes };

  double as_real() const { return kind == Kind::integer ? static_cast<double>(integer) : real; }

  Kind kind = Kind::missing;
  std::int64_t integer = 0;
  double real = 0;
  /// Also of a number that is stored as text. They live as long as the block.
  std::string_view bytes = {};
};

struct Cell {
  /// Of the lists, from the outermost.
  std::vector<std::int64_t> shape;
  std::vector<Value> values;
};

/// Consecutive rows, in memory. Several threads may read it at once.
class Block {
 public:
  virtual ~Block() = default;
  /// Adds to `cell`. A list that is missing is one missing value.
  virtual void read(int column, std::int64_t row, Cell& cell) const = 0;
  /// Such as "'a.csv', line 12".
  virtual std::string place(std::int64_t row) const = 0;
};

/// Rows that can be read only from their start, in blocks of `block_rows`.
struct Part {
  std::int64_t rows = 0;
  /// About what they take in memory.
  std::int64_t bytes = 0;
  std::int64_t block_rows = rows;
};

class Cursor {
 public:
  virtual ~Cursor() = default;
  virtual std::shared_ptr<const Block> next() = 0;
};

class Source {
 public:
  virtual ~Source() = default;
  /// Called once, with the columns that will be read. No part is empty.
  virtual std::vector<Part> choose(const std::vector<int>& wanted) = 0;
  /// Several threads may call it at once. The source outlives its cursors and blocks.
  virtual std::unique_ptr<Cursor> open(std::size_t part) const = 0;

  std::vector<Column> columns;
};

/// For a part that is one block.
class OneBlock final : public Cursor {
 public:
  explicit OneBlock(std::shared_ptr<const Block> block) : block_(std::move(block)) {}
  std::shared_ptr<const Block> next() override { return block_; }

 private:
  std::shared_ptr<const Block> block_;
};

}  // namespace sinter::data::table
