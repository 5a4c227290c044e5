#include "frontend/onnx/import/extents.h"

#include <sinter/ops.h>

#include <algorithm>

#include "frontend/ops/support/primitives.h"
#include "graph/types/symbolic.h"

namespace sinter::onnx {
namespace {

/// For a unit extent that is to broadcast to `wanted`. It may be 0 only where that is.
Tensor with_one_element(const Node& node, const Tensor& x, int axis, const Dim& wanted) {
  const Dim own = x.shape(axis);
  node.assume({(1 - own) * one_if_filled(wanted), text("takes {} to be 1", own)});
  std::vector<PadWidth> widths(x.rank());
  widths[x.rank() + axis].after = 1 - own;
  return pad(x, widths);
}

/// For a found extent, which may turn out to be 1, or `wanted`.
Tensor repeated_if_single(const Node& node, const Tensor& x, int axis, const Dim& wanted) {
  const Dim own = x.shape(axis);
  node.assume({min(max(own - 1, 1 - own), max(own - wanted, wanted - own)),
               text("takes {} to be 1 or {}", own, wanted)});
  return take(x, frontend::iota(wanted) * min(max(own - 1, 0), 1), axis);
}

/// `x`, with an extent on `axis` that broadcasts to `wanted`.
Tensor fitted(const Node& node, const Tensor& x, int axis, const Dim& wanted) {
  const Dim own = x.shape(axis);
  if (is_unit(own) && !is_unit(wanted)) return with_one_element(node, x, axis, wanted);
  if (ir::has_found_symbol(own) && !ir::has_found_symbol(wanted) && own.lower_bound() <= 1)
    return repeated_if_single(node, x, axis, wanted);
  return with_extent(node, x, axis, wanted);
}

}  // namespace

bool is_unit(const Dim& extent) {
  return extent != 0 && ir::known_at_most(extent, 1);
}

Dim common_extent(const Dim& a, const Dim& b) {
  if (a == b || a.is_constant()) return a;
  if (ir::has_found_symbol(a) != ir::has_found_symbol(b)) return ir::has_found_symbol(a) ? b : a;
  return b.is_constant() || to_string(b).size() < to_string(a).size() ? b : a;
}

Tensor with_extent(const Node& node, const Tensor& x, int axis, const Dim& extent) {
  const Dim own = x.shape(axis);
  if (own == extent || (own.is_constant() && extent.is_constant())) return x;
  node.assume({own - extent, text("takes {} to be {}", own, extent), {own, extent}});
  return narrow(x, axis, 0, extent);
}

Tensor with_extents(const Node& node, Tensor x, const Shape& extents) {
  if (x.rank() < extents.rank()) fail("expected a shape from {} on, got {}", extents, x.shape());
  for (int axis = 0; axis < extents.rank(); ++axis) x = with_extent(node, x, axis, extents[axis]);
  return x;
}

Tensors broadcastable(const Node& node, Tensors tensors, int skipped) {
  int rank = 0;
  for (const Tensor& x : tensors) rank = std::max(rank, x.rank());
  for (int axis = -rank; axis < -skipped; ++axis) {
    Dim common = 1;
    for (const Tensor& x : tensors) {
      if (x.rank() < -axis || x.shape(axis) == 1) continue;
      if (is_unit(common)) {
        common = x.shape(axis);
      } else if (!is_unit(x.shape(axis))) {
        common = common_extent(common, x.shape(axis));
      }
    }
    for (Tensor& x : tensors) {
      if (x.rank() < -axis || x.shape(axis) == 1) continue;
      x = fitted(node, x, axis, common);
    }
  }
  return tensors;
}

Tensor joined_along(const Node& node, Tensors parts, int axis) {
  Shape common = parts[0].shape();
  for (const Tensor& part : parts) {
    if (part.rank() != common.rank())
      fail("expected tensors of one rank, got {} and {}", parts[0].shape(), part.shape());
    for (int i = 0; i < part.rank(); ++i) common[i] = common_extent(common[i], part.shape(i));
  }
  for (Tensor& part : parts) {
    common[axis] = part.shape(axis);
    part = with_extents(node, part, common);
  }
  Tensor whole = concatenate(parts, axis);
  // A detector joins a part for each class. One symbol for their sum keeps later sizes short.
  constexpr int most_found_terms = 8;
  const Dim total = whole.shape(axis);
  std::vector<Dim> symbols;
  ir::collect_symbols(total, symbols);
  const auto is_found = [](const Dim& symbol) { return ir::has_found_symbol(symbol); };
  if (std::ranges::count_if(symbols, is_found) <= most_found_terms) return whole;
  return narrow(whole, axis, 0, to_dim(total, {total}));
}

}  // namespace sinter::onnx
