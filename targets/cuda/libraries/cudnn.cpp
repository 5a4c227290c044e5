#include "targets/cuda/libraries/cudnn.h"

#include "graph/support/fail.h"
#include "graph/support/settings.h"

namespace sinter::targets::cuda {

class Cudnn::Lease {
 public:
  explicit Lease(Cudnn& owner) : owner_(owner) {
    const std::lock_guard lock(owner.mutex_);
    if (owner.idle_handles_.empty()) {
      owner.idle_handles_.reserve(owner.idle_handles_.capacity() + 1);
      owner.idle_handles_.push_back(new_cudnn_handle());
    }
    handle = owner.idle_handles_.back();
    owner.idle_handles_.pop_back();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::lock_guard lock(owner_.mutex_);
    owner_.idle_handles_.push_back(handle);
  }

  cudnnContext* handle = nullptr;

 private:
  Cudnn& owner_;
};

bool Cudnn::is_present() {
  if (!fixed_settings().cudnn) return false;
  static const bool is_found = open_cudnn();
  return is_found;
}

std::shared_ptr<const CudnnRoutine> Cudnn::routine_for(const PreparedClaim& step,
                                                       const Frame& frame) {
  const bool allows_tf32 = step.tensors[0].dtype == f32 && settings().tf32;
  Hasher hasher;
  hasher.add_all(step.claim, allows_tf32);
  for (const PreparedClaim::Tensor& tensor : step.tensors) {
    hasher.add(tensor.dtype);
    for (std::size_t axis = 0; axis < tensor.extents.size(); ++axis) {
      if (frame.integer(tensor.extents[axis]) == 0) return nullptr;
      hasher.add_all(frame.integer(tensor.extents[axis]), frame.integer(tensor.strides[axis]));
    }
  }
  return routines_.get(hasher.finish(), [&] {
    CudnnProblem problem{step.claim, {}, allows_tf32};
    for (const PreparedClaim::Tensor& given : step.tensors) {
      CudnnProblem::Tensor& tensor =
          problem.tensors.emplace_back(CudnnProblem::Tensor{given.dtype});
      for (const Word& extent : given.extents) tensor.extents.push_back(frame.integer(extent));
      for (const Word& stride : given.strides) tensor.strides.push_back(frame.integer(stride));
    }
    try {
      return make_cudnn_routine(Lease(*this).handle, std::move(problem));
    } catch (const std::exception& error) {
      fail("cuDNN cannot do this {}: {}. With the setting cudnn off, Sinter does it by itself",
           step.claim.is_attention() ? "attention" : "convolution", error.what());
    }
  });
}

void Cudnn::enqueue(const CudnnCall& call, CUstream stream) {
  call.routine->enqueue(Lease(*this).handle, stream, call.addresses, address_of(call.workspace));
}

}  // namespace sinter::targets::cuda
