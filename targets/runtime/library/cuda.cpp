// The runtime of a C library for CUDA. It needs the C library and the driver, and with
// SINTER_MULTIPLIES also cuBLASLt.

#include "targets/runtime/cuda/launch.h"
#include "targets/runtime/cuda/solution.h"
#include "targets/runtime/library/gpu.h"

namespace sinter::targets::runtime::library {
namespace {

int checked(CUresult result) {
  return result == CUDA_SUCCESS ? 0 : status_of(Failure::cuda_failed, result);
}

#ifdef SINTER_MULTIPLIES

class Products {
 public:
  ~Products() {
    if (handle_ != nullptr) cublasLtDestroy(handle_);
  }
  int open() { return outcome_of(cublasLtCreate(&handle_)); }

  int enqueue(const Matmul& matmul, CUstream queue) const {
    return cuda::for_each_part({matmul}, [&](const cuda::Product& part) {
      const Linked linked;
      cuda::Solution solution(linked, handle_);
      SINTER_TRY(outcome_of(solution.find(part).status));
      return outcome_of(solution.enqueue(part, queue).status);
    });
  }

 private:
  struct Linked {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_LINK(name) static constexpr auto& name = ::name;
    SINTER_CUBLAS_FUNCTIONS(SINTER_LINK)
#undef SINTER_LINK
  };

  static int outcome_of(cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ? 0 : status_of(Failure::cublas_failed, status);
  }

  cublasLtHandle_t handle_ = nullptr;
};

#else

struct Products {
  static int open() { return 0; }
  static int enqueue(const Matmul& /*matmul*/, CUstream /*queue*/) {
    return status_of(Failure::cublas_failed, CUBLAS_STATUS_NOT_INITIALIZED);
  }
};

#endif

class Loaded : public LoadedOnGpu {
 public:
  ~Loaded() {
    cuCtxSynchronize();
    if (weights != 0) cuMemFree(weights);
    for (uint64_t i = 0; kernels_ != nullptr && i < description().kernel_count; ++i) {
      if (kernels_[i].module != nullptr) cuModuleUnload(kernels_[i].module);
    }
    free(kernels_);
  }

  int open(const Context& /*context*/, const void* host_weights) {
    CUdeviceptr block = 0;
    SINTER_TRY(checked(cuMemAlloc(&block, description().device_weights_bytes)));
    weights = block;
    SINTER_TRY(checked(cuMemcpyHtoD(block, host_weights, description().device_weights_bytes)));
    // The copy may still be under way, and the caller's stream need not wait for the default one.
    SINTER_TRY(checked(cuStreamSynchronize(nullptr)));
    kernels_ = static_cast<Kernel*>(calloc(description().kernel_count + 1, sizeof(Kernel)));
    if (kernels_ == nullptr) return status_of(Failure::out_of_memory);
    for (uint64_t i = 0; i < description().kernel_count; ++i)
      SINTER_TRY(load_kernel(stored_kernel(i), kernels_[i]));
    return products.open();
  }

  CUfunction function(uint32_t kernel) const { return kernels_[kernel].function; }

  Products products;

 private:
  struct Kernel {
    CUmodule module;
    CUfunction function;
  };

  static int load_kernel(const StoredKernel& stored, Kernel& kernel) {
    constexpr uint64_t shared_bytes_without_asking = 48 << 10;
    SINTER_TRY(checked(cuModuleLoadData(&kernel.module, stored_at<char>(stored.code))));
    SINTER_TRY(checked(cuModuleGetFunction(&kernel.function, kernel.module, cuda::kernel_symbol)));
    if (stored.shared_bytes <= shared_bytes_without_asking) return 0;
    return checked(cuFuncSetAttribute(kernel.function,
                                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(stored.shared_bytes)));
  }

  Kernel* kernels_ = nullptr;
};

class CudaCall : public GpuCall<Loaded> {
 public:
  explicit CudaCall(const Context& context)
      : GpuCall(context), queue_(pointer_to<CUstream_st>(context[stream])) {}

  int launch(const Launch& step) const {
    if (step.tasks() <= 0) return 0;
    return checked(cuda::launch(
        cuLaunchKernelEx,
        {loaded_.function(step.kernel()), step.tasks(), step.threads(),
         static_cast<unsigned>(step.scratch_bytes()), step.arguments(), step.argument_count()},
        queue_));
  }
  int multiply(const Matmul& matmul) const { return loaded_.products.enqueue(matmul, queue_); }
  int copy(Address destination, Address source, uint64_t bytes) const {
    return checked(source == 0 ? cuMemsetD8Async(destination, 0, bytes, queue_)
                               : cuMemcpyDtoDAsync(destination, source, bytes, queue_));
  }
  int download(Download& download) const {
    SINTER_TRY(fetch(download.destination, download.source, download.bytes));
    if (download.status != 0)
      SINTER_TRY(fetch(&download.status_word, download.status, sizeof download.status_word));
    return checked(cuStreamSynchronize(queue_));
  }
  int call(const uint64_t* upload) const {
    if (upload[2] == 0) return 0;
    return checked(cuMemcpyHtoDAsync(upload[0], pointer_to(upload[1]), upload[2], queue_));
  }
  static int finish() { return 0; }

 private:
  int fetch(void* destination, Address source, uint64_t bytes) const {
    return bytes == 0 ? 0 : checked(cuMemcpyDtoHAsync(destination, source, bytes, queue_));
  }

  CUstream queue_;
};

}  // namespace

SINTER_GPU_FUNCTIONS(Loaded, CudaCall)

}  // namespace sinter::targets::runtime::library
