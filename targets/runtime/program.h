#pragma once

#include <stdint.h>

/// The runtime steps through a plan, in a process and in a C library alike. So that it compiles for
/// any platform, it uses nothing of the C++ library, throws nothing and allocates nothing.
///
/// A plan reaches it as a program: a flat table of instructions over a frame of 64-bit slots.
namespace sinter::targets::runtime {

/// A place in the memory that kernels use. 0 is none.
using Address = uint64_t;

/// `constant` plus two slots of the frame. The sum wraps around.
struct Operand {
  uint64_t constant = 0;
  uint32_t base = 0;
  uint32_t term = 0;

  uint64_t value_in(const uint64_t* slots) const { return constant + slots[base] + slots[term]; }
};

/// Whoever runs a program gives meanings to more of them.
enum Slot : uint32_t {
  zero,
  /// Not 0 from just before a call first writes to state.
  has_written_state,
  arena,
  first_free_slot,
};

struct Instruction {
  /// The comments list the operands. `status` is what the program returns if a requirement is not
  /// met.
  enum class Kind : uint32_t {
    finish,
    pass,  ///< Does nothing but stand for a step.

    // These put a result in the slot `target`.
    move,          ///< a
    multiply_add,  ///< a, b, c. An overflow ends the program.
    floor_divide,  ///< a, b
    minimum,       ///< a, b
    maximum,       ///< a, b
    choose,        ///< condition, then, otherwise
    read,          ///< host address, at most 8 bytes

    // These go on `target` instructions from here.
    jump_if_equal,  ///< a, b
    jump_if_less,   ///< a, b

    require_within,   ///< status, value, low, high
    require_aligned,  ///< status, address, alignment
    require_apart,    ///< status, regions that are written; then address and bytes, those first
    write,            ///< host address, value

    // The rest are the device's.
    launch,  ///< As `Launch` reads them.
    matmul,  ///< The members of `Matmul`.
    copy,    ///< destination, source or 0 for zeros, bytes
    /// source, bytes, status word or 0, status. Waits for the device, and fills slots from `target`
    /// on. If the word is not 0, it is added to the detail of the status, which ends the program.
    download,
    /// What only a process, or only a library, can do. It alone knows the operands.
    call,
  };
  static constexpr uint32_t no_step = UINT32_MAX;

  Kind kind = Kind::finish;
  int32_t target = 0;
  uint32_t first_operand = 0;
  uint32_t operands = 0;
  /// Each step of a plan has one instruction with its number, which is reached as often as it is.
  uint32_t step = no_step;
};

struct Program {
  const Instruction* instructions = nullptr;
  const Operand* operands = nullptr;
};

/// A program gives 0 or a status, whose low byte is one of these. The rest is a detail, which picks
/// the message. The runtime's own statuses have the detail 0.
enum class Failure : uint8_t {
  null_pointer = 1,
  misaligned,
  overlap,
  bad_size,
  bad_index,
  bad_weights,
  bad_state,
  unsupported_cpu,
  hook_failed,
  out_of_memory,
  cuda_failed,    ///< The detail is a CUresult.
  cublas_failed,  ///< The detail is a cublasStatus_t.
  vulkan_failed,  ///< The detail is a VkResult without its sign, or a `VulkanTrouble`.
};
inline constexpr uint32_t detail_factor = 256;

constexpr int status_of(Failure failure, uint32_t detail = 0) {
  return static_cast<int>(detail * detail_factor + static_cast<uint32_t>(failure));
}
constexpr Failure failure_of(int status) {
  return static_cast<Failure>(static_cast<uint32_t>(status) % detail_factor);
}
constexpr uint32_t detail_of(int status) {
  return static_cast<uint32_t>(status) / detail_factor;
}

}  // namespace sinter::targets::runtime
