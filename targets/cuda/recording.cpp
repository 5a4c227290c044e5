#include "targets/cuda/recording.h"

#include <algorithm>

namespace sinter::targets::cuda {
namespace {

/// A graph takes longer to start than a kernel does.
constexpr std::size_t fewest_commands = 3;
/// The GPU runs a graph while the host changes the next one, so the first has few changes.
constexpr int changes_in_first_graph = 6;
constexpr int growth_of_graphs = 3;
/// A change may have been the only one, such as new weights.
constexpr int runs_until_calm = 64;

struct DestroyStream {
  void operator()(CUstream stream) const { driver().cuStreamDestroy.unchecked(stream); }
};

bool can_be_recorded(const Command& command) {
  const auto* call = std::get_if<AlgorithmCall>(&command);
  return call == nullptr || call->routine->can_be_recorded();
}

bool is_alike(const Command& a, const Command& b) {
  const auto* launch = std::get_if<Launch>(&a);
  return a.index() == b.index() && can_be_recorded(a) == can_be_recorded(b) &&
         (launch == nullptr || launch->kernel == std::get<Launch>(b).kernel);
}

CUgraphNode last_node_of(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  driver().stream_capture_info(stream, &status, nullptr, nullptr, &nodes, &count);
  return count == 1 ? nodes[0] : nullptr;
}

}  // namespace

void Recording::Destroy::operator()(CUgraphExec graph) const {
  // The driver puts this off while the graph is running.
  context->clean_up([&] { driver().cuGraphExecDestroy(graph); });
}

void Recording::Destroy::operator()(CUgraph graph) const {
  context->clean_up([&] { driver().cuGraphDestroy(graph); });
}

bool Recording::is_left_out(std::size_t command) const {
  return !can_be_recorded(commands_[command]) ||
         (histories_[command].has_changed && !std::holds_alternative<Launch>(commands_[command]));
}

bool Recording::run(std::vector<Command> commands, CUstream stream) {
  if (!std::ranges::equal(commands, commands_, is_alike)) {
    pieces_.clear();
    histories_.assign(commands.size(), {});
    commands_ = std::move(commands);
    for (const Command& command : commands_) enqueue(gpu_, command, stream);
    return false;
  }
  for (std::size_t i = 0; i < commands.size(); ++i) {
    if (commands[i] == commands_[i]) continue;
    History& history = histories_[i];
    if (!std::holds_alternative<Launch>(commands[i])) {
      if (!history.has_changed) pieces_.clear();
      calm_runs_ = 0;
    }
    history.has_changed = history.is_stale = true;
  }
  commands_ = std::move(commands);
  return repeat(stream);
}

bool Recording::repeat(CUstream stream) {
  calm_runs_ = std::min(calm_runs_, runs_until_calm) + 1;
  if (calm_runs_ == runs_until_calm) {
    for (std::size_t i = 0; i < commands_.size(); ++i) {
      if (!is_left_out(i) || !histories_[i].has_changed) continue;
      histories_[i].has_changed = false;
      pieces_.clear();
    }
  }
  if (pieces_.empty()) record();
  bool has_replayed = false;
  for (const Piece& piece : pieces_) {
    for (std::size_t i = piece.begin; i < piece.end; ++i) {
      if (!piece.graph) {
        enqueue(gpu_, commands_[i], stream);
      } else if (histories_[i].is_stale) {
        std::get<Launch>(commands_[i]).put_in(piece.graph.get(), histories_[i].node);
        histories_[i].is_stale = false;
      }
    }
    if (!piece.graph) continue;
    driver().cuGraphLaunch(piece.graph.get(), stream);
    has_replayed = true;
  }
  return has_replayed;
}

void Recording::record() {
  std::vector<Piece> pieces;
  int most_changes = changes_in_first_graph;
  for (std::size_t begin = 0, end = 0; begin < commands_.size(); begin = end) {
    for (int changes = 0; end < commands_.size() && !is_left_out(end) && changes < most_changes;
         ++end)
      changes += histories_[end].has_changed ? 1 : 0;
    most_changes = std::min(most_changes, 1 << 20) * growth_of_graphs;
    end = std::max(end, begin + 1);
    pieces.push_back(record_piece(begin, end));
  }
  pieces_ = std::move(pieces);
}

Recording::Piece Recording::record_piece(std::size_t begin, std::size_t end) {
  const Destroy destroy{&gpu_.context};
  Piece piece{begin, end, {nullptr, destroy}, {nullptr, destroy}};
  if (end - begin < fewest_commands) return piece;
  // Other threads may use the stream that is to run it. The relaxed mode lets them, and the
  // libraries on this thread, go on allocating.
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  const std::unique_ptr<CUstream_st, DestroyStream> stream_owner(stream);
  driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr failure;
  try {
    for (std::size_t i = begin; i < end; ++i) {
      enqueue(gpu_, commands_[i], stream);
      histories_[i].is_stale = false;
      if (std::holds_alternative<Launch>(commands_[i])) histories_[i].node = last_node_of(stream);
    }
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = driver().cuStreamEndCapture.unchecked(stream, &graph);
  piece.source.reset(graph);
  // Another thread of the program spoils a recording by synchronizing the whole device.
  if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return piece;
  if (failure) std::rethrow_exception(failure);
  check_driver("cuStreamEndCapture", ended);

  CUgraphExec executable = nullptr;
  driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  piece.graph.reset(executable);
  return piece;
}

}  // namespace sinter::targets::cuda
