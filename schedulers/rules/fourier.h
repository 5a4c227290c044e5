#pragma once

#include "schedulers/rules/device_rules.h"

namespace sinter::schedulers {

/// Those of a `FourierPass`.
struct FourierSizes {
  Dim lines;
  Dim length;
  Dim rest = 1;
  Dim width = 1;
};

/// How a device runs the passes of Fourier transforms in one dtype.
class FourierRules {
 public:
  FourierRules(const DeviceDescription& device, DType dtype);

  /// The longest transform that one pass is to do, of `lines` rows and of columns.
  Dim longest_row(const Dim& lines) const;
  int longest_column() const;
  /// The most factors of 2 that one stage takes.
  int twos_of_a_stage() const;

  /// The scalar of that name.
  Dim together(const FourierPass& pass, const FourierSizes& sizes) const;
  ScheduledKernel schedule(const FourierPass& pass, const FourierSizes& sizes) const;

 private:
  DeviceDescription device_;
  int element_bytes_;
  /// On a CPU.
  int lanes_;
  /// The points of all the transforms of a block, or of the one in each lane.
  int capacity_;
};

}  // namespace sinter::schedulers
