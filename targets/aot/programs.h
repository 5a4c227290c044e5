#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "targets/aot/platform.h"
#include "targets/aot/statuses.h"
#include "targets/aot/stored_tensors.h"
#include "targets/plan/plan.h"
#include "targets/program/program_writer.h"
#include "targets/runtime/library/format.h"

/// What a library's functions do, as programs for its runtime.
namespace sinter::targets::aot {

namespace slot = runtime::library;
using Kind = ProgramWriter::Kind;

struct LibraryProgram {
  WrittenProgram written;
  /// How many of the function's parameters it reads.
  int arguments = 0;
};

/// A C function that runs a program.
struct Function {
  /// What follows the library's name in its symbol.
  std::string name;
  /// It takes a context or not, then this many int64_t, and then pointers.
  bool takes_context = true;
  int sizes = 0;
  /// One for each architecture of the platform, or one for all.
  std::vector<LibraryProgram> programs;
  /// If it multiplies bytes or bf16: those for processors with instructions for that.
  std::map<schedulers::Dots, LibraryProgram> with_dots = {};
};

struct Kernel {
  std::string symbol;
  /// For a GPU: PTX or SPIR-V.
  std::string code;
  std::int64_t shared_bytes = 0;
  bool can_be_split = false;  ///< For Vulkan.
};

/// What the programs of one library share.
struct LibraryParts {
  std::string name;
  Platform platform;
  bool embeds_weights = true;
  StoredTensors stored;
  Statuses statuses;
  std::vector<Function> functions;
  std::vector<Kernel> kernels;
  LibraryProgram mark_state_lost;
  LibraryProgram check_weights;  ///< For a GPU.
  bool has_matmul = false;
  runtime::library::VulkanNeeds vulkan_needs;
  /// The most that any function needs.
  std::int64_t arena_bytes = 0;

  std::int64_t arena_alignment() const {
    return platform.is_cuda() ? 256 : platform.is_vulkan() ? 16 : 64;
  }
  /// GPU kernels move 16 bytes at a time.
  std::int64_t alignment_of(DType dtype) const {
    return platform.is_gpu() ? 16 : static_cast<std::int64_t>(size_of(ir::part_dtype(dtype)));
  }
};

/// Requires that `pointer` is not null, and is aligned. `what` names it in messages.
void require_pointer(ProgramWriter& program, LibraryParts& library, const Operand& pointer,
                     std::int64_t alignment, const std::string& what);
void require_arena(ProgramWriter& program, LibraryParts& library);
/// Requires that the context has weights that fit, and leaves their address in the slot `weights`.
void require_weights(ProgramWriter& program, LibraryParts& library);
/// Requires that the context has state that was set up for this library, and not lost.
void require_state(ProgramWriter& program, LibraryParts& library);
/// Takes the first arguments as the entry's sizes, and requires that they keep their bounds.
void take_sizes(ProgramWriter& program, LibraryParts& library, const Entry& entry);

/// A function that checks indices keeps its `Status` at the start of the arena.
inline Operand report_member(std::int64_t offset) {
  return value_in(runtime::arena, static_cast<std::int64_t>(offsetof(Status, report)) + offset);
}

LibraryProgram state_init_program(LibraryParts& library);
LibraryProgram lost_state_program();
LibraryProgram weights_program(LibraryParts& library);
/// Takes pointers for the index and the extent of the last report.
LibraryProgram bad_index_program(LibraryParts& library);
/// Takes the entry's sizes, and a pointer for the greatest of `arenas`.
LibraryProgram arena_bytes_program(LibraryParts& library, const Entry& entry,
                                   const std::vector<Dim>& arenas);

struct EntryProgram {
  LibraryProgram program;
  /// All that it touches of the arena, in terms of the call's sizes.
  Dim arena_bytes;
};
/// Checks the arguments, and runs `plan`, whose kernels have these numbers in the library.
/// `first_index_status` is from `index_statuses`.
EntryProgram entry_program(LibraryParts& library, const Entry& entry, const Plan& plan,
                           const std::vector<int>& kernels, int first_index_status);

/// Reserves a status for each value of the status word, and gives the one for 0.
int index_statuses(LibraryParts& library, const Entry& entry);

}  // namespace sinter::targets::aot
