#pragma once

#include <sinter/device.h>
#include <sinter/export.h>
#include <sinter/tensor.h>

#include <memory>
#include <vector>

/// On CUDA, each thread queues its work on a stream of its own. A tensor may be used on any stream:
/// Sinter makes that stream wait for whichever computes it. The other devices have one stream each,
/// which all of these stand for.
namespace sinter {

namespace targets {
class Stream;
}

/// Like `eval`, but on a GPU it returns once the work is queued. On CUDA, reading one of the
/// tensors then waits for that work alone, and not for what is queued after it.
SINTER_API void async_eval(const std::vector<Tensor>& tensors);

/// Copies share one stream.
class SINTER_API Stream {
 public:
  /// A stream that no thread uses yet.
  explicit Stream(Device device);

  /// The one that this thread's work for `device` goes to.
  static Stream current(Device device);
  /// Borrows the caller's `cudaStream_t`, which must outlive all copies of the result.
  static Stream from_cuda(void* stream, Device device = Device::cuda());

  Device device() const { return device_; }
  /// Its `cudaStream_t`. Throws on other devices.
  void* cuda_handle() const;
  /// Waits for all that has been queued on it.
  void synchronize() const;

 private:
  friend class StreamScope;
  Stream(Device device, std::shared_ptr<targets::Stream> stream);

  Device device_;
  std::shared_ptr<targets::Stream> stream_;
};

/// While it lives, this thread's work for the stream's device goes to that stream. A tensor is
/// computed on the stream that is current when it is evaluated, not when it is recorded.
class SINTER_API StreamScope {
 public:
  explicit StreamScope(const Stream& stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Stream stream_;
  Stream outer_;
};

/// Makes Sinter work in the caller's `CUcontext`, and not in the primary context of its GPU. It
/// must come before the first use of that GPU, and the context must last as long as the process.
SINTER_API void use_cuda_context(void* context);

}  // namespace sinter
