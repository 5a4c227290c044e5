#pragma once

#include <sinter/data/dataset.h>

#include <array>
#include <list>
#include <map>

#include "frontend/data/table/source.h"
#include "graph/support/fork.h"

namespace sinter::data::table {

/// Finds rows by their numbers, and keeps the blocks that were used last. Threads may share it.
class Blocks {
 public:
  Blocks(std::unique_ptr<Source> source, const std::vector<int>& wanted, std::int64_t memory_bytes);

  std::int64_t rows() const { return starts_.back(); }
  Locality locality() const;
  /// The block that holds `row`, and the row's number in that.
  std::pair<std::shared_ptr<const Block>, std::int64_t> find(std::int64_t row);

 private:
  /// A part, and a block of it.
  using Key = std::pair<std::size_t, std::int64_t>;
  struct Kept {
    Key key;
    std::shared_ptr<const Block> block;
  };
  struct Stream {
    Mutex mutex;
    std::unique_ptr<Cursor> cursor;
    Key next;
  };

  std::shared_ptr<const Block> kept(const Key& key);
  void keep(const Key& key, std::shared_ptr<const Block> block);
  std::shared_ptr<const Block> read(const Key& key);
  std::int64_t rows_of(const Key& key) const;
  std::int64_t bytes_of(const Key& key) const;

  std::unique_ptr<Source> source_;
  std::vector<Part> parts_;
  std::int64_t memory_bytes_;
  /// The first row of each part, and then the number of rows.
  std::vector<std::int64_t> starts_{0};
  /// The parts share these, which bounds the files that are open.
  std::array<Stream, 32> streams_;

  Mutex mutex_;
  /// The latest first.
  std::list<Kept> kept_;
  std::map<Key, std::list<Kept>::iterator> places_;
  std::int64_t kept_bytes_ = 0;
};

}  // namespace sinter::data::table
