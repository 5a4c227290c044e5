#include "frontend/viewer/explain.h"

#include <algorithm>

#include "frontend/viewer/inspection.h"
#include "frontend/viewer/labels.h"
#include "graph/support/fail.h"
#include "schedulers/rules/libraries.h"
#include "targets/target.h"

namespace sinter {
namespace viewer {
namespace {

/// Such as "x f32[2, 3]" or "%12 f32[3]".
std::string values_text(const ir::Graph& graph, const std::vector<ir::NodeId>& nodes) {
  std::string list;
  for (const ir::NodeId id : nodes) {
    const ir::Node& node = graph[id];
    list += text("{}{} {}", list.empty() ? "" : ", ",
                 node.op == ir::Op::input ? input_name(graph, node) : text("%{}", id), node.type);
  }
  return list.empty() ? "nothing" : list;
}

/// When a kernel that lies in another runs.
std::string runs_text(const Inspection& inspection, const KernelFacts& kernel) {
  const KernelFacts& holder = inspection.kernels[kernel.holder];
  const ir::Node& call = holder.main_operation();
  switch (call.op) {
    case ir::Op::scan:
      return text(
          "in each of the {} of kernel {}",
          counted(inspection.bindings.evaluate(call.get<ir::ScanAttributes>().length), "step"),
          kernel.holder);
    case ir::Op::while_loop: return text("in each step of kernel {}", kernel.holder);
    case ir::Op::cond:
      return text("if kernel {} takes the branch \"{}\"", kernel.holder,
                  body_name(call.op, kernel.report - holder.group->bodies.data()));
    default: return text("as a part of kernel {}", kernel.holder);
  }
}

std::string kernel_text(const Inspection& inspection, int number) {
  const KernelFacts& kernel = inspection.kernels[number];
  const ir::Graph& graph = kernel.graph();
  const targets::FusionReport::Group& group = *kernel.group;
  std::string indent;
  for (int outer = kernel.holder; outer != passes::none; outer = inspection.kernels[outer].holder)
    indent += "    ";
  std::string result = text("\n{}kernel {}: {}\n", indent, number, on_one_line(kernel.title()));
  const auto add = [&](const char* heading, const std::string& words) {
    result += text("{}  {:<11}{}\n", indent, heading, on_one_line(words));
  };
  if (kernel.holder != passes::none) add("runs", runs_text(inspection, kernel));

  std::vector<std::string> calls;
  for (const ir::NodeId id : group.nodes) {
    const ir::Op op = graph[id].op;
    const bool is_free = ir::is_view(op) || ir::info(op).op_class == ir::OpClass::source;
    if (is_free && id != kernel.main) continue;
    const std::string call = ir::describe(graph[id]);
    if (std::ranges::count(calls, call) != 0) continue;
    add(calls.empty() ? "computes" : "", call);
    calls.push_back(call);
  }
  std::string schedule = group.schedule;
  for (const auto& [name, value] : group.parameters) schedule += text(", {} {}", name, value);
  add("schedule", schedule);
  add("reads", values_text(graph, group.reads));
  add("writes", values_text(graph, group.writes));
  if (group.bodies.empty()) {
    add("work",
        text("{} moved, {} operations", bytes_text(static_cast<double>(kernel.work.bytes())),
             count_text(static_cast<double>(kernel.work.operations))));
  }
  for (const Neighbour& neighbour : kernel.neighbours) {
    add("apart from",
        text("kernel {}, which {}: {}", neighbour.kernel, neighbour.relation, neighbour.reason));
  }
  return result;
}

}  // namespace

std::string library_text(const targets::FusionReport& report,
                         const schedulers::DeviceDescription& device) {
  std::string result;
  if (device.libraries != nullptr) {
    for (const std::string& absence : device.libraries->absences())
      result += on_one_line(absence) + "\n";
  }
  for (const auto* notes : {&report.declined, &report.passed_over}) {
    for (const auto& [operation, reason] : *notes)
      result +=
          on_one_line(text("{} runs in Sinter's kernels, because {}", operation, reason)) + "\n";
  }
  return result;
}

}  // namespace viewer

std::string explain(const Graph& graph, const ExplainOptions& options) {
  using namespace viewer;
  const Inspection inspection(graph, options);
  const std::string sizes = graph.symbols().empty() ? "" : ", at " + inspection.bindings.describe();
  const auto arena = inspection.bindings.evaluate(inspection.built.plan.arena_bytes);
  std::string result = text("{} in {} on {}, with an arena of {}{}\n",
                            counted(static_cast<std::int64_t>(graph.op_count()), "operation"),
                            counted(std::ssize(inspection.kernels), "kernel"), inspection.device,
                            bytes_text(static_cast<double>(arena)), sizes);
  for (const auto& [operation, reason] : inspection.report().near_misses)
    result += on_one_line(text("{} stays in primitives: {}", operation, reason)) + "\n";
  result += library_text(inspection.report(), targets::describe(inspection.device));
  for (int number = 0; number < std::ssize(inspection.kernels); ++number) {
    result += kernel_text(inspection, number);
  }
  return result;
}

}  // namespace sinter
