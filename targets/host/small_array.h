#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace sinter::targets {

/// Room for some elements, on the stack if they are few. They start uninitialized.
template <class T>
class SmallArray {
 public:
  explicit SmallArray(std::size_t size)
      : heap_(size > local_size ? size : 0),
        elements_(heap_.empty() ? local_.data() : heap_.data(), size) {}
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;

  T* data() { return elements_.data(); }
  T& operator[](std::size_t index) { return elements_[index]; }
  const T& operator[](std::size_t index) const { return elements_[index]; }
  std::span<const T> view() const { return elements_; }

 private:
  static constexpr std::size_t local_size = 128;
  std::array<T, local_size> local_;
  std::vector<T> heap_;
  std::span<T> elements_;
};

}  // namespace sinter::targets
