#pragma once

#include <sinter/dtype.h>

#include <memory>
#include <span>
#include <vector>

#include "graph/claim.h"

struct cudnnContext;
struct CUstream_st;

/// All that needs cuDNN's headers, which are slow to compile.
namespace sinter::targets::cuda {

/// False unless the build has cuDNN's headers, and version 9.5 or later is installed.
bool open_cudnn();
/// For the context that is current.
cudnnContext* new_cudnn_handle();

struct CudnnProblem {
  struct Tensor {
    DType dtype = f32;
    std::vector<std::int64_t> extents;
    std::vector<std::int64_t> strides;
  };
  ir::Claim claim;
  std::vector<Tensor> tensors;  ///< The operands, then the results.
  bool allows_tf32 = false;
};

class CudnnRoutine {
 public:
  virtual ~CudnnRoutine() = default;
  virtual std::size_t workspace_bytes() const = 0;
  virtual void enqueue(cudnnContext* handle, CUstream_st* stream, std::span<void* const> addresses,
                       void* workspace) const = 0;
};

std::shared_ptr<const CudnnRoutine> make_cudnn_routine(cudnnContext* handle, CudnnProblem problem);

}  // namespace sinter::targets::cuda
