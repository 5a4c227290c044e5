#pragma once

#include <cuda.h>
#include <stdint.h>

namespace sinter::targets::runtime::cuda {

/// The name of every kernel in its module.
inline constexpr const char* kernel_symbol = "sinter_kernel";

struct KernelCall {
  CUfunction function = nullptr;
  int64_t blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  /// Each parameter starts at one of the first `parameters` words.
  const uint64_t* words = nullptr;
  uint32_t parameters = 0;
  /// It waits by itself for the kernel before it.
  bool starts_early = false;
};

/// Fills in `pointers`, which has room for one to each parameter.
static inline void** point_to_parameters(const KernelCall& call, void** pointers) {
  // The driver only reads them.
  for (uint32_t i = 0; i < call.parameters; ++i)
    pointers[i] = const_cast<uint64_t*>(call.words + i);
  return pointers;
}

/// Gives what `launch_kernel`, which is `cuLaunchKernelEx`, gives.
template <class LaunchKernel>
static auto launch(const LaunchKernel& launch_kernel, const KernelCall& call, CUstream stream) {
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{static_cast<unsigned>(call.blocks),
                              1,
                              1,
                              call.threads,
                              1,
                              1,
                              call.shared_bytes,
                              stream,
                              &early,
                              call.starts_early ? 1U : 0U};
  auto** pointers = static_cast<void**>(__builtin_alloca((call.parameters + 1) * sizeof(void*)));
  return launch_kernel(&config, call.function, point_to_parameters(call, pointers), nullptr);
}

}  // namespace sinter::targets::runtime::cuda
