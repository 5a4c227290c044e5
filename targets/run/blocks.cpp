#include "targets/run/blocks.h"

#include <utility>

#include "targets/host/size_class.h"

namespace sinter::targets {
namespace {

/// An empty buffer at the very end may still have its first vector read.
constexpr std::size_t block_padding = 256;
constexpr std::size_t most_retired_bytes = std::size_t{4} << 20;
constexpr std::size_t most_retired = 32;

}  // namespace

ir::Storage& Blocks::allocate(int block, std::size_t bytes, DeviceMemory& memory,
                              const Submit& submit) {
  release(block);
  const std::size_t padded = bytes + block_padding;
  ir::StoragePtr storage = take_retired(padded);
  if (!storage) {
    make_room(submit);
    // The pool rounds it up anyway, and so there is room to grow.
    storage = memory.allocate(padded > SizeClass::max_bytes ? padded : SizeClass(padded).bytes);
  }
  bytes_in_use_ += storage->bytes();
  return *(in_use_[block] = std::move(storage));
}

void Blocks::release(int block) {
  if (std::ssize(in_use_) <= block) in_use_.resize(block + 1);
  if (in_use_[block]) bytes_in_use_ -= in_use_[block]->bytes();
  retire(std::exchange(in_use_[block], nullptr));
}

void Blocks::retire(ir::StoragePtr storage) {
  if (!storage) return;
  retired_bytes_ += storage->bytes();
  retired_.push_back(std::move(storage));
}

void Blocks::make_room(const Submit& submit) {
  if (retired_bytes_ < most_retired_bytes && retired_.size() < most_retired) return;
  submit();
  retired_.clear();
  retired_bytes_ = 0;
}

ir::StoragePtr Blocks::take_retired(std::size_t bytes) {
  auto best = retired_.end();
  for (auto each = retired_.begin(); each != retired_.end(); ++each) {
    const std::size_t has = (*each)->bytes();
    if (has < bytes || has / 2 > bytes) continue;
    if (best == retired_.end() || has < (*best)->bytes()) best = each;
  }
  if (best == retired_.end()) return nullptr;
  ir::StoragePtr storage = std::move(*best);
  retired_.erase(best);
  retired_bytes_ -= storage->bytes();
  return storage;
}

}  // namespace sinter::targets
