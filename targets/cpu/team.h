#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "schedulers/codegen/entry.h"

namespace sinter::targets {

/// One kernel launch.
struct Job {
  schedulers::CpuKernel kernel = nullptr;
  const std::uint64_t* arguments = nullptr;
  /// Worker w has `scratch_bytes` at `scratch + w * scratch_bytes`.
  std::byte* scratch = nullptr;
  std::int64_t scratch_bytes = 0;
  std::int64_t tasks = 0;
  std::int64_t grain = 1;
};

/// The threads that share the kernels of one run: the caller, and helpers borrowed from oneTBB.
///
/// Waking a thread takes as long as many kernels do, so a helper stays for the next launch, of
/// this run or the next, until there has been none for a while. The caller never waits for a
/// helper to arrive: what no one else has begun, it does itself.
class Team {
 public:
  /// Costs nothing until a job is worth sharing.
  explicit Team(int workers) : workers_(workers) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    if (shared_) leave();
  }

  /// Does each task once. Returns 0, or the code of a call of the kernel that failed.
  int run(const Job& job) {
    if (workers_ == 1 || job.tasks / 2 < job.grain) {
      return job.kernel(job.arguments, job.scratch, 0, job.tasks);
    }
    return share(job);
  }

  /// Does the tasks from `begin` up to `end`, with scratch that is aligned to 64 bytes.
  using Tasks = std::function<void(std::int64_t begin, std::int64_t end, std::byte* scratch)>;
  /// The same for code of the host's. Each thread has `scratch_bytes` of its own. If any call
  /// throws, so does this, once all have ended.
  void for_each(std::int64_t tasks, std::int64_t grain, std::int64_t scratch_bytes,
                const Tasks& work);
  int workers() const { return workers_; }

 private:
  class Shared;
  int share(const Job& job);
  void leave();

  int workers_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace sinter::targets
