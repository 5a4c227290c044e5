#include "targets/run/index_check.h"

#include <algorithm>
#include <atomic>

#include "graph/support/fail.h"
#include "targets/program/bad_index.h"

namespace sinter::targets {
namespace {

std::atomic<std::uint64_t> runs_checked = 0;

const IndexChecks* checks_of(const ir::Storage* storage) {
  const auto* checked = dynamic_cast<const CheckedStorage*>(storage);
  return checked == nullptr ? nullptr : checked->checks.get();
}

}  // namespace

IndexCheck::IndexCheck(const ir::Graph& graph, const std::vector<ir::NodeId>& suspects)
    : suspects_(suspects_at(graph, suspects)), graph_size_(graph.size()), order_(runs_checked++) {}

void IndexCheck::raise() const {
  if (has_failed())
    raise_bad_index(ir::with_those_in_bodies(suspects_, graph_size_), whole_status());
}

IndexChecks inherited_checks(std::span<const Argument> arguments) {
  IndexChecks checks;
  const IndexChecks* previous = nullptr;
  for (const Argument& argument : arguments) {
    const IndexChecks* own = checks_of(argument.storage.get());
    // The outputs of one run share one list, and often come back side by side.
    if (own == nullptr || std::exchange(previous, own) == own) continue;
    checks.insert(checks.end(), own->begin(), own->end());
  }
  std::erase_if(checks, [](const auto& check) { return check->is_clean(); });
  std::ranges::sort(checks, {}, &IndexCheck::order);
  checks.erase(std::unique(checks.begin(), checks.end()), checks.end());
  const auto failed = std::ranges::find_if(checks, &IndexCheck::has_failed);
  if (failed != checks.end()) checks.erase(failed + 1, checks.end());
  return checks;
}

std::vector<ir::StoragePtr> finish_checked(Call& call, int status, IndexChecks checks,
                                           const std::function<void()>& wait) {
  const bool is_bad_index = runtime::failure_of(status) == runtime::Failure::bad_index;
  if (status != 0 && (!is_bad_index || call.plan().finds_sizes)) {
    wait();
    for (const auto& check : checks) check->raise();
    call.raise_if_bad_size(status, call.frame());
    fail_internal("a program has stopped with the status {}", status);
  }
  const auto shared = checks.empty() ? nullptr : std::make_shared<IndexChecks>(std::move(checks));
  std::vector<ir::StoragePtr> outputs = call.finish();
  for (const int output : call.plan().written_outputs)
    dynamic_cast<CheckedStorage&>(*outputs[output]).checks = shared;
  return outputs;
}

void raise_failed_checks(const ir::Storage& storage) {
  if (const IndexChecks* checks = checks_of(&storage)) {
    for (const auto& check : *checks) check->raise();
  }
}

}  // namespace sinter::targets
