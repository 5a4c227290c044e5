#pragma once

#include <sinter/dim.h>
#include <sinter/export.h>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

namespace sinter {

/// The extents of a tensor, outermost first. `{}` is the shape of a scalar.
class SINTER_API Shape {
 public:
  using value_type = Dim;
  using const_iterator = const Dim*;

  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}
  Shape(std::vector<Dim> dims) : dims_(std::move(dims)) {}
  template <std::integral T>
  Shape(const std::vector<T>& extents) : dims_(extents.begin(), extents.end()) {}

  int rank() const { return static_cast<int>(dims_.size()); }
  std::size_t size() const { return dims_.size(); }
  bool empty() const { return dims_.empty(); }
  /// The number of elements: the product of the extents.
  Dim elements() const;
  /// True if no extent is symbolic.
  bool is_constant() const;

  const Dim& operator[](std::size_t axis) const { return dims_[axis]; }
  Dim& operator[](std::size_t axis) { return dims_[axis]; }
  const Dim* begin() const { return dims_.data(); }
  const Dim* end() const { return dims_.data() + dims_.size(); }

  void push_back(const Dim& extent) { dims_.push_back(extent); }
  void insert(int axis, const Dim& extent) { dims_.insert(dims_.begin() + axis, extent); }
  void erase(int axis) { dims_.erase(dims_.begin() + axis); }

  friend bool operator==(const Shape& a, const Shape& b) { return a.dims_ == b.dims_; }

 private:
  std::vector<Dim> dims_;
};

/// Such as "[batch, 3]".
SINTER_API std::string to_string(const Shape& shape);
SINTER_API std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace sinter
