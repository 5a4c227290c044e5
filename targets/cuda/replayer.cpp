#include "targets/cuda/replayer.h"

#include <algorithm>

#include "targets/counters.h"

namespace sinter::targets::cuda {
namespace {

struct DestroyStream {
  void operator()(CUstream stream) const { driver().cuStreamDestroy.unchecked(stream); }
};
struct DestroyGraph {
  void operator()(CUgraph graph) const { driver().cuGraphDestroy.unchecked(graph); }
};

}  // namespace

void Replayer::Destroy::operator()(CUgraphExec graph) const {
  // The driver puts this off while the graph is running.
  context->clean_up([&] { driver().cuGraphExecDestroy(graph); });
}

std::int64_t Replayer::run(std::span<const std::uint64_t> key, const Enqueue& enqueue) {
  {
    const std::lock_guard lock(mutex_);
    Recording* recording = recall(key);
    if (recording != nullptr && !recording->graph) record(*recording, enqueue);
    if (recording != nullptr && recording->graph) {
      driver().cuGraphLaunch(recording->graph.get(), context_.stream());
      counters.plans_replayed.add();
      return recording->launches;
    }
  }
  return enqueue(context_.stream());
}

Replayer::Recording* Replayer::recall(std::span<const std::uint64_t> key) {
  const auto found = std::find_if(recordings_.begin(), recordings_.end(), [&](const Recording& r) {
    return std::equal(key.begin(), key.end(), r.key.begin(), r.key.end());
  });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    return &recordings_.front();
  }
  if (recordings_.size() == max_recordings) recordings_.pop_back();
  recordings_.push_front({{key.begin(), key.end()}, {nullptr, Destroy{&context_}}});
  return nullptr;
}

void Replayer::record(Recording& recording, const Enqueue& enqueue) const {
  // Recording the shared stream would swallow other threads' work. The relaxed mode lets them, and
  // cuBLASLt on this thread, go on allocating.
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  const std::unique_ptr<CUstream_st, DestroyStream> stream_owner(stream);
  driver().cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  std::exception_ptr failure;
  try {
    recording.launches = enqueue(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph graph = nullptr;
  const CUresult ended = driver().cuStreamEndCapture.unchecked(stream, &graph);
  const std::unique_ptr<CUgraph_st, DestroyGraph> graph_owner(graph);
  // Another thread of the program spoils a recording by synchronizing the whole device. Nothing has
  // run yet, so this call launches its steps one by one, and the next records again.
  if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return;
  if (failure) std::rethrow_exception(failure);
  check_driver("cuStreamEndCapture", ended);

  CUgraphExec executable = nullptr;
  driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  recording.graph.reset(executable);
}

}  // namespace sinter::targets::cuda
