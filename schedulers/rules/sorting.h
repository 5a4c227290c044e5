#pragma once

#include "schedulers/rules/device_rules.h"

/// In a merge sort, one kernel sorts runs, another merges pairs of them in each pass, and whichever
/// comes last writes the result. CUDA sorts very long rows by a digit in each pass instead. What
/// they move are words: a value, or a key of 32 bits above its position.
namespace sinter::schedulers {

/// Its kernels have no instructions, only these arguments.
struct SortArguments {
  /// Passes go to and fro between two halves of `work`, and the runs start in the first. A row's
  /// counts of digits come after those: for each value, one u32 for each tile and one for them all.
  enum Buffer : std::uint8_t { operand, work, result };
  enum Scalar : std::uint8_t {
    rows,
    length,
    count,   ///< Of a row of the result. No more of any run is kept.
    flip,    ///< The bits by which keys differ from the rising order of unsigned integers.
    run,     ///< The length of the first runs, a power of two.
    stride,  ///< Between the rows of `work`.
    passes,
    pass,
    scalars
  };
};

struct SortSizes {
  Dim rows;
  Dim length;
  int word_bytes = 4;
  int key_bytes = 4;
  bool are_floats = false;  ///< The words are floating values.
};

/// Each has no tasks in the calls that do not need it.
struct SortKernels {
  ScheduledKernel runs;
  std::vector<ScheduledKernel> each_pass;
  std::optional<ScheduledKernel> ties;
  Dim run;
  Dim stride;
  Dim passes;
  Dim count_bytes;
};

/// Kernels may read this far past the end of `work`.
inline constexpr int sort_overreach_bytes = 1024;

SortKernels schedule_sort(const SortSizes& sizes, const DeviceDescription& device);

}  // namespace sinter::schedulers
