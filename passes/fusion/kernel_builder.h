#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "passes/fusion/index.h"
#include "passes/fusion/loop_nest.h"
#include "passes/fusion/lowered_group.h"

namespace sinter::passes {

/// Collects a kernel's instructions while sizes are still Dims, sharing equal ones. `finish` then
/// merges loops and turns each size into an argument.
class KernelBuilder {
 public:
  KernelBuilder(const ir::Graph& graph, const LoopNest& nest);

  IndexSpace& space() { return space_; }
  std::size_t size() const { return drafts_.size(); }

  ValueId scalar(const ScalarArgument& argument, DType dtype);
  ValueId index(const Index& index);
  ValueId elementwise(ir::Op op, DType dtype, std::vector<ValueId> operands);
  ValueId load(ir::NodeId node, const Index& address, ValueId guard);
  /// Takes the node's memory to hold `type`.
  ValueId load_as(const ir::TensorType& type, ir::NodeId node, const Index& address, ValueId guard);
  ValueId reduce(ir::Reduction kind, DType dtype, std::vector<ValueId> operands);
  ValueId running(ir::Reduction kind, DType dtype, ValueId term);
  /// One that starts again from `start` after each `part` steps.
  ValueId running(ir::Reduction kind, DType dtype, ValueId term, ValueId start, const Dim& part);
  ValueId stacked(DType dtype, ValueId term);
  ValueId dot(DType dtype, ValueId left, ValueId right);
  /// `value` as a position below `extent`; a bad one is blamed on `node`.
  ValueId checked(ValueId value, const Dim& extent, const ir::Node& node, ValueId guard);

  /// Conditions. `none` stands for one that always holds.
  ValueId within(ValueId value, const Dim& extent, bool may_stray = false);
  ValueId within(const Index& position, const Dim& extent, bool may_stray = false);
  ValueId both(ValueId a, ValueId b);
  ValueId select(ValueId condition, ValueId then, ValueId otherwise);

  /// Each outer point takes only so many steps of the inner loop.
  void limit_steps(ValueId steps) { group_.kernel.steps = steps; }

  /// Whether computing `value` takes `source`.
  bool needs(ValueId value, ValueId source) const;

  void store(ir::NodeId node, const Index& address, ValueId value, ValueId guard,
             Store::Level level);

  /// Gives nothing if the columns of a matrix product are left as more than two loops.
  std::optional<LoweredGroup> finish();

 private:
  struct Draft {
    Instruction instruction;
    Index address;
    /// What `instruction.argument` will be, unless it is a buffer.
    std::optional<ScalarArgument> argument;
    std::uint32_t failure = 0;
  };
  struct DraftStore {
    Store store;
    Index address;
  };

  ValueId add(Draft draft);
  int buffer_for(ir::NodeId node);
  /// Gives each derived variable of `index` its instruction.
  void compute_variables(const Index& index);
  bool can_merge(int outer, int inner) const;
  void merge_loops();
  Address address_of(const Index& index);

  const ir::Graph& graph_;
  std::vector<LoopNest::Loop> loops_;
  IndexSpace space_;
  LoweredGroup group_;
  std::vector<Draft> drafts_;
  std::vector<DraftStore> stores_;
  std::unordered_map<Hash, ValueId> known_values_;
  std::unordered_map<int, ValueId> variable_values_;
  std::unordered_map<Hash, Address> addresses_;
  /// For each loop, its axis in the kernel, or `none` once it is merged into another.
  std::vector<int> axis_of_loop_;
};

}  // namespace sinter::passes
