#include "frontend/data/table/blocks.h"

#include <algorithm>

namespace sinter::data::table {

Blocks::Blocks(std::unique_ptr<Source> source, const std::vector<int>& wanted,
               std::int64_t memory_bytes)
    : source_(std::move(source)), parts_(source_->choose(wanted)), memory_bytes_(memory_bytes) {
  for (const Part& part : parts_) starts_.push_back(starts_.back() + part.rows);
}

Locality Blocks::locality() const {
  double bytes = 0;
  for (const Part& part : parts_) bytes += static_cast<double>(part.bytes);
  if (bytes <= static_cast<double>(memory_bytes_)) return {};
  // A loader reads on into the next window, and after `shuffle` and `split` each spans two.
  constexpr double windows_in_memory = 4;
  const double window = memory_bytes_ / bytes * rows() / windows_in_memory;
  return {{starts_.begin(), starts_.end() - 1},
          std::max<std::int64_t>(static_cast<std::int64_t>(window), 1)};
}

std::pair<std::shared_ptr<const Block>, std::int64_t> Blocks::find(std::int64_t row) {
  const std::size_t part = std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
  const auto [index, within] = std::div(row - starts_[part], parts_[part].block_rows);
  std::shared_ptr<const Block> block = kept({part, index});
  return {block != nullptr ? std::move(block) : read({part, index}), within};
}

std::shared_ptr<const Block> Blocks::read(const Key& key) {
  Stream& stream = streams_[key.first % streams_.size()];
  const std::lock_guard lock(stream.mutex);
  // Another thread may just have read it.
  std::shared_ptr<const Block> block = kept(key);
  if (block != nullptr) return block;
  // A cursor that throws is dropped.
  std::unique_ptr<Cursor> cursor = std::move(stream.cursor);
  if (cursor == nullptr || stream.next.first != key.first || stream.next.second > key.second) {
    cursor = source_->open(key.first);
    stream.next = {key.first, 0};
  }
  for (; stream.next <= key; ++stream.next.second) {
    block = cursor->next();
    keep(stream.next, block);
  }
  if (rows_of(stream.next) > 0) stream.cursor = std::move(cursor);
  return block;
}

std::shared_ptr<const Block> Blocks::kept(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found->second);
  return found->second->block;
}

void Blocks::keep(const Key& key, std::shared_ptr<const Block> block) {
  const std::lock_guard lock(mutex_);
  if (places_.contains(key)) return;
  std::list<Kept> added{{key, std::move(block)}};
  places_.emplace(key, added.begin());
  kept_.splice(kept_.begin(), added);
  kept_bytes_ += bytes_of(key);
  for (; kept_bytes_ > memory_bytes_ && kept_.size() > 1; kept_.pop_back()) {
    kept_bytes_ -= bytes_of(kept_.back().key);
    places_.erase(kept_.back().key);
  }
}

std::int64_t Blocks::rows_of(const Key& key) const {
  const Part& part = parts_[key.first];
  return std::min(part.block_rows, part.rows - key.second * part.block_rows);
}

std::int64_t Blocks::bytes_of(const Key& key) const {
  const Part& part = parts_[key.first];
  return static_cast<std::int64_t>(static_cast<double>(part.bytes) * rows_of(key) / part.rows);
}

}  // namespace sinter::data::table
