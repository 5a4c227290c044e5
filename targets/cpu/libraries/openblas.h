#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "targets/host/shared_library.h"

namespace sinter::targets {

/// The OpenBLAS that is installed. Its number of threads is the whole process's, and decides how it
/// rounds, so calls that want different numbers take turns.
class OpenBlas {
 public:
  /// Opens it at the first call. Throws if it is not installed.
  static OpenBlas& get();

  const SharedLibrary& library() const { return library_; }
  std::string version() const;

  /// While it lives, OpenBLAS has this many threads, and `fork` waits. Afterwards it has as many as
  /// the program gave it.
  class Turn {
   public:
    explicit Turn(int threads);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
  };

 private:
  OpenBlas();

  SharedLibrary library_{"OpenBLAS", {"libopenblas.so.0"}};
  int (*get_threads_)() = reinterpret_cast<int (*)()>(library_.symbol("openblas_get_num_threads"));
  void (*set_threads_)(int) =
      reinterpret_cast<void (*)(int)>(library_.symbol("openblas_set_num_threads"));

  std::mutex mutex_;
  std::condition_variable has_ended_;
  int turns_ = 0;
  /// While one waits, no other joins those that are running.
  int waiting_ = 0;
  int threads_ = 0;
  int programs_threads_ = 0;
};

}  // namespace sinter::targets
