#pragma once

#include <optional>

#include "schedulers/rules/cpu/machine.h"

namespace sinter::schedulers::cpu {

/// What other templates for products need to know of the operands.
struct ProductLayout {
  int row_axes = 1;
  /// No vector along the depth reaches from one of its loops into the next.
  bool has_whole_vectors = false;
  bool right_is_in_panels = false;
};
ProductLayout layout_of_product(const passes::LoweredGroup& group);

/// Whether the epilogue takes the columns for one axis, though the panels cut them in two.
bool has_flat_columns(const passes::LoweredGroup& group);

/// Why the product in `group` is better off with a copy of an operand.
std::optional<passes::Refusal> refuse_matmul(const passes::LoweredGroup& group);

ScheduledKernel schedule_matmul(passes::LoweredGroup& group, const Machine& machine,
                                Choices& choices);

}  // namespace sinter::schedulers::cpu
