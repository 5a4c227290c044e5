#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "targets/cuda/driver/driver.h"
#include "targets/run/device_family.h"

namespace sinter::targets::cuda {

class Context;

/// Marks what a stream holds now. The context must be current when it is made.
class Event {
 public:
  explicit Event(CUstream stream);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void hold_back(CUstream stream) const;
  void wait() const;
  bool has_passed() const;

 private:
  CUevent event_ = nullptr;
};

/// A stream, which memory can refer to for ever: one that nobody holds any more goes on to serve
/// another thread, and a borrowed stream's work is handed over to our own.
class Queue final : public Stream {
 public:
  Queue(const Context& context, int number);

  /// Counts the queues of its context from 0.
  int number() const { return number_; }
  CUstream stream() const { return stream_; }
  /// For other threads, which must not touch a borrowed stream once it is given back.
  std::shared_ptr<const Event> mark() const;
  bool is_idle() const;

  /// Later work goes to `next`, after all that is queued so far.
  void move_to(CUstream next);
  void give_back() { move_to(own_); }

  void* handle() const override { return stream_; }
  void make_current() noexcept override;

  /// Set when its thread has queued an upload, which runs on another stream.
  std::atomic<bool> has_uploads = false;
  /// Whoever uses it shares this.
  std::weak_ptr<Queue> lease;

 private:
  const Context& context_;
  int number_;
  CUstream own_ = nullptr;
  std::atomic<CUstream> stream_;
  mutable std::mutex mutex_;
};

}  // namespace sinter::targets::cuda
