#include "passes/claims/convolution.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/rules/gpu/access.h"
#include "schedulers/rules/gpu/attention.h"
#include "schedulers/rules/gpu/half_products.h"
#include "schedulers/rules/gpu/launch.h"
#include "schedulers/rules/gpu/loops.h"
#include "schedulers/rules/gpu/products.h"
#include "schedulers/rules/gpu/vector_product_rules.h"
#include "schedulers/rules/gpu/work.h"
#include "schedulers/rules/libraries.h"

namespace sinter::schedulers::gpu {
namespace {

using passes::LoweredGroup;
using passes::none;

/// Such a product takes no longer than a launch, so what fuses with it saves more than tensor cores
/// would.
bool is_small_product(const LoweredGroup& group) {
  constexpr int most_depth = 64;
  constexpr int most_terms = 1 << 22;
  const passes::Kernel& kernel = group.kernel;
  return ir::known_at_most(group.points(kernel.outer_axes, kernel.axes()), most_depth) &&
         ir::known_at_most(group.points(0, kernel.axes()), most_terms);
}

class GpuRules final : public DeviceRules {
 public:
  explicit GpuRules(const DeviceDescription& device)
      : device_(device),
        attention_(device),
        is_cuda_(device.architecture == Architecture::cuda),
        has_library_(is_cuda_ && device.has_matmul_library) {}

  Costs costs() const override { return {3e-6, 3e12, 2e13}; }
  bool copies_permuted_operands() const override { return true; }
  bool multiplies_windows() const override { return !has_library_; }
  bool splits_products() const override { return true; }
  bool multiplies_halves() const override { return is_cuda_ && device_.capability >= 80; }
  bool stacks_sums() const override { return true; }
  bool shares_launches() const override { return true; }
  bool is_vector_product(const LoweredGroup& group) const override {
    return gpu::is_vector_product(group, device_);
  }
  std::int64_t short_run() const override { return 1024; }
  bool aligns_products() const override { return has_library_; }
  passes::Layout layout() const override {
    if (!is_cuda_ || !device_.has_cudnn) return passes::Layout::as_recorded;
    return passes::Layout::for_cudnn;
  }

  std::optional<passes::Refusal> refuse(const LoweredGroup& group) const override {
    if (is_for_tensor_cores(group)) return std::nullopt;
    const bool splits_depth = group.row_loops > 0 && group.kernel.inner_axes > 1;
    if (group.row_loops > 1 || group.column_loops > 1 ||
        (splits_depth && !(unpacks_weights(group.kernel) && can_count_through_inner_axes(group))))
      return passes::Refusal{"it would break up an axis of the matrix product"};
    if (auto refusal = refuse_shared_reductions(group, device_)) return refusal;
    if (passes::has_stacked_sums(group.kernel)) return refuse_stacked_sums(group, device_);
    if (is_for_library(group)) {
      auto match = match_library_matmul(group);
      if (auto* refusal = std::get_if<passes::Refusal>(&match)) return std::move(*refusal);
      // A product that the library takes only bare is faster there, with a kernel after it.
      const LibraryMatmul& matmul = std::get<LibraryMatmul>(match);
      const Libraries::Objection objection =
          matmul.has_epilogue() ? objection_to(matmul) : std::nullopt;
      if (objection && !objection_to(matmul.without_epilogue()))
        return passes::Refusal{"with this epilogue, " + *objection};
    }
    return std::nullopt;
  }

  std::int64_t reduction_parts(const passes::ReductionSize& size) const override {
    return gpu::reduction_parts(size, device_);
  }

  std::variant<ScheduledKernel, LibraryMatmul> schedule(LoweredGroup& group,
                                                        Choices& choices) const override {
    Libraries::Objection objection;
    if (is_for_library(group) && !is_for_tensor_cores(group)) {
      LibraryMatmul matmul = std::get<LibraryMatmul>(match_library_matmul(group));
      objection = objection_to(matmul);
      if (!objection) return matmul;
    }
    ScheduledKernel scheduled =
        passes::find_dot(group.kernel) == none ? schedule_loops(group, device_, choices)
        : suits_tensor_cores(group, device_)   ? schedule_on_tensor_cores(group, device_, choices)
                                               : schedule_matmul(group, device_, choices);
    scheduled.objection = std::move(objection);
    return for_device(std::move(scheduled), device_, [&](const ScheduledKernel& kernel) {
      return work_of_a_block(group, kernel);
    });
  }

  const AttentionRules& attention() const override { return attention_; }

 private:
  Libraries::Objection objection_to(const LibraryMatmul& matmul) const {
    return device_.libraries != nullptr ? device_.libraries->objection_to(matmul) : std::nullopt;
  }

  /// The library multiplies faster, which matters less than another pass over a shallow product's
  /// result.
  bool is_for_tensor_cores(const LoweredGroup& group) const {
    if (!suits_tensor_cores(group, device_)) return false;
    if (!is_for_library(group)) return true;
    const passes::Kernel& kernel = group.kernel;
    const bool is_shallow =
        ir::known_at_most(group.points(kernel.outer_axes, kernel.axes()), passes::most_fused_depth);
    return (is_shallow || is_thin_product(group, device_)) &&
           (group.row_loops > 1 || kernel.inner_axes > 1 ||
            std::holds_alternative<passes::Refusal>(match_library_matmul(group)));
  }

  bool is_for_library(const LoweredGroup& group) const {
    return has_library_ && passes::find_dot(group.kernel) != none &&
           !passes::multiplies_bytes(group.kernel) && !unpacks_weights(group.kernel) &&
           !is_small_product(group);
  }

  DeviceDescription device_;
  GpuAttention attention_;
  bool is_cuda_;
  bool has_library_;
};

}  // namespace
}  // namespace sinter::schedulers::gpu

namespace sinter::schedulers {

std::unique_ptr<DeviceRules> gpu_rules(const DeviceDescription& device) {
  return std::make_unique<gpu::GpuRules>(device);
}

}  // namespace sinter::schedulers
