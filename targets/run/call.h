#pragma once

#include <algorithm>
#include <span>

#include "targets/host/small_array.h"
#include "targets/run/blocks.h"
#include "targets/run/device_family.h"
#include "targets/run/prepared_plan.h"

namespace sinter::targets {

/// The slots of a program, and room for the operands of one instruction.
class Frame {
 public:
  explicit Frame(const WrittenProgram& program)
      : count_(program.slots), words_(program.slots + program.most_operands) {
    std::fill_n(words_.data(), count_, 0);
  }
  Frame(const WrittenProgram& program, const Frame& other) : Frame(program) {
    std::ranges::copy(other.slots(), words_.data());
  }

  std::uint64_t& operator[](std::uint32_t slot) { return words_[slot]; }
  std::uint64_t operator[](std::uint32_t slot) const { return words_[slot]; }
  std::uint64_t value_of(const Operand& operand) const { return operand.value_in(&words_[0]); }
  std::span<const std::uint64_t> slots() const { return words_.view().first(count_); }

  std::uint64_t* data() { return words_.data(); }
  std::uint64_t* operand_values() { return words_.data() + count_; }

 private:
  std::size_t count_;
  SmallArray<std::uint64_t> words_;
};

/// The part of one run of a plan that is the same on every device.
class Call {
 public:
  /// Checks the call, allocates its results, copies state that cannot be updated in place, and
  /// fills in all of the frame but the arena, the status and the workspace. All that it is given
  /// must outlive it.
  Call(const PreparedPlan& plan, const ir::Graph& graph, std::span<const Argument> arguments,
       const ir::Bindings& bindings, DeviceMemory& memory);

  const PreparedPlan& plan() const { return plan_; }
  Frame& frame() { return frame_; }
  /// Also counts them for `stats()`.
  std::size_t arena_bytes() const;
  /// Null for an output that a step has yet to allocate.
  const ir::StoragePtr& output(int number) const { return held_[number]; }

  void allocate(const Allocate& step, std::int64_t bytes, const Blocks::Submit& submit);
  void release(const Release& step) { blocks_.release(step.block); }

  /// Throws if the program gave `status` for a size, and was using `frame`.
  void raise_if_bad_size(int status, const Frame& frame) const;
  /// For a run that fails: marks the state that it had begun to update in place.
  void note_overwritten() const;
  /// The outputs, after the last step.
  std::vector<ir::StoragePtr> finish();

 private:
  std::size_t size_from(const Operand& bytes) const;
  void take_sizes_and_scalars();
  void take_tensors();

  const PreparedPlan& plan_;
  const ir::Graph& graph_;
  std::span<const Argument> arguments_;
  const ir::Bindings& bindings_;
  DeviceMemory& memory_;
  Frame frame_;
  std::vector<ir::StoragePtr> held_;
  Blocks blocks_;
};

}  // namespace sinter::targets
