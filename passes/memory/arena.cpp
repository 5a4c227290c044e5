#include "passes/memory/arena.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/types/symbolic.h"

namespace sinter::passes {
namespace {

/// Best fit among gaps that join up when freed.
class ConstantRegion {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove_gap(offset);
      if (size > bytes) add_gap(offset + bytes, size - bytes);
      return offset;
    }
    std::int64_t offset = end_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == end_) {
      offset = gaps_.rbegin()->first;
      remove_gap(offset);
    }
    end_ = (Dim(offset) + bytes).value();
    return offset;
  }

  void release(std::int64_t offset, std::int64_t bytes) {
    if (gaps_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    const auto before = std::make_reverse_iterator(gaps_.lower_bound(offset));
    if (before != gaps_.rend() && before->first + before->second == offset) {
      offset = before->first;
      bytes += remove_gap(offset);
    }
    add_gap(offset, bytes);
  }

  std::int64_t bytes() const { return end_; }

 private:
  void add_gap(std::int64_t offset, std::int64_t bytes) {
    gaps_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  std::int64_t remove_gap(std::int64_t offset) {
    const std::int64_t bytes = gaps_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::int64_t, std::int64_t> gaps_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t end_ = 0;
};

/// Symbolic sizes cannot be cut up, so a block reuses a whole slot that is known to be large
/// enough.
class SymbolicRegion {
 public:
  /// The number of the smallest free slot that fits, or of a new one.
  std::size_t take(const Dim& bytes) {
    auto fit = free_.lower_bound({ir::estimate(bytes), 0});
    for (int tries = 0; fit != free_.end() && tries < max_tries; ++fit, ++tries) {
      const Dim& room = slots_[fit->second].bytes;
      if (room == bytes || ir::known_at_most(bytes, room)) return free_.extract(fit).value().second;
    }
    slots_.push_back({end_, bytes});
    end_ = end_ + ir::round_up(bytes, arena_alignment);
    return slots_.size() - 1;
  }

  void release(std::size_t slot) { free_.emplace(ir::estimate(slots_[slot].bytes), slot); }

  const Dim& offset_of(std::size_t slot) const { return slots_[slot].offset; }
  Dim bytes() const { return end_; }

 private:
  /// Keeps planning linear where many free slots cannot be compared with the block.
  static constexpr int max_tries = 256;

  struct Slot {
    Dim offset;
    Dim bytes;
  };
  std::vector<Slot> slots_;
  /// By their estimated size.
  std::set<std::pair<std::int64_t, std::size_t>> free_;
  Dim end_;
};

}  // namespace

ArenaLayout lay_out_arena(const std::vector<Lifetime>& blocks) {
  struct Event {
    int step;
    bool is_release;
    std::size_t block;
    auto operator<=>(const Event&) const = default;
  };
  std::vector<Event> events;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    events.push_back({blocks[block].first_step, false, block});
    events.push_back({blocks[block].last_step, true, block});
  }
  std::sort(events.begin(), events.end());

  ConstantRegion constant;
  SymbolicRegion symbolic;
  std::vector<std::size_t> symbolic_slots(blocks.size());
  ArenaLayout layout{std::vector<Dim>(blocks.size()), 0};
  for (const Event& event : events) {
    const Dim& bytes = blocks[event.block].bytes;
    Dim& offset = layout.offsets[event.block];
    // Never empty, because masked-off lanes read element 0.
    if (bytes.is_constant()) {
      const std::int64_t size = ir::round_up(max(bytes, 1), arena_alignment).value();
      if (event.is_release) {
        constant.release(offset.value(), size);
      } else {
        offset = constant.take(size);
      }
    } else if (event.is_release) {
      symbolic.release(symbolic_slots[event.block]);
    } else {
      symbolic_slots[event.block] = symbolic.take(bytes + arena_alignment);
      offset = symbolic.offset_of(symbolic_slots[event.block]);
    }
  }
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (!blocks[block].bytes.is_constant())
      layout.offsets[block] = layout.offsets[block] + constant.bytes();
  }
  layout.bytes = symbolic.bytes() + constant.bytes();
  return layout;
}

}  // namespace sinter::passes
