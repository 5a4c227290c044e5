#pragma once

#include <cstdint>
#include <vector>

#include "targets/program/step_writer.h"

namespace sinter::targets {

/// A plan as a process runs it: its program, and what a `Call` needs to fill in the frame. All that
/// is constant is worked out once, here.
struct PreparedPlan {
  static constexpr std::uint32_t status_slot = runtime::first_free_slot;
  static constexpr std::uint32_t workspace_slot = status_slot + 1;
  /// For anything else that a device's work depends on.
  static constexpr std::uint32_t device_slot = workspace_slot + 1;
  static constexpr int not_held = -1;

  struct ScalarSlot {
    int input = 0;
    DType dtype = f32;
    std::uint32_t slot = 0;
  };
  /// An input or a result.
  struct Allocation {
    int index = 0;
    Operand bytes;
    std::uint32_t slot = 0;
    bool is_written = false;
    int holder = not_held;  ///< Its place among what a call holds: the outputs, and then the rest.
    bool is_allocated_by_step = false;
  };
  struct Alias {
    int output = 0;
    int holder = 0;
  };
  struct Check {
    SizeCheck check;
    /// The variables in it, for the message.
    std::vector<std::pair<Dim, Operand>> sizes;
  };
  /// A routine of a library, whose sizes are known once the prologue has run.
  struct EarlyClaim {
    std::size_t call = 0;
    /// The extents and then the strides of each tensor.
    std::vector<Operand> sizes;
  };

  PreparedPlan(const Plan& plan, const ir::Graph& graph, const StepWriter::Traits& traits);

  WrittenProgram program;
  std::vector<std::pair<Dim, std::uint32_t>> sizes;
  std::vector<ScalarSlot> scalars;
  std::vector<Allocation> inputs;  ///< Only those that the plan uses.
  std::vector<Allocation> results;
  std::vector<std::uint32_t> block_slots;
  std::vector<Alias> aliases;  ///< Outputs that repeat an earlier one.
  /// The outputs that a call writes, each allocation once. The others are inputs, handed back.
  std::vector<int> written_outputs;
  Operand arena_bytes;
  /// By the detail of their status, less one.
  std::vector<Check> checks;
  /// The first operand of a `call` instruction picks one. The rest are, for
  ///
  ///     Collective: source, destination, count
  ///     Print:      source, extents
  ///     ClaimCall:  the address of each tensor, and then the sizes as `EarlyClaim` has them
  ///     Allocate:   bytes
  std::vector<Step> calls;
  std::vector<EarlyClaim> early_claims;

  std::size_t steps = 0;
  std::size_t arguments = 0;
  std::size_t outputs = 0;
  std::size_t holders = 0;
  bool uses_status = false;
  /// False if no step touches the arena. One that does may still need 0 bytes of it.
  bool uses_arena = false;
  bool has_products = false;
  bool has_claims = false;
  bool has_repeats = false;
  /// A run that stops early may then not know the sizes of its outputs.
  bool finds_sizes = false;
  /// Whether the frame, once the prologue has run, decides all that the device is asked to do.
  bool is_foreseeable = true;
};

}  // namespace sinter::targets
