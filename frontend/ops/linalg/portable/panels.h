#pragma once

#include <sinter/control_flow.h>

#include "frontend/core/context.h"
#include "frontend/ops/linalg/portable/portable.h"

/// A *panel* is a few columns or rows of each matrix, which a loop goes through one by one. Its
/// axes are [batch, lines, places, batch], where one of the two for the batch has the extent 1.
namespace sinter::frontend::dense::portable {

inline constexpr int line_axis = 1;
inline constexpr int place_axis = 2;

/// Turns [batch, lines, places] into a panel, and back.
class PanelLayout {
 public:
  /// With the batch first.
  PanelLayout() = default;
  /// With the batch last, and so in the vector lanes, for many matrices that are this small.
  explicit PanelLayout(const Tensor& matrices);

  Tensor panel(const Tensor& x) const;
  Tensor matrices(const Tensor& panel) const;

 private:
  bool is_batch_last_ = false;
};

/// Each element's line, or its place, as an i32.
Tensor numbers_along(const Tensor& panel, int axis);
/// Entry `position` of `axis`, which it keeps.
Tensor entry(const Tensor& panel, int axis, const Tensor& position);
inline Tensor crossed(const Tensor& panel) {
  return swapaxes(panel, line_axis, place_axis);
}

/// How the steps of a factorization are grouped. A product applies each panel to the rest of the
/// matrix. That is a loop over panels, whose shapes are fixed, so a few *stages* of such loops
/// leave out what is finished.
struct Blocking {
  explicit Blocking(const Dim& steps);

  bool is_one_panel() const { return panels == 1; }
  /// At least 1, and at least the steps. Matrices are filled up with zeros to allow for them.
  Dim total() const { return panels * width; }
  Dim panels_in(int stage) const { return panels * (stage + 1) / stages - panels * stage / stages; }
  /// The steps of a panel, counted from that of its loop's first.
  Tensor steps_of(const Tensor& panel) const { return panel * width + iota(width); }

  Dim width;
  Dim panels;
  int stages = 1;
};

/// What a loop over panels has collected, [panels, batch, width, any], as [batch, steps, any].
Tensor joined_panels(const Tensor& collected);

/// `scan`, in the name of the operation that is being recorded.
template <class Carry, class Step>
auto for_each_step(const Dim& count, const Carry& start, const Step& step, bool reverse = false) {
  return scan(step, start, count, {.reverse = reverse, .location = context.location});
}

/// The same for a `step` that gives the next panel, and the line of it that the others were changed
/// by. That is carried along, since it must be stored before the panel can be changed in place.
template <class Step>
Tensor for_each_line(const Tensor& panel, const Step& step, bool reverse = false) {
  using Carry = std::pair<Tensor, Tensor>;
  const Tensor line =
      zeros(with_extent(panel.shape(), line_axis, 1), {panel.dtype(), panel.device()});
  const auto once = [&](const Carry& before, const Tensor& j) {
    return std::pair(Carry(step(before.first, j)), std::tuple());
  };
  return for_each_step(panel.shape(line_axis), Carry(panel, line), once, reverse).first.first;
}

/// Solves for the lines of `b`. The lines of `columns` are the columns of the triangular matrix.
Tensor substitute_panel(const Tensor& columns, const Tensor& b, const Triangular& form);

}  // namespace sinter::frontend::dense::portable
