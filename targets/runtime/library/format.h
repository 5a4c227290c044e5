#pragma once

#include "targets/runtime/cpu_level.h"
#include "targets/runtime/program.h"

/// The symbols of a compiled runtime start with this. Whoever writes a library puts a prefix of the
/// same length in its place, so each library has a runtime of its own, and any two link together.
#define SINTER_RUNTIME_SYMBOL(name) \
  sinter_placeholder_for_the_name_of_a_library_that_is_long_enough_for_most_names_##name

/// What a C library holds for its runtime, under the symbol `data`. It starts with a `Description`,
/// and has no pointers: each place is in bytes from there, and is aligned to 8.
namespace sinter::targets::runtime::library {

/// From `arena` to `user` these are the members of the C context, in order.
enum LibrarySlot : uint32_t {
  state = first_free_slot,
  weights,
  weights_bytes,
  hook,                ///< For a CPU.
  stream = hook,       ///< For CUDA.
  device = hook,       ///< For Vulkan.
  user,                ///< For a CPU.
  index_error = user,  ///< For a GPU.
  embedded_weights,
  device_weights,  ///< For a GPU.
  /// The address of 8 bytes of the host that start as 0.
  spare_word,
  /// For a GPU: not 0 if any call in this process has failed after writing to state.
  has_lost_any_state,
  /// For a GPU: the address of a word of the host, which equals `state` if that block is known to
  /// have been set up.
  known_state,
  /// The function's parameters follow, apart from the context.
  first_argument,
};

/// In a library, a `call` is an upload: destination, host source, bytes.
struct StoredProgram {
  uint64_t instructions = 0;
  uint64_t operands = 0;
  uint32_t slots = 0;
  uint32_t most_operands = 0;
  uint64_t arguments = 0;
};

/// For a GPU.
struct StoredKernel {
  uint64_t code = 0;  ///< PTX, which ends with a 0, or SPIR-V.
  uint64_t code_bytes = 0;
  uint64_t shared_bytes = 0;
  uint64_t can_be_split = 0;  ///< For Vulkan.
};

/// What a library's kernels need of a Vulkan device.
struct VulkanNeeds {
  uint32_t bytes = 0;
  uint32_t halves = 0;
  uint32_t f64 = 0;
  uint32_t shared_bytes = 0;
};

struct Description {
  /// For each function, a `StoredProgram` for each of `levels` values of `CpuLevel`, from
  /// `first_level` on, and within that for each `Dots`. The last level that the processor has
  /// is used.
  uint64_t programs = 0;
  uint32_t first_level = 0;
  uint32_t levels = 1;
  uint64_t workers = 1;
  uint64_t uses_tiles = 0;  ///< Not 0 if any kernel uses AMX.
  /// Follows a call that fails with `has_written_state`.
  StoredProgram mark_state_lost;
  uint64_t embedded_weights = 0;

  // The rest is for a GPU.
  /// Checks the weights, and leaves their host address in the slot `weights`.
  StoredProgram check_weights;
  /// How many bytes of them the kernels need.
  uint64_t device_weights_bytes = 0;
  /// For Vulkan the last is the runtime's own. It takes 0, a destination, a source and a number of
  /// bytes, and copies them, or zeros if the source is 0. A thread writes one aligned word.
  uint64_t kernels = 0;
  uint64_t kernel_count = 0;
  VulkanNeeds vulkan_needs;
};

/// The details of `Failure::vulkan_failed` that are not a VkResult.
enum VulkanTrouble : uint8_t {
  lacks_basics = 100,
  lacks_bytes,
  lacks_halves,
  lacks_f64,
  lacks_shared_memory,
  too_many_blocks,
  not_allocated,
  loops_cut
};

}  // namespace sinter::targets::runtime::library
