#pragma once

#include <array>
#include <functional>
#include <list>
#include <mutex>
#include <span>

#include "targets/cuda/recording.h"

namespace sinter::targets::cuda {

/// Keeps the recordings of one plan. Safe to use from many threads.
class Replayer {
 public:
  /// What nearly every command depends on, so that runs which differ in it share no recording.
  using Key = std::array<std::uint64_t, 3>;
  using Write = std::function<std::optional<std::vector<Command>>()>;

  explicit Replayer(Gpu& gpu) : gpu_(gpu) {}

  /// Queues what `write` gives, which must be the same whenever `frame` is, and returns how many
  /// kernels that is. If it gives nothing, so does this. The context must be current.
  std::optional<std::int64_t> run(const Key& key, std::span<const std::uint64_t> frame,
                                  const Write& write, CUstream stream);

 private:
  struct Entry {
    Entry(const Key& given, Gpu& gpu) : key(given), recording(gpu) {}

    Key key;
    /// The driver lets only one thread at a time use a graph.
    std::mutex mutex;
    std::vector<std::uint64_t> frame;
    Recording recording;
  };
  /// A few threads, or a few sizes of arena.
  static constexpr std::size_t max_entries = 16;

  std::shared_ptr<Entry> entry_for(const Key& key);

  Gpu& gpu_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  ///< The most recent first.
};

std::int64_t count_kernels(const std::vector<Command>& commands);

}  // namespace sinter::targets::cuda
