#pragma once

#include <sinter/device.h>

#include <exception>

#include "targets/cuda/driver/device_count.h"
#include "targets/cuda/driver/driver.h"

namespace sinter::targets::cuda {

/// Throws, naming the cause, unless GPU `index` is present and can run our kernels.
CUdevice usable_device(int index);
int attribute(CUdevice device, CUdevice_attribute name);

/// A GPU's primary context, which the program's other CUDA code shares, and our one stream there.
/// All threads submit to that stream, so work runs in the order in which it was submitted, and a
/// result can pass between threads with no event. Contexts are never destroyed.
class Context {
 public:
  /// While it lives, the context is this thread's current one.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool is_pushed_ = false;
  };

  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  Device device() const { return Device::cuda(index_); }
  CUdevice handle() const { return handle_; }
  CUstream stream() const { return stream_; }

  /// For destructors. At exit the driver may be gone already, and has then freed everything itself.
  template <class Action>
  void clean_up(const Action& action) const noexcept {
    try {
      const Scope scope(*this);
      action();
    } catch (const std::exception&) {
      return;
    }
  }

 private:
  int index_;
  CUdevice handle_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace sinter::targets::cuda
