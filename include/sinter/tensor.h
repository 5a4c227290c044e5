#pragma once

#include <sinter/detail/watch.h>
#include <sinter/device.h>
#include <sinter/dtype.h>
#include <sinter/export.h>
#include <sinter/shape.h>
#include <sinter/source_location.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sinter {

namespace frontend {
struct LazyNode;
struct TensorAccess;
}  // namespace frontend

class Operand;
struct Subscript;

/// A handle to an immutable array whose rank, dtype and device are known at run time. Operations
/// only record; the work is done when a value is read, or by `eval`. Copies are cheap, and
/// assigning to one handle never changes what another sees.
class SINTER_API Tensor {
 public:
  /// An empty handle. Using it for anything but assignment throws.
  Tensor();
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  /// While tracing, throws if this handle was captured and is not declared as state.
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other);
  ~Tensor() {
    if (watch_.load(std::memory_order_acquire) != detail::Watched::no) detail::report_end(watch_);
  }

  bool is_defined() const;
  DType dtype() const;
  const Shape& shape() const;
  /// The extent of `axis`, which counts from the end if negative.
  Dim shape(int axis) const;
  int rank() const { return shape().rank(); }
  Dim elements() const { return shape().elements(); }
  Device device() const;

  /// The same values on `device`. Evaluates this tensor if it is elsewhere, so a move between
  /// devices can be neither traced nor differentiated, and throws there.
  Tensor to(Device device) const;

  /// NumPy's indexing: `x[0]`, `x[{Slice{1, 3}, ellipsis, -1}]`; see <sinter/ops/indexing.h>. The
  /// result is const so that `x[0] = y`, which could not change `x`, does not compile: use `set`.
  // NOLINTNEXTLINE(readability-const-return-type)
  const Tensor operator[](const Subscript& subscript) const;
  /// Rebinds this handle to a tensor in which `value`, broadcast, replaces what `subscript` reads.
  /// Slices are not clamped here: a bound past the end is an error.
  Tensor& set(const Subscript& subscript, const Operand& value) &;

  /// Evaluates, and gives the elements in row-major order, converted as `astype` converts.
  template <ElementValue T>
  std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      std::vector<std::uint8_t> bytes(readable_elements());
      read(boolean, bytes.data());
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(readable_elements());
      read(dtype_of<T>(), values.data());
      return values;
    }
  }

  /// Evaluates a tensor of one element, and gives that element.
  template <ElementValue T>
  T item() const {
    T value{};
    read_item(dtype_of<T>(), &value);
    return value;
  }

 private:
  friend struct frontend::TensorAccess;
  std::size_t readable_elements() const;
  void read(DType dtype, void* destination) const;
  void read_item(DType dtype, void* destination) const;

  std::shared_ptr<frontend::LazyNode> node_;
  /// The trace that this handle was made in or is state of, or 0. No other trace may assign to it.
  std::uint32_t epoch_;
  /// The call that is using this handle as state, or 0.
  std::uint32_t claim_ = 0;
  /// Whether a compiled function captured this handle.
  mutable detail::WatchFlag watch_ = detail::Watched::no;
};

/// What operations take: a tensor, a C++ number or a Dim, along with the caller's source line.
/// Numbers and Dims are weak: they go to any device and do not widen a tensor of their kind.
/// It is made implicitly; there is no need to name it.
class SINTER_API Operand : public Tensor {
 public:
  Operand(const Tensor& tensor, SourceLocation location = SourceLocation::current())
      : Tensor(tensor), location_(location) {}
  template <ElementValue T>
  Operand(T value, SourceLocation location = SourceLocation::current())
      : Operand(dtype_of<T>(), &value, location) {}
  Operand(const Dim& value, SourceLocation location = SourceLocation::current());

  SourceLocation location() const { return location_; }

 private:
  Operand(DType dtype, const void* value, SourceLocation location);

  SourceLocation location_;
};

/// Evaluates the tensors together, so that they share work. It returns once they are computed.
SINTER_API void eval(const std::vector<Tensor>& tensors);

/// Evaluates, and lays the values out as NumPy does.
SINTER_API std::string to_string(const Tensor& tensor);
SINTER_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace sinter
