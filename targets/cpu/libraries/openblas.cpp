#include "targets/cpu/libraries/openblas.h"

#include <pthread.h>

#include <sstream>

#include "graph/support/fork.h"

namespace sinter::targets {

OpenBlas& OpenBlas::get() {
  const ForkGuard guard;
  // Never destroyed: plans may run during exit.
  static auto& instance = *new OpenBlas;
  return instance;
}

OpenBlas::OpenBlas() {
  // Its own handler stops its threads, even in the middle of a call. The later handler runs first.
  static OpenBlas* const self = this;
  const auto wait_for_calls = [] {
    std::unique_lock lock(self->mutex_);
    ++self->waiting_;
    self->has_ended_.wait(lock, [] { return self->turns_ == 0; });
    --self->waiting_;
    lock.release();
  };
  const auto in_parent = [] { self->mutex_.unlock(); };
  const auto in_child = [] {
    // The threads that waited do not exist here.
    std::construct_at(&self->has_ended_);
    self->waiting_ = 0;
    self->mutex_.unlock();
  };
  pthread_atfork(wait_for_calls, in_parent, in_child);
}

std::string OpenBlas::version() const {
  std::istringstream words(
      reinterpret_cast<const char* (*)()>(library_.symbol("openblas_get_config"))());
  std::string name;
  std::string number;
  words >> name >> number;
  return number;
}

OpenBlas::Turn::Turn(int threads) {
  OpenBlas& blas = get();
  std::unique_lock lock(blas.mutex_);
  if (blas.turns_ > 0 && (blas.threads_ != threads || blas.waiting_ > 0)) {
    ++blas.waiting_;
    blas.has_ended_.wait(lock);
    blas.has_ended_.wait(lock, [&] { return blas.turns_ == 0 || blas.threads_ == threads; });
    --blas.waiting_;
  }
  if (blas.turns_++ > 0) return;
  blas.programs_threads_ = blas.get_threads_();
  blas.set_threads_(blas.threads_ = threads);
}

OpenBlas::Turn::~Turn() {
  OpenBlas& blas = get();
  const std::lock_guard lock(blas.mutex_);
  if (--blas.turns_ > 0) return;
  blas.set_threads_(blas.programs_threads_);
  blas.has_ended_.notify_all();
}

}  // namespace sinter::targets
