#pragma once

#include <utility>

namespace sinter {

/// Points one of this thread's hooks at `value` while it lives.
template <class T>
class Hooked {
 public:
  Hooked(T*& hook, T& value) : hook_(hook), outer_(std::exchange(hook, &value)) {}
  Hooked(const Hooked&) = delete;
  Hooked& operator=(const Hooked&) = delete;
  ~Hooked() { hook_ = outer_; }

 private:
  T*& hook_;
  T* outer_;
};

}  // namespace sinter
