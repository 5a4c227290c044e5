#include "targets/plan/tables.h"

#include <algorithm>
#include <set>

#include "graph/types/symbolic.h"

namespace sinter::targets {
namespace {

/// A table costs each block a search, and a second kernel to compile.
constexpr std::size_t least_launches_saved = 3;
/// Bounds the comparisons for each launch.
constexpr std::size_t longest_run = 256;

bool may_overlap(const BufferUse& a, const BufferUse& b) {
  const Buffer& first = a.buffer;
  const Buffer& second = b.buffer;
  return first.allocation == second.allocation && first.index == second.index &&
         !ir::known_at_most(first.offset + a.bytes, second.offset) &&
         !ir::known_at_most(second.offset + b.bytes, first.offset);
}

bool depend(const KernelLaunch& first, const KernelLaunch& second) {
  return std::ranges::any_of(first.buffers, [&](const BufferUse& a) {
    return std::ranges::any_of(second.buffers, [&](const BufferUse& b) {
      return (a.is_written || b.is_written) && may_overlap(a, b);
    });
  });
}

}  // namespace

void join_launches(std::vector<Step>& steps,
                   const std::function<bool(const KernelLaunch&)>& can_join,
                   const std::function<int(int)>& table_kernel) {
  std::vector<KernelLaunch*> run;
  const auto end_run = [&] {
    std::set<int> kernels;
    for (const KernelLaunch* launch : run) kernels.insert(launch->kernel);
    if (run.size() >= kernels.size() + least_launches_saved) {
      for (KernelLaunch* launch : run) {
        launch->kernel = table_kernel(launch->kernel);
        launch->table = launch == run.back() ? Table::ends : Table::continues;
      }
    }
    run.clear();
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    auto* launch = std::get_if<KernelLaunch>(&steps[i]);
    const bool joins = launch != nullptr && launch->table == Table::none && can_join(*launch);
    if (!joins || run.size() == longest_run ||
        std::ranges::any_of(run,
                            [&](const KernelLaunch* other) { return depend(*other, *launch); }))
      end_run();
    if (joins) run.push_back(launch);
    // A body has had its turn, when it was planned.
    if (const auto* loop = std::get_if<Repeat>(&steps[i])) {
      i += loop->steps;
    } else if (const auto* test = std::get_if<While>(&steps[i])) {
      i += test->steps;
    } else if (const auto* branch = std::get_if<Branch>(&steps[i])) {
      i += branch->then_steps + branch->otherwise_steps;
    }
  }
  end_run();
}

}  // namespace sinter::targets
