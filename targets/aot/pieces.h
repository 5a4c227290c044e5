#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/support/bytes.h"

namespace sinter::targets::aot {

constexpr std::int64_t aligned(std::int64_t offset, std::int64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

/// The contents of a file, in pieces, so that weights are never copied on their way to the disk.
class Pieces {
 public:
  void add(std::string bytes) {
    size_ += static_cast<std::int64_t>(bytes.size());
    pieces_.push_back({std::move(bytes), {}});
  }
  /// The bytes must outlive these pieces.
  void borrow(std::string_view bytes) {
    size_ += static_cast<std::int64_t>(bytes.size());
    pieces_.push_back({{}, bytes});
  }
  void add(const Pieces& more) {
    size_ += more.size_;
    pieces_.insert(pieces_.end(), more.pieces_.begin(), more.pieces_.end());
  }
  void pad_to(std::int64_t size, char filler = '\0') { add(std::string(size - size_, filler)); }

  std::int64_t size() const { return size_; }
  void for_each(const auto& visit) const {
    for (const Piece& piece : pieces_) {
      visit(piece.owned.empty() ? piece.borrowed : std::string_view(piece.owned));
    }
  }

 private:
  struct Piece {
    std::string owned;
    std::string_view borrowed;
  };
  std::vector<Piece> pieces_;
  std::int64_t size_ = 0;
};

}  // namespace sinter::targets::aot
