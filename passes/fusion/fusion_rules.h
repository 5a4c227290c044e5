#pragma once

#include <algorithm>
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

    /// Memory and arithmetic overlap, but never fully.
    double seconds(double bytes, double additions) const {
      const auto [smaller, larger] =
          std::minmax({bytes / bytes_per_second, additions / additions_per_second});
      return larger + smaller / 4;
    }
  };

  virtual ~FusionRules() = default;
  virtual Costs costs() const = 0;
  /// Whether a matrix product reads sliding windows where they lie, dividing to find each element,
  /// in place of reading a copy of them.
  virtual bool multiplies_windows() const { return false; }
  /// Whether the rows, the columns and the depth of a matrix product may each be several loops.
  virtual bool splits_products() const { return false; }
  /// Whether a matrix product mostly needs a copy of a left operand that is a reshaped permutation.
  virtual bool copies_permuted_operands() const { return false; }
  /// Whether products read halves as they are, and supply the padding of their windows.
  virtual bool multiplies_halves() const { return false; }
  /// Whether a reduction of rows can also sum their columns, as `Instruction::Kind::stacked`.
  virtual bool stacks_sums() const { return false; }
  /// Whether independent kernels can be one launch.
  virtual bool shares_launches() const { return false; }
  /// Whether `group` multiplies rows by a vector, in a template that computes that vector, and the
  /// reductions in it, once for many rows.
  virtual bool is_vector_product(const LoweredGroup& /*group*/) const { return false; }
  /// Why no schedule takes `group`. A group of one root must be taken, provided that the operands
  /// of a matrix product are dense buffers.
  virtual std::optional<Refusal> refuse(const LoweredGroup& group) const = 0;
};

}  // namespace sinter::passes
