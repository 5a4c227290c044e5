#pragma once

#include <cuda.h>

#include "targets/host/shared_library.h"

namespace sinter::targets::cuda {

/// Throws, naming the call and the error, unless `result` is success.
void check_driver(const char* call, CUresult result);

/// The driver's functions. Each throws if it fails.
struct Driver {
  SharedLibrary library{"the NVIDIA driver", {"libcuda.so.1"}};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_DRIVER_FUNCTION(name) \
  Function<decltype(::name), check_driver> name { library, SINTER_SYMBOL_NAME(name) }
  SINTER_DRIVER_FUNCTION(cuCtxGetCurrent);
  SINTER_DRIVER_FUNCTION(cuCtxGetDevice);
  SINTER_DRIVER_FUNCTION(cuCtxPopCurrent);
  SINTER_DRIVER_FUNCTION(cuCtxPushCurrent);
  SINTER_DRIVER_FUNCTION(cuDeviceGet);
  SINTER_DRIVER_FUNCTION(cuDeviceGetAttribute);
  SINTER_DRIVER_FUNCTION(cuDeviceGetCount);
  SINTER_DRIVER_FUNCTION(cuDeviceGetName);
  SINTER_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  SINTER_DRIVER_FUNCTION(cuDeviceTotalMem);
  SINTER_DRIVER_FUNCTION(cuDriverGetVersion);
  SINTER_DRIVER_FUNCTION(cuEventCreate);
  SINTER_DRIVER_FUNCTION(cuEventDestroy);
  // Toolkit 13 renames it to a version that older drivers lack.
  Function<decltype(::cuEventElapsedTime), check_driver> cuEventElapsedTime{library,
                                                                            "cuEventElapsedTime"};
  SINTER_DRIVER_FUNCTION(cuEventQuery);
  SINTER_DRIVER_FUNCTION(cuEventRecord);
  SINTER_DRIVER_FUNCTION(cuEventSynchronize);
  SINTER_DRIVER_FUNCTION(cuFuncGetAttribute);
  SINTER_DRIVER_FUNCTION(cuFuncSetAttribute);
  SINTER_DRIVER_FUNCTION(cuGetErrorName);
  SINTER_DRIVER_FUNCTION(cuGetErrorString);
  SINTER_DRIVER_FUNCTION(cuGraphDestroy);
  SINTER_DRIVER_FUNCTION(cuGraphExecDestroy);
  SINTER_DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams);
  SINTER_DRIVER_FUNCTION(cuGraphInstantiateWithFlags);
  SINTER_DRIVER_FUNCTION(cuGraphLaunch);
  SINTER_DRIVER_FUNCTION(cuInit);
  SINTER_DRIVER_FUNCTION(cuLaunchKernelEx);
  SINTER_DRIVER_FUNCTION(cuLinkAddData);
  SINTER_DRIVER_FUNCTION(cuLinkComplete);
  SINTER_DRIVER_FUNCTION(cuLinkCreate);
  SINTER_DRIVER_FUNCTION(cuLinkDestroy);
  SINTER_DRIVER_FUNCTION(cuMemAlloc);
  SINTER_DRIVER_FUNCTION(cuMemFree);
  SINTER_DRIVER_FUNCTION(cuMemHostAlloc);
  SINTER_DRIVER_FUNCTION(cuMemcpyDtoDAsync);
  SINTER_DRIVER_FUNCTION(cuMemcpyDtoHAsync);
  SINTER_DRIVER_FUNCTION(cuMemcpyHtoDAsync);
  SINTER_DRIVER_FUNCTION(cuMemsetD8Async);
  SINTER_DRIVER_FUNCTION(cuModuleGetFunction);
  SINTER_DRIVER_FUNCTION(cuModuleLoadData);
  SINTER_DRIVER_FUNCTION(cuModuleUnload);
  SINTER_DRIVER_FUNCTION(cuStreamBeginCapture);
  SINTER_DRIVER_FUNCTION(cuStreamCreate);
  SINTER_DRIVER_FUNCTION(cuStreamDestroy);
  SINTER_DRIVER_FUNCTION(cuStreamEndCapture);
  SINTER_DRIVER_FUNCTION(cuStreamGetCtx);
  SINTER_DRIVER_FUNCTION(cuStreamQuery);
  SINTER_DRIVER_FUNCTION(cuStreamSynchronize);
  SINTER_DRIVER_FUNCTION(cuStreamWaitEvent);
  // Toolkits differ in which version of this they declare.
  Function<CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                    std::size_t*),
           check_driver>
      stream_capture_info{library, "cuStreamGetCaptureInfo_v2"};
#undef SINTER_DRIVER_FUNCTION
  // NOLINTEND(bugprone-macro-parentheses)
};

/// Throws if the driver is not installed.
const Driver& driver();

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}
inline void* address_of(CUdeviceptr pointer) {
  return reinterpret_cast<void*>(pointer);
}

}  // namespace sinter::targets::cuda
