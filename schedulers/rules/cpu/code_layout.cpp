#include "schedulers/rules/cpu/code_layout.h"

#include <bit>

namespace sinter::schedulers::cpu {
namespace {

using passes::Address;

class CodeLayout {
 public:
  CodeLayout(const passes::LoweredGroup& group, int first_axis)
      : group_(group), kernel_(group.kernel), first_axis_(first_axis) {}

  bool has_whole_runs() const {
    for (int axis = kernel_.outer_axes; axis < kernel_.axes(); ++axis) {
      if (!group_.dim(axis).is_constant() || group_.dim(axis) == 0) return false;
    }
    return group_.points(kernel_.outer_axes, kernel_.axes()) % unpacking_run == 0;
  }

  bool has_bytes(const Codes& codes) const {
    const Address& address = kernel_[codes.bytes].address;
    if (codes.bits() == 8) return steps_once_in(address, 1, kernel_.axes());
    const int last = kernel_.axes() - 1;
    return kernel_.inner_axes >= 2 && group_.dim(last) == unpacking_run / 2 &&
           group_.dim(last - 1) == 2 && group_.stride_along(address, last) == 1 &&
           group_.stride_along(address, last - 1) == 0 && steps_once_in(address, 2, last - 1) &&
           is_position_along(codes.half, last - 1);
  }

  std::optional<int> scale_shift(const Codes& codes) const {
    if (!codes.scales.exists()) return all_runs;
    const std::optional<int> shift = shift_of(codes.scales);
    return !codes.offsets.exists() || shift_of(codes.offsets) == shift ? shift : std::nullopt;
  }

 private:
  static constexpr int all_runs = 62;

  std::optional<int> shift_of(const BlockFactors& factors) const {
    const std::optional<std::int64_t> block = block_of(factors.each);
    if (!block) return std::nullopt;
    if (factors.groups != passes::none &&
        (*block > unpacking_run || block_of(factors.groups) != factor_group))
      return std::nullopt;
    if (*block == group_.points(kernel_.outer_axes, kernel_.axes()) &&
        factors.groups == passes::none)
      return all_runs;
    const auto size = static_cast<std::uint64_t>(*block);
    if (*block < unpacking_run / 2 || !std::has_single_bit(size)) return std::nullopt;
    return std::countr_zero(size) - std::countr_zero<unsigned>(unpacking_run);
  }

  /// The weights for which the load has one element, if those follow each other.
  std::optional<std::int64_t> block_of(passes::ValueId load) const {
    const Address& address = kernel_[load].address;
    int end = kernel_.axes();
    while (end > kernel_.outer_axes && group_.stride_along(address, end - 1) == 0) --end;
    const std::int64_t block = group_.points(end, kernel_.axes()).value();
    return steps_once_in(address, block, end) ? std::optional(block) : std::nullopt;
  }

  bool is_position_along(passes::ValueId value, int axis) const {
    const passes::Instruction& position = kernel_[value];
    return position.kind == passes::Instruction::Kind::index &&
           position.address == Address{.terms = {{.axis = axis}}};
  }

  /// Whether `address` moves by one for each `weights` weights, along the axes before `end`.
  bool steps_once_in(const Address& address, std::int64_t weights, int end) const {
    for (int axis = first_axis_; axis < end; ++axis) {
      if (group_.stride_along(address, axis) * weights != group_.points(axis + 1, kernel_.axes()))
        return false;
    }
    return true;
  }

  const passes::LoweredGroup& group_;
  const passes::Kernel& kernel_;
  int first_axis_;
};

}  // namespace

std::optional<int> find_scale_shift(const passes::LoweredGroup& group, const Codes& codes,
                                    int first_axis) {
  const CodeLayout layout(group, first_axis);
  if (!layout.has_whole_runs() || !layout.has_bytes(codes)) return std::nullopt;
  return layout.scale_shift(codes);
}

}  // namespace sinter::schedulers::cpu
