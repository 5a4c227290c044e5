#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "passes/fusion/fuse.h"
#include "schedulers/rules/device_rules.h"
#include "targets/plan/build_plan.h"
#include "targets/plan/late_sizes.h"

namespace sinter::targets {

/// Plans a graph, and the bodies within it, over one table of kernels.
class Planner {
 public:
  Planner(const ir::Graph& graph, const schedulers::DeviceDescription& device, BuiltPlan& built,
          const PlanOptions& options)
      : device(device),
        rules(schedulers::rules_for(device)),
        sizes(graph, device.allocates),
        built_(built),
        fuses_(options.fuses),
        keeps_sites_(options.keeps_sites),
        winners_(options.winners ? options.winners : stored_winners(device)) {}

  /// `graph` is optimized. The result has neither kernels nor requirements of its own: a step
  /// checks each of `open` as soon as it can be. It allocates the results whose sizes are not known
  /// at its start, if the device does that.
  Plan plan(const ir::Graph& graph, std::vector<ir::Requirement> open, FusionReport& report);
  /// The same for a body of `call`, which it optimizes into `report.graph`.
  Plan plan_body(const ir::Graph& body, const ir::Node& call, std::vector<ir::Requirement> open,
                 FusionReport& report);

  /// Reports that our own kernels compute `node`, because a library objects to it.
  void note_declined(const ir::Node& node, const std::string& reason);
  /// The same for an algorithm.
  void note_passed_over(const ir::Node& node, const std::string& reason);
  /// What the tuner has settled for a group that has no schedule yet.
  schedulers::Choices choices_for(const passes::LoweredGroup& group) const;
  /// The value of `KernelLaunch::site` for such a group.
  int add_site(const passes::LoweredGroup& group);

  /// A launch without its arguments or the place of its scratch.
  KernelLaunch launch_of(passes::Kernel kernel, const schedulers::ScheduledKernel& scheduled);

  KernelLaunch launch_of(schedulers::KernelSource source,
                         const schedulers::ScheduledKernel& scheduled);
  /// A symbol that counts up to `times` and differs from those of the loops around it.
  Dim counter_below(const Dim& times) const;

  const schedulers::DeviceDescription& device;
  const std::unique_ptr<schedulers::DeviceRules> rules;
  LateSizes sizes;
  /// Whether bodies are searched for chains of stencils.
  bool chains_stencils = true;

 private:
  void use_tables(Plan& plan);

  BuiltPlan& built_;
  bool fuses_;
  bool keeps_sites_;
  std::shared_ptr<const Winners> winners_;
  std::unordered_map<Hash, int> kernel_numbers_;
  int depth_ = 0;
};

/// What an opaque op does. Input i is its operand i, result i is the i-th node that its group
/// writes, and the arena is its workspace. It allocates the results whose sizes it defines, unless
/// room is planned for them.
struct Procedure {
  std::vector<Step> steps;
  Dim workspace_bytes;
  std::vector<FusionReport> bodies = {};

  static Buffer operand(int index) { return {Buffer::Allocation::input, index, 0}; }
  Buffer reserve(const Dim& bytes);
  /// `report` is of the steps that are added next.
  void add_report(FusionReport report);
};

/// Memory for `bytes`, which are known by now: in the workspace, or a block that the caller
/// releases.
Buffer temporary(Planner& planner, Procedure& procedure, const Dim& bytes);

/// Adds the steps of `body`, a part of `call`, given where its inputs are and where its outputs
/// must end up. Their sizes are known before it runs.
void add_body(Planner& planner, Procedure& procedure, const ir::Graph& body, const ir::Node& call,
              const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs);
/// The same for the first of its outputs. Gives where each of the others lies: in an input, in the
/// workspace, or in a block that the caller releases.
std::vector<Buffer> add_body_keeping(Planner& planner, Procedure& procedure, const ir::Graph& body,
                                     const ir::Node& call, const std::vector<Buffer>& inputs,
                                     const std::vector<Buffer>& outputs,
                                     std::vector<ir::Requirement> open);

Procedure plan_control(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group);
Procedure plan_user_kernel(Planner& planner, const ir::Graph& graph,
                           const passes::FusedGroup& group);
Procedure plan_attention(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group);
Procedure plan_stencils(Planner& planner, const ir::Graph& graph, const passes::FusedGroup& group);
Procedure plan_claim(const ir::Graph& graph, const passes::FusedGroup& group);
Procedure plan_fourier(Planner& planner, const ir::TensorType& operand, const ir::Node& node);
/// It only starts; whoever adds it must add the Await.
Procedure plan_collective(const ir::Node& node);
Procedure plan_size(Planner& planner, const ir::Node& node);
Procedure plan_print(const ir::Graph& graph, const ir::Node& node);
Procedure plan_sort(Planner& planner, const ir::Graph& graph, const ir::Node& node);

/// Adds what a Halide pipeline takes on a CPU after its tensors and its sizes.
void add_pipeline_arguments(KernelLaunch& launch, const std::vector<ScalarArgument>& extents,
                            const ir::Node& blamed);

/// Appends `steps`, with each buffer moved to where `start_of` says that its allocation starts.
void append_steps(std::vector<Step>& destination, std::vector<Step> steps,
                  const std::function<Buffer(const Buffer&)>& start_of);

}  // namespace sinter::targets
