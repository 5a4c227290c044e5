#pragma once

#include <sinter/device.h>

#include <deque>
#include <exception>
#include <vector>

#include "targets/cuda/compatibility.h"
#include "targets/cuda/driver/queue.h"

namespace sinter::targets::cuda {

/// Starts the driver. Throws if there is none, or it finds no GPU.
int count_devices();
/// Has its GPU use the caller's `CUcontext`. Throws if that GPU has another context already.
void adopt_context(void* context);

/// Throws, naming the cause, unless GPU `index` is present and can run our kernels.
CUdevice usable_device(int index);
int attribute(CUdevice device, CUdevice_attribute name);
/// Times ten.
int capability_of(CUdevice device);
Platform platform_of(CUdevice device);
std::string name_of(CUdevice device);

/// The context that we use on a GPU, which the program's other CUDA code shares, and our queues
/// there. Contexts are never destroyed.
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
  /// The calling thread's.
  Queue& queue() const;
  CUstream stream() const { return queue().stream(); }
  void set_queue(Queue& queue) const noexcept;

  /// One that no one else uses, until the last copy of the pointer is gone.
  std::shared_ptr<Queue> lease_queue() const;
  /// The same, whose work goes to the caller's stream.
  std::shared_ptr<Queue> lease_queue(CUstream borrowed) const;
  void wait_for_all_queues() const;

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
  mutable std::mutex mutex_;
  mutable std::deque<Queue> queues_;
  /// It has room for all, so that giving one back never allocates.
  mutable std::vector<Queue*> unused_;
};

}  // namespace sinter::targets::cuda
