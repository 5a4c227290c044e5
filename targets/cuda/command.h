#pragma once

#include <optional>
#include <variant>

#include "targets/cuda/gpu.h"
#include "targets/cuda/ptx_kernel.h"
#include "targets/run/run_steps.h"

namespace sinter::targets::cuda {

/// Without a source, it clears the bytes.
struct CopyBytes {
  CUdeviceptr destination = 0;
  CUdeviceptr source = 0;
  std::size_t bytes = 0;
  friend bool operator==(const CopyBytes&, const CopyBytes&) = default;
};

/// One call that queues work, with all its numbers. Equal commands do the same.
using Command = std::variant<Launch, Product, CudnnCall, AlgorithmCall, CopyBytes>;

/// The context must be current.
void enqueue(Gpu& gpu, const Command& command, CUstream stream);

/// The memory that the libraries work in during one run.
class Workspace {
 public:
  Workspace(MemoryPool& pool, Queue& queue) : pool_(pool), queue_(queue) {}

  /// It moves if it has to grow, which work that is queued already does not mind.
  CUdeviceptr with_room_for(std::size_t bytes) {
    if (!block_ || bytes > bytes_) block_.emplace(pool_, bytes_ = bytes, queue_);
    return block_->pointer();
  }

 private:
  MemoryPool& pool_;
  Queue& queue_;
  std::optional<MemoryPool::Block> block_;
  std::size_t bytes_ = 0;
};

/// Turns the steps of one run into commands, as `run_steps` hands them over.
class CommandWriter final : public StepRunner {
 public:
  using Kernels = std::vector<std::shared_ptr<const PtxKernel>>;

  /// With `joins`, launches share tables where they can.
  CommandWriter(Gpu& gpu, const Kernels& kernels, Workspace& workspace, bool joins)
      : gpu_(gpu), kernels_(kernels), workspace_(workspace), joins_(joins) {}

  void launch(const runtime::Launch& step) override;
  void multiply(const runtime::Matmul& step) override;
  void claim(const ClaimCall& step, const std::uint64_t* operands) override;
  void copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) override {
    commands.emplace_back(CopyBytes{destination, source, bytes});
  }
  void download(runtime::Download& /*download*/) override {
    fail_internal("a recording waits for a value");
  }

  std::vector<Command> commands;

 private:
  void add_algorithm(const ClaimCall& step, const std::uint64_t* operands);
  void add_row(const Launch& launch);

  Gpu& gpu_;
  const Kernels& kernels_;
  Workspace& workspace_;
  bool joins_;
  /// Launches that take more rows yet, and how many each has.
  std::vector<std::pair<Launch, int>> tables_;
};

}  // namespace sinter::targets::cuda
