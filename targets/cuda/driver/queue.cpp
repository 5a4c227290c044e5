#include "targets/cuda/driver/queue.h"

#include "targets/cuda/driver/context.h"

namespace sinter::targets::cuda {

Event::Event(CUstream stream) {
  driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING);
  const CUresult recorded = driver().cuEventRecord.unchecked(event_, stream);
  if (recorded != CUDA_SUCCESS) driver().cuEventDestroy.unchecked(event_);
  check_driver("cuEventRecord", recorded);
}

Event::~Event() {
  driver().cuEventDestroy.unchecked(event_);
}

void Event::hold_back(CUstream stream) const {
  driver().cuStreamWaitEvent(stream, event_, 0);
}

void Event::wait() const {
  driver().cuEventSynchronize(event_);
}

bool Event::has_passed() const {
  return driver().cuEventQuery.unchecked(event_) == CUDA_SUCCESS;
}

Queue::Queue(const Context& context, int number) : context_(context), number_(number) {
  driver().cuStreamCreate(&own_, CU_STREAM_NON_BLOCKING);
  stream_ = own_;
}

std::shared_ptr<const Event> Queue::mark() const {
  const std::lock_guard lock(mutex_);
  return std::make_shared<Event>(stream_);
}

bool Queue::is_idle() const {
  const std::lock_guard lock(mutex_);
  return driver().cuStreamQuery.unchecked(stream_) == CUDA_SUCCESS;
}

void Queue::move_to(CUstream next) {
  const std::lock_guard lock(mutex_);
  if (next != stream_) Event(stream_.exchange(next)).hold_back(next);
}

void Queue::make_current() noexcept {
  context_.set_queue(*this);
}

}  // namespace sinter::targets::cuda
