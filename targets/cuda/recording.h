#pragma once

#include "targets/cuda/command.h"

namespace sinter::targets::cuda {

/// A list of commands as CUDA graphs, which can follow changes in that list. One of our kernels is
/// changed in its graph. Any other command that changes, or cannot be recorded, is queued by itself
/// between two graphs. The context must be current in each call but the destructor.
class Recording {
 public:
  explicit Recording(Gpu& gpu) : gpu_(gpu) {}

  /// Queues `commands`. The first list of its kind is only noted, since recording costs more than
  /// a run. Returns whether any graph was launched.
  bool run(std::vector<Command> commands, CUstream stream);
  /// The same for the commands of the last run.
  bool repeat(CUstream stream);
  const std::vector<Command>& commands() const { return commands_; }

 private:
  struct Destroy {
    const Context* context;
    void operator()(CUgraphExec graph) const;
    void operator()(CUgraph graph) const;
  };
  /// Without a graph, its commands are queued one by one.
  struct Piece {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::unique_ptr<CUgraph_st, Destroy> source;
    std::unique_ptr<CUgraphExec_st, Destroy> graph;
  };
  struct History {
    bool has_changed = false;
    /// Its graph still holds an earlier form.
    bool is_stale = false;
    CUgraphNode node = nullptr;
  };

  bool is_left_out(std::size_t command) const;
  void record();
  Piece record_piece(std::size_t begin, std::size_t end);

  Gpu& gpu_;
  std::vector<Command> commands_;
  std::vector<History> histories_;
  std::vector<Piece> pieces_;
  /// Runs since a command that is left out has changed.
  int calm_runs_ = 0;
};

}  // namespace sinter::targets::cuda
