#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "passes/memory/arena.h"
#include "passes/raise.h"
#include "schedulers/rules/kernel_source.h"
#include "targets/plan/plan.h"
#include "targets/winners/winners.h"

namespace sinter::targets {

struct PlanOptions {
  /// Without it, each primitive that computes is a kernel of its own.
  bool fuses = true;
  /// Called with the name and the result of each pass before fusion, though not for bodies.
  std::function<void(const char*, const ir::Graph&)> after_pass = nullptr;
  /// If null, those of the tuning file.
  std::shared_ptr<const Winners> winners = nullptr;
  bool keeps_sites = false;
  /// Called with each claim that its library does not take, and the reason.
  std::function<void(const ir::Node&, const std::string&)> when_declined = nullptr;
  passes::NearMiss when_nearly_raised = nullptr;
  bool chains_stencils = true;
  /// Called with each algorithm that a library knows but does not take, and the reason.
  std::function<void(const ir::Node&, const std::string&)> when_passed_over = nullptr;
};

/// The graph that fusion starts from: composites inlined, simplified, and with the ops that
/// `device` has no schedule for rewritten.
ir::Graph optimize(const ir::Graph& graph, const schedulers::DeviceDescription& device,
                   const PlanOptions& options = {});

/// What fusion decided, for people to read. Node ids are those of `graph`.
struct FusionReport {
  struct Group {
    std::vector<ir::NodeId>
        nodes;  ///< All that it computes. A cheap node may be in several groups.
    std::vector<ir::NodeId> reads;  ///< Inputs, and results of earlier groups.
    std::vector<ir::NodeId> writes;
    std::string schedule;  ///< Such as "row_reduction".
    std::vector<std::pair<std::string, std::string>> parameters;
    /// Its steps in the plan, and where each of `writes` lies after them.
    int first_step = 0;
    int end_step = 0;
    std::vector<Buffer> written_to;
    /// Those of a control op, or the parts of a routine that has several kernels.
    std::vector<FusionReport> bodies;
  };
  struct Refusal {
    int first_group = 0;
    int second_group = 0;
    std::string reason;
  };
  ir::Graph graph;
  std::vector<Group> groups;  ///< In the order in which they run.
  std::vector<Refusal> refusals;
  /// The operations, in bodies too, that a library objected to, and that our own kernels do
  /// instead.
  struct Declined {
    std::string operation;
    std::string reason;
    friend bool operator==(const Declined&, const Declined&) = default;
  };
  std::vector<Declined> declined;
  /// The same for algorithms. These reasons last, so they do not keep a plan from being stored.
  std::vector<Declined> passed_over;
  /// What came close to a named operation, and why it stays in primitives.
  std::vector<Declined> near_misses;
  /// Their lifetimes count groups.
  std::vector<passes::Lifetime> arena_blocks;
  /// For a body: how many steps of its group come before its own, which count from 0.
  int first_step = 0;
};

struct BuiltPlan {
  Plan plan;
  std::vector<schedulers::KernelSource> sources;  ///< One for each of `plan.kernels`.
  FusionReport report;

  /// What a launch was scheduled from, so that the tuner can do that again.
  struct Site {
    std::string key;
    passes::LoweredGroup group;
  };
  std::vector<Site> sites;
};

/// The whole road from a graph to a plan. It compiles nothing and needs no device.
BuiltPlan build_plan(const ir::Graph& graph, const schedulers::DeviceDescription& device,
                     const PlanOptions& options = {});

}  // namespace sinter::targets
