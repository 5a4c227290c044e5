#include "targets/vulkan/batch.h"

#include "graph/support/fail.h"

namespace sinter::targets::vulkan {
namespace {

/// Beyond this, comparing would cost more than a barrier does.
constexpr std::size_t max_touches = 256;

}  // namespace

void Batch::touch(std::uint64_t address, std::uint64_t bytes, bool is_written) {
  touches_.push_back({address, address + bytes, is_written});
}

std::span<std::uint64_t> Batch::add_dispatch(const Pipeline& pipeline, std::uint64_t first_block,
                                             std::uint64_t blocks, std::size_t words) {
  const VkPhysicalDeviceLimits& limits = context_.hardware.properties.limits;
  if (blocks > limits.maxComputeWorkGroupCount[0] && !pipeline.can_be_split()) {
    fail(
        "a kernel needs {} workgroups, and {} allows {}; give it the push constant that lets it be "
        "split",
        blocks, context_.device, limits.maxComputeWorkGroupCount[0]);
  }
  if (words * sizeof(std::uint64_t) > runtime::vulkan::max_argument_bytes)
    fail("a kernel has {} arguments, which is too many for Vulkan", words);
  const std::size_t step =
      std::max<std::size_t>(limits.minUniformBufferOffsetAlignment / sizeof(std::uint64_t), 1);
  const std::size_t start = (table.size() + step - 1) / step * step;
  table.resize(start + words);
  add({.pipeline = &pipeline,
       .first_block = first_block,
       .count = blocks,
       .table_offset = static_cast<std::uint32_t>(start * sizeof(std::uint64_t))});
  return std::span(table).subspan(start);
}

void Batch::add_copy(const Region& source, const Region& destination, std::uint64_t bytes) {
  add({.count = bytes, .source = source, .destination = destination});
}

void Batch::add(Command command) {
  command.needs_barrier = settled_ > max_touches;
  for (std::size_t own = settled_; own < touches_.size() && !command.needs_barrier; ++own) {
    const Touch& mine = touches_[own];
    command.needs_barrier =
        std::ranges::any_of(std::span(touches_).first(settled_), [&](const Touch& earlier) {
          return (mine.is_written || earlier.is_written) &&
                 std::max(mine.begin, earlier.begin) < std::min(mine.end, earlier.end);
        });
  }
  if (command.needs_barrier)
    touches_.erase(touches_.begin(), touches_.begin() + static_cast<std::ptrdiff_t>(settled_));
  settled_ = touches_.size();
  commands.push_back(command);
}

void Batch::clear() {
  commands.clear();
  table.clear();
  kept.clear();
  touches_.clear();
  settled_ = 0;
  load_.clear();
}

}  // namespace sinter::targets::vulkan
