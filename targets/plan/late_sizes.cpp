#include "targets/plan/late_sizes.h"

#include <algorithm>

#include "graph/support/fail.h"

namespace sinter::targets {
namespace {

/// A process plans for a bound up to this. Larger ones are mostly far above what a run needs.
constexpr std::int64_t most_planned_bytes = 256 << 10;

}  // namespace

LateSizes::LateSizes(const ir::Graph& graph, bool allocates) {
  if (allocates) return;
  for (const Dim& size : limits_.emplace(graph).unbounded()) {
    fail(
        "values decide the dimension {0}, and it has no upper bound, so no arena would be large "
        "enough; give it one with `--dim {0}=0..HIGH` or Graph::with_dims",
        size);
  }
}

std::optional<Dim> LateSizes::room_for(const Dim& bytes) const {
  if (!ir::has_found_symbol(bytes)) return bytes;
  if (allocates()) {
    const std::int64_t most = bytes.upper_bound();
    return most <= most_planned_bytes ? std::optional<Dim>(std::max<std::int64_t>(most, 0))
                                      : std::nullopt;
  }
  const std::optional<Dim> most = limits_->greatest(bytes);
  if (!most) fail("cannot find a bound for {} bytes; bound its dimensions more tightly", bytes);
  return max(*most, 0);
}

bool LateSizes::is_known(const Dim& dim) const {
  if (!ir::has_found_symbol(dim)) return true;
  std::vector<Dim> symbols;
  ir::collect_symbols(dim, symbols);
  return std::ranges::all_of(symbols, [&](const Dim& symbol) {
    return !ir::has_found_symbol(symbol) || std::ranges::find(known_, symbol) != known_.end();
  });
}

void LateSizes::define(const std::vector<Dim>& sizes) {
  known_.insert(known_.end(), sizes.begin(), sizes.end());
}

void LateSizes::assign(std::vector<Step>& steps, const std::vector<Dim>& sizes,
                       const std::vector<Dim>& values, const ir::Node& blamed) {
  SetSizes step{.node = blamed.origin.traced};
  std::vector<Require> checks;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (!is_known(sizes[i])) {
      step.symbols.push_back(sizes[i]);
      step.values.push_back(values[i]);
      define({sizes[i]});
      continue;
    }
    const Dim gap = sizes[i] - values[i];
    checks.push_back(
        {{min(gap, -gap), step.node, text("expected {} to be {}", values[i], sizes[i])}});
  }
  if (!step.symbols.empty()) steps.emplace_back(std::move(step));
  steps.insert(steps.end(), checks.begin(), checks.end());
}

void LateSizes::check(std::vector<Step>& steps, std::vector<ir::Requirement>& open) const {
  std::erase_if(open, [&](const ir::Requirement& requirement) {
    if (!is_known(requirement.slack)) return false;
    steps.emplace_back(Require{requirement});
    return true;
  });
}

}  // namespace sinter::targets
