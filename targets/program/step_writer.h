#pragma once

#include <span>
#include <string>
#include <vector>

#include "targets/plan/plan.h"
#include "targets/program/program_writer.h"

namespace sinter::targets {

/// A condition on sizes that a program checks.
struct SizeCheck {
  /// Numbered for blame.
  ir::NodeId node = ir::no_node;
  /// A symbol that must keep its bounds, or with an `expectation`, what must not be negative.
  Dim subject;
  std::string expectation = {};
};

/// Turns a plan into a program. A subclass says where things are, in a process or in a C library.
class StepWriter {
 public:
  struct Traits {
    /// The device works while the host goes on, so a bad index shows only when the host waits.
    bool runs_behind = false;
    /// Launches list how far each buffer reaches.
    bool lists_reach = false;
  };

  StepWriter(const StepWriter&) = delete;
  StepWriter& operator=(const StepWriter&) = delete;
  virtual ~StepWriter() = default;

 protected:
  using Kind = ProgramWriter::Kind;

  StepWriter(const Plan& plan, const Traits& traits, std::uint32_t reserved_slots);

  /// Where the allocation of `buffer` starts.
  virtual Operand start_of(const Buffer& buffer, bool is_written) = 0;
  virtual Operand scalar_input(int index) = 0;
  virtual int status_for(const SizeCheck& check) = 0;
  virtual int kernel_of(const KernelLaunch& launch) { return launch.kernel; }
  virtual Operand matmul_workspace() = 0;
  /// The operands of the `call` for a step that the runtime does not know.
  virtual std::vector<Operand> operands_of_call(const Step& step) = 0;

  /// The plan's, and what its program adds.
  Dim arena_bytes() const;
  void add_requirements();
  void add_all_steps() { add_steps(plan_.steps.size()); }
  /// Waits for the device, and ends the program if a kernel has met a bad index.
  void stop_at_bad_index();

  Operand number(const Dim& dim) { return program_.number(dim); }
  Operand address(const Buffer& buffer, bool is_written = false);

  const Plan& plan_;
  ProgramWriter program_;
  /// The address of the word that the host looks at whenever it waits, or 0.
  Operand watched_status_;
  int first_index_status_ = runtime::status_of(runtime::Failure::bad_index);

 private:
  /// Adds the next `count` steps, those nested in them included.
  void add_steps(std::size_t count);
  /// The same, for steps that may not run.
  void add_body(std::size_t count);
  void add_step(Kind kind, const std::vector<Operand>& operands);
  /// The variables that the next `count` steps define.
  std::vector<Dim> defined_in(std::size_t count) const;

  /// Gives the first of the slots that it fills.
  std::uint32_t download(const Operand& source, std::uint32_t bytes);
  /// The steps from the current one on that can read their sizes together.
  std::span<const Step> row_of_reads() const;
  Operand gather(std::span<const Step> row);
  void give_size(const Dim& symbol, const Operand& value, ir::NodeId node);
  void require(const ir::Requirement& requirement);

  void add(const KernelLaunch& launch);
  void add(const MatmulCall& call);
  void add(const Copy& copy);
  void add(const Repeat& repeat);
  void add(const While& loop);
  void add(const Branch& branch);
  void add(const ReadSize& first);
  void add(const SetSizes& step);
  void add(const Require& step);
  void add_call(const Step& step);

  Traits traits_;
  std::size_t reads_ = 0;
  /// The step that is being added is the one before it.
  std::size_t next_step_ = 0;
  std::size_t body_end_ = 0;
  bool has_noted_write_ = false;
};

bool writes_status(const KernelLaunch& launch);

/// The node with that number in `graph`, as messages name it, and a colon.
std::string blame_for(const ir::Graph& graph, ir::NodeId number);

}  // namespace sinter::targets
