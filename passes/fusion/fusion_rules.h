#pragma once

#include <optional>

#include "passes/fusion/lowered_group.h"

namespace sinter::passes {

/// What fusion needs to know of a device.
class FusionRules {
 public:
  /// Rough figures: only their ratios matter.
  struct Costs {
    double launch_seconds = 0;
    double bytes_per_second = 1;
    double additions_per_second = 1;
  };

  virtual ~FusionRules() = default;
  virtual Costs costs() const = 0;
  /// Whether a matrix product reads sliding windows where they lie, dividing to find each element,
  /// in place of reading a copy of them.
  virtual bool multiplies_windows() const { return false; }
  /// Whether the rows, the columns and the depth of a matrix product may each be several loops.
  virtual bool splits_products() const { return false; }
  /// Whether arithmetic is so much cheaper than memory that each user of a value computes it again,
  /// if it reads no more bytes for that.
  virtual bool recomputes() const { return false; }
  /// Whether a reduction of rows can also sum their columns, as `Instruction::Kind::stacked`.
  virtual bool stacks_sums() const { return false; }
  /// Why no schedule takes `group`. A group of one root must be taken, provided that the operands
  /// of a matrix product are dense buffers.
  virtual std::optional<Refusal> refuse(const LoweredGroup& group) const = 0;
};

}  // namespace sinter::passes
