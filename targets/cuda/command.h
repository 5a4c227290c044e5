#pragma once

#include <variant>

#include "targets/cuda/gpu.h"
#include "targets/cuda/ptx_kernel.h"

namespace sinter::targets::cuda {

/// Without a source, it clears the bytes.
struct CopyBytes {
  CUdeviceptr destination = 0;
  CUdeviceptr source = 0;
  std::size_t bytes = 0;
  friend bool operator==(const CopyBytes&, const CopyBytes&) = default;
};

/// One call that queues work, with all its numbers. Equal commands do the same.
using Command = std::variant<Launch, Product, CudnnCall, CopyBytes>;

/// The context must be current.
void enqueue(Gpu& gpu, const Command& command, CUstream stream);

/// Turns the steps of one run into commands, as `run_steps` hands them over.
class CommandWriter {
 public:
  using Kernels = std::vector<std::shared_ptr<const PtxKernel>>;

  /// `workspace` is for the libraries. With `joins`, launches share tables where they can.
  CommandWriter(Gpu& gpu, const Kernels& kernels, const Frame& frame, CUdeviceptr workspace,
                bool joins)
      : gpu_(gpu), kernels_(kernels), frame_(frame), workspace_(workspace), joins_(joins) {}

  void run(const PreparedLaunch& step);
  void run(const PreparedMatmul& step);
  void run(const PreparedClaim& step);
  void run(const PreparedCopy& step);

  std::vector<Command> commands;

 private:
  void add_row(const Launch& launch);

  Gpu& gpu_;
  const Kernels& kernels_;
  const Frame& frame_;
  CUdeviceptr workspace_;
  bool joins_;
  /// Launches that take more rows yet, and how many each has.
  std::vector<std::pair<Launch, int>> tables_;
};

}  // namespace sinter::targets::cuda
