#include "schedulers/rules/algorithm_library.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "passes/claims/algorithms.h"

namespace sinter::schedulers {
namespace {

void add_choices(Hasher& hasher, AlgorithmLibraries libraries, const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes) {
    if (passes::algorithm_of(node) != nullptr) {
      const AlgorithmLibrary* library = choose_library(libraries, graph, node).library;
      hasher.add(std::string_view(library != nullptr ? library->name() : ""));
      if (library != nullptr) continue;
    }
    std::vector<ir::Body> bodies = ir::bodies_of(node.attributes);
    if (node.op == ir::Op::custom_vjp) bodies.pop_back();  // No plan runs `backward`.
    for (const ir::Body& body : bodies) add_choices(hasher, libraries, *body);
  }
}

}  // namespace

const AlgorithmLibrary::Presence& AlgorithmLibrary::presence() const {
  const std::lock_guard lock(mutex_);
  try {
    if (!presence_ && !fixed_settings().algorithm_libraries)
      fail("the setting algorithm_libraries is off");
    if (!presence_) presence_ = {true, open()};
  } catch (const Error& error) {
    presence_ = {false, error.what()};
  }
  return *presence_;
}

AlgorithmChoice choose_library(AlgorithmLibraries libraries, const ir::Graph& graph,
                               const ir::Node& node) {
  const ir::Parameters& parameters = *passes::algorithm_of(node);
  std::vector<ir::TensorType> operands;
  operands.reserve(node.operands.size());
  for (const ir::NodeId operand : node.operands) operands.push_back(graph[operand].type);
  if (std::ranges::any_of(operands, [](const ir::TensorType& type) { return type.bytes() == 0; }))
    return {};
  std::string reasons;
  for (const AlgorithmLibrary* library : libraries) {
    if (!library->knows(parameters)) continue;
    const AlgorithmLibrary::Objection objection = library->objection_to(parameters, operands);
    if (!objection && library->presence().is_present) return {library, ""};
    reasons += text("{}{} {}", reasons.empty() ? "" : ", and ", library->name(),
                    objection ? *objection : "is not used: " + library->presence().detail);
  }
  return {nullptr, reasons};
}

Hash hash_of_choices(AlgorithmLibraries libraries, const ir::Graph& graph) {
  Hasher hasher;
  if (!libraries.empty()) add_choices(hasher, libraries, graph);
  return hasher.finish();
}

std::string summary_of(AlgorithmLibraries libraries) {
  std::string summary;
  for (const AlgorithmLibrary* library : libraries) {
    const auto& [is_present, detail] = library->presence();
    summary += is_present ? text(", with {} {}", library->name(), detail)
                          : text(", without {}", library->name());
  }
  return summary;
}

const AlgorithmLibrary& library_named(AlgorithmLibraries libraries, std::string_view name) {
  for (const AlgorithmLibrary* library : libraries) {
    if (library->name() == name) return *library;
  }
  fail_internal("a plan for another device calls {}", name);
}

}  // namespace sinter::schedulers
