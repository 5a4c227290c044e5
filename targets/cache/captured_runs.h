#pragma once

#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "targets/run/device_family.h"

namespace sinter::targets {

class CompilingTarget;

/// One run of a graph, which can be repeated: with these handles held, its state is copied and not
/// updated in place.
struct CapturedRun {
  CompilingTarget* target = nullptr;
  ir::Graph graph;
  std::vector<Argument> arguments;
  ir::Bindings bindings;
  /// How many runs of the graph it stands for.
  std::uint64_t runs = 0;
};

/// Collects what this thread runs while it lives.
class RunCapture {
 public:
  RunCapture() : outer_(std::exchange(active, this)) {}
  RunCapture(const RunCapture&) = delete;
  RunCapture& operator=(const RunCapture&) = delete;
  ~RunCapture() { active = outer_; }

  void add(CompilingTarget& target, const Hash& graph_hash, const ir::Graph& graph,
           std::span<const Argument> arguments, const ir::Bindings& bindings) {
    CapturedRun& run = runs_[{&target, graph_hash}];
    // That ends with one from the second half, whose sizes are typical if they grow.
    if (!std::has_single_bit(++run.runs)) return;
    run = {&target, graph, {arguments.begin(), arguments.end()}, bindings, run.runs};
  }

  std::vector<CapturedRun> take() {
    std::vector<CapturedRun> all;
    for (auto& [key, run] : std::exchange(runs_, {})) all.push_back(std::move(run));
    return all;
  }

  static inline constinit thread_local RunCapture* active = nullptr;

 private:
  RunCapture* outer_;
  std::map<std::pair<CompilingTarget*, Hash>, CapturedRun> runs_;
};

}  // namespace sinter::targets
