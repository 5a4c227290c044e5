#include <algorithm>

#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/cpu/attention.h"
#include "schedulers/rules/cpu/in_order.h"
#include "schedulers/rules/cpu/loops.h"
#include "schedulers/rules/cpu/matmul.h"
#include "schedulers/rules/cpu/pairs.h"
#include "schedulers/rules/cpu/sliding.h"
#include "schedulers/rules/cpu/tile_matmul.h"
#include "schedulers/rules/cpu/unpacking.h"

namespace sinter::schedulers {
namespace {

using namespace cpu;
using passes::LoweredGroup;

class CpuRules final : public DeviceRules {
 public:
  explicit CpuRules(const DeviceDescription& device)
      : machine_(device), attention_(machine_), winograd_(device.winograd) {}

  Costs costs() const override {
    // Between the caches' rate and memory's, which does not grow with the workers for long.
    const double bytes_per_second =
        std::min(25e9 * machine_.workers, 40e9 + 8e9 * machine_.workers);
    return {1e-6, bytes_per_second, 3e9 * machine_.lanes * machine_.workers};
  }
  std::optional<passes::Refusal> refuse(const LoweredGroup& group) const override {
    if (passes::find_dot(group.kernel) == passes::none) return std::nullopt;
    std::optional<passes::Refusal> refusal = refuse_matmul(group);
    return refusal && in_pairs(group, machine_) ? std::nullopt : refusal;
  }
  passes::Layout layout() const override {
    return winograd_ ? passes::Layout::channels_last_with_winograd : passes::Layout::channels_last;
  }
  bool splits_products() const override { return true; }

  std::int64_t reduction_parts(const passes::ReductionSize& size) const override {
    constexpr std::int64_t least_part = 1 << 16;
    constexpr std::int64_t narrowest_strip = 64;
    if (size.is_running) {
      // Parts cost a second reading.
      const bool pays = !size.is_along_columns && !size.prefers_order &&
                        2 * size.outputs <= machine_.workers && size.terms >= 4 * least_part;
      return pays ? 8 * machine_.workers : 1;
    }
    // Threads that share out a large matrix by its columns would each read it in short runs.
    constexpr std::int64_t long_run = 2048;
    if (size.width == size.outputs && size.width < long_run * machine_.workers &&
        size.width >= narrowest_strip * machine_.workers && size.terms >= 512 &&
        size.terms * size.outputs >= 1 << 19)
      return machine_.workers;
    const std::int64_t tasks =
        size.is_along_columns ? size.outputs / narrowest_strip : size.outputs;
    if (tasks >= machine_.workers || machine_.workers == 1) return 1;
    return std::min<std::int64_t>(std::int64_t{32} * machine_.workers,
                                  size.terms * size.outputs / least_part);
  }

  std::variant<ScheduledKernel, LibraryMatmul> schedule(LoweredGroup& group,
                                                        Choices& choices) const override {
    if (std::optional<LoweredGroup> paired = in_pairs(group, machine_)) group = std::move(*paired);
    if (std::optional<ScheduledKernel> tiles = schedule_tile_matmul(group, machine_, choices))
      return *tiles;
    if (std::optional<ScheduledKernel> unpacking = schedule_unpacking(group, machine_, choices))
      return *unpacking;
    if (passes::find_dot(group.kernel) != passes::none)
      return schedule_matmul(group, machine_, choices);
    if (std::optional<ScheduledKernel> ordered = schedule_in_order(group, machine_))
      return *ordered;
    if (std::optional<ScheduledKernel> sliding = schedule_sliding(group, machine_, choices))
      return *sliding;
    return schedule_loops(group, machine_, choices);
  }

  const AttentionRules& attention() const override { return attention_; }

 private:
  Machine machine_;
  CpuAttention attention_;
  bool winograd_;
};

}  // namespace

std::unique_ptr<DeviceRules> cpu_rules(const DeviceDescription& device) {
  return std::make_unique<CpuRules>(device);
}

}  // namespace sinter::schedulers
