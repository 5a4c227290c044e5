#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "passes/fusion/fusion_rules.h"
#include "passes/layout/channels_last.h"
#include "passes/split_reductions.h"
#include "schedulers/rules/attention_rules.h"
#include "schedulers/rules/choices.h"
#include "schedulers/rules/device_description.h"
#include "schedulers/rules/gpu/library_matmul.h"
#include "schedulers/rules/schedule.h"

namespace sinter::schedulers {

/// What a CUDA kernel may use without asking for more.
inline constexpr int cuda_shared_bytes = 48 << 10;

/// A schedule and the size of its launch. `KernelLaunch` says what the sizes mean.
struct ScheduledKernel {
  Schedule schedule;
  Dim tasks;
  Dim grain = 1;
  Dim threads = 1;
  Dim scratch_bytes;
  /// If the group was meant for a library: why that does not take it.
  std::optional<std::string> objection = std::nullopt;
};

/// All choices that depend on the device.
class DeviceRules : public passes::FusionRules {
 public:
  virtual passes::Layout layout() const { return passes::Layout::as_recorded; }
  /// For `passes::reduce_in_memory_order`: a row this short is too little for the row template.
  virtual std::int64_t short_run() const { return 32; }
  /// Whether `passes::align_products` pays.
  virtual bool aligns_products() const { return false; }
  virtual std::int64_t reduction_parts(const passes::ReductionSize& size) const = 0;
  /// How to run a group that was not refused. Adds the schedule's own scalar arguments to it.
  virtual std::variant<ScheduledKernel, LibraryMatmul> schedule(passes::LoweredGroup& group,
                                                                Choices& choices) const = 0;

  virtual const AttentionRules& attention() const = 0;
};

std::unique_ptr<DeviceRules> cpu_rules(const DeviceDescription& device);
std::unique_ptr<DeviceRules> gpu_rules(const DeviceDescription& device);

inline std::unique_ptr<DeviceRules> rules_for(const DeviceDescription& device) {
  return device.is_gpu() ? gpu_rules(device) : cpu_rules(device);
}

}  // namespace sinter::schedulers
