#pragma once

#include <sinter/export.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace sinter {

/// The axes that an operation works on: `1` or `{1}` is one, `{0, -1}` two, `{}` none. Negative
/// axes count from the end. An omitted argument means `Axes::all()`.
class SINTER_API Axes {
 public:
  Axes() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Axes(T axis) : listed_{static_cast<int>(axis)} {}
  Axes(std::initializer_list<int> axes) : listed_(axes) {}
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

  static Axes all() {
    Axes axes;
    axes.is_all_ = true;
    return axes;
  }

  bool is_all() const { return is_all_; }
  /// The axes as they were given; empty for `all()`.
  const std::vector<int>& listed() const { return listed_; }

 private:
  std::vector<int> listed_;
  bool is_all_ = false;
};

/// Whether reduced axes stay in the result, with extent 1.
enum class KeepDims : std::uint8_t { no, yes };
inline constexpr KeepDims keep_dims = KeepDims::yes;

}  // namespace sinter
