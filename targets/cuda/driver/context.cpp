#include "targets/cuda/driver/context.h"

#include "graph/support/fail.h"

namespace sinter::targets::cuda {

int count_devices() {
  driver().cuInit(0);
  int count = 0;
  driver().cuDeviceGetCount(&count);
  return count;
}

int attribute(CUdevice device, CUdevice_attribute name) {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, name, device);
  return value;
}

CUdevice usable_device(int index) {
  const int count = count_devices();
  if (index < 0 || index >= count) {
    fail("this machine has {} NVIDIA GPU{}", count, count == 1 ? "" : "s");
  }
  CUdevice device = 0;
  driver().cuDeviceGet(&device, index);
  const int major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  if (major < 7) {
    fail("expected compute capability 7.0 or later, got {}.{}", major,
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  }
  return device;
}

Context::Context(int index) : index_(index), handle_(usable_device(index)) {
  driver().cuDevicePrimaryCtxRetain(&context_, handle_);
  const Scope scope(*this);
  driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
}

Context::Scope::Scope(const Context& context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  if (current == context.context_) return;
  driver().cuCtxPushCurrent(context.context_);
  is_pushed_ = true;
}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (is_pushed_) driver().cuCtxPopCurrent.unchecked(&popped);
}

}  // namespace sinter::targets::cuda
