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

namespace {

/// Nothing if any tensor is empty. `for_each_tensor` hands on the dtype, extents and strides of
/// each.
std::optional<Hash> key_of(const ir::Claim& claim, bool allows_tf32, const auto& for_each_tensor) {
  Hasher hasher;
  hasher.add_all(claim, allows_tf32);
  bool is_empty = false;
  for_each_tensor([&](DType dtype, const auto& extents, const auto& strides) {
    hasher.add(dtype);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      is_empty = is_empty || extents[axis] == 0;
      hasher.add_all(static_cast<std::int64_t>(extents[axis]),
                     static_cast<std::int64_t>(strides[axis]));
    }
  });
  return is_empty ? std::nullopt : std::optional(hasher.finish());
}

}  // namespace

std::optional<std::string> Cudnn::prepare(const schedulers::SizedClaim& problem) {
  const std::optional<Hash> key = key_of(problem.claim, problem.allows_tf32, [&](const auto& take) {
    for (const auto& tensor : problem.tensors) take(tensor.dtype, tensor.extents, tensor.strides);
  });
  if (!key) return std::nullopt;
  try {
    routines_.get(*key, [&] { return make_cudnn_routine(Lease(*this).handle, problem); });
  } catch (const std::exception& error) {
    return error.what();
  }
  return std::nullopt;
}

std::shared_ptr<const CudnnRoutine> Cudnn::routine_for(const ClaimCall& step,
                                                       const std::uint64_t* sizes) {
  const auto& claim = std::get<ir::Claim>(step.claim);
  const bool allows_tf32 = step.operands[0].dtype == f32 && settings().tf32;
  const auto for_each_tensor = [&](const auto& take) {
    const std::uint64_t* next = sizes;
    for (const auto* tensors : {&step.operands, &step.results}) {
      for (const StridedTensor& tensor : *tensors) {
        const std::span extents(next, tensor.extents.size());
        const std::span strides(next + extents.size(), tensor.strides.size());
        take(tensor.dtype, extents, strides);
        next += extents.size() + strides.size();
      }
    }
  };
  const std::optional<Hash> key = key_of(claim, allows_tf32, for_each_tensor);
  if (!key) return nullptr;
  return routines_.get(*key, [&] {
    schedulers::SizedClaim problem{claim, {}, allows_tf32};
    for_each_tensor([&](DType dtype, const auto& extents, const auto& strides) {
      problem.tensors.push_back({dtype, std::vector<std::int64_t>(extents.begin(), extents.end()),
                                 std::vector<std::int64_t>(strides.begin(), strides.end())});
    });
    try {
      return make_cudnn_routine(Lease(*this).handle, std::move(problem));
    } catch (const std::exception& error) {
      fail("cuDNN cannot do this {}: {}. With the setting cudnn off, Sinter does it by itself",
           claim.is_attention() ? "attention" : "convolution", error.what());
    }
  });
}

void Cudnn::enqueue(const CudnnCall& call, CUstream stream) {
  call.routine->enqueue(Lease(*this).handle, stream, call.addresses, address_of(call.workspace));
}

}  // namespace sinter::targets::cuda
