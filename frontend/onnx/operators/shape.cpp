#include <algorithm>

#include "frontend/onnx/operators/support.h"
#include "frontend/ops/nn/windows.h"

namespace sinter::onnx {
namespace {

Tensor shape_of(const Node& node) {
  const std::int64_t rank = node[0].rank();
  const auto bound = [&](const char* name, std::int64_t otherwise) {
    const std::int64_t given = node.integer(name, otherwise);
    return static_cast<int>(std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank));
  };
  const int start = bound("start", 0);
  const Shape part = axes_between(node[0].shape(), start, std::max(start, bound("end", rank)));
  return node.folder().from_dims({part.begin(), part.end()}, {part.size()});
}

/// The product of the extents above 0, by which ONNX Runtime finds a -1 beside a 0.
Dim filled_elements(const Shape& shape) {
  Dim product = 1;
  for (const Dim& extent : shape) product = product * max(extent, 1);
  return product;
}

/// The extents that `wanted` lists. Where a run computes one, it also works out a 0 or a -1.
Shape extents_for(const Node& node, const Amounts& wanted) {
  if (const std::optional<std::vector<Dim>> known = known_dims(wanted)) return *known;
  const Shape& given = node[0].shape();
  Tensors extents;
  Tensor others = ones({}, i64);
  Tensor filled_others = others;
  for (const Amount& each : wanted) {
    const int axis = std::ssize(extents);
    const bool may_copy = !node.flag("allowzero") && axis < given.rank();
    extents.push_back(may_copy ? where(each.value == 0, given[axis], each.value) : each.value);
    others = others * abs(extents.back());
    filled_others = filled_others * maximum(extents.back(), 1);
  }
  // Beside a 0, an extent may be anything.
  const Dim most = given.elements().lower_bound() > 0 ? given.elements() : Dim::unbounded;
  const Tensor open =
      trunc_divide(where(others == 0, filled_elements(given), given.elements()), filled_others);
  const bool has_open = std::ranges::count(wanted, Dim(-1), &Amount::known) != 0;
  Shape shape;
  for (const Amount& each : wanted) {
    const Tensor& extent = extents[shape.size()];
    shape.push_back(each.known ? *each.known
                               : node.size(has_open ? extent : where(extent == -1, open, extent),
                                           most, shape.rank()));
  }
  return shape;
}

Tensor reshaped(const Node& node) {
  const Tensor& x = node[0];
  const Amounts wanted = node.amounts_at(1);
  Shape shape = extents_for(node, wanted);
  for (int axis = 0; axis < shape.rank() && !node.flag("allowzero"); ++axis) {
    if (!wanted[axis].known) continue;
    if (shape[axis] == 0) shape[axis] = x.shape(resolve_axis(axis, x.rank()));
    if (shape[axis].is_constant() || axis >= x.rank() || shape[axis] == x.shape(axis)) continue;
    node.assume({min(one_if_filled(shape[axis]) - one_if_filled(x.shape(axis)), 0),
                 text("would take {} in place of {}, if that were 0", x.shape(axis), shape[axis])});
  }
  const auto open = std::ranges::find(shape, Dim(-1)) - shape.begin();
  if (open < shape.rank() && node.flag("allowzero")) {
    const Dim others = -shape.elements();
    const Dim beside_zero = filled_elements(x.shape()) / filled_elements(shape);
    if (others == 0) {
      shape[open] = beside_zero;
    } else {
      node.assume({(1 - one_if_filled(others)) * (x.shape().elements() / others - beside_zero),
                   text("cannot work out its -1 if {} is 0", others)});
    }
  }
  if (shape.elements() == x.shape().elements() || std::ranges::count(shape, Dim(-1)) != 0)
    return reshape(x, shape);
  return reshape(with_extent(node, flatten(x), 0, shape.elements()), shape);
}

Tensor flattened(const Node& node) {
  const Shape& shape = node[0].shape();
  const int axis =
      node.integer("axis", 1) == shape.rank() ? shape.rank() : node.axis(shape.rank(), 1);
  return reshape(node[0], {axes_between(shape, 0, axis).elements(),
                           axes_between(shape, axis, shape.rank()).elements()});
}

Tensor squeezed(const Node& node) {
  Tensor x = node[0];
  std::vector<int> axes =
      resolve_axes(node.integers_from("axes", 1).value_or(Integers()), x.rank());
  for (int axis = 0, listed = std::ssize(axes); listed == 0 && axis < x.rank(); ++axis) {
    const Dim extent = x.shape(axis);
    if (is_unit(extent)) {
      axes.push_back(axis);
      continue;
    }
    node.assume({min(max(extent - 2, -extent), 0),
                 text("lists no axes, so its rank would change if {} were 1", extent),
                 {extent}});
  }
  for (const int axis : axes) x = with_extent(node, x, axis, 1);
  return squeeze(x, axes);
}

Tensor unsqueezed(const Node& node) {
  const std::optional<Integers> axes = node.integers_from("axes", 1);
  if (!axes) fail("its axes are missing");
  return expand_dims(node[0], resolve_axes(*axes, node[0].rank() + std::ssize(*axes)));
}

Tensor transposed(const Node& node) {
  if (!node.has("perm")) return transpose(node[0]);
  return permute(node[0], resolve_axes(node.integers("perm"), node[0].rank()));
}

Tensor expanded(const Node& node) {
  const Tensor& x = node[0];
  const Amounts wanted = node.amounts_at(1);
  Shape shape;
  for (const Amount& each : wanted) {
    const int axis = x.rank() - static_cast<int>(wanted.size()) + shape.rank();
    if (each.known) {
      shape.push_back(*each.known);
    } else if (axis < 0 || is_unit(x.shape(axis))) {
      shape.push_back(node.size(each.value, Dim::unbounded, shape.rank()));
    } else {
      const Dim own = x.shape(axis);
      shape.push_back(node.size(where(each.value == 1, own, each.value), own, shape.rank()));
    }
  }
  return broadcast_arrays(broadcastable(node, {x, zeros(shape)}))[0];
}

Tensor concatenated(const Node& node) {
  return joined_along(node, node.tensors(), resolve_axis(node.integer("axis"), node[0].rank()));
}

Values parts(const Node& node) {
  const int axis = node.axis(node[0].rank(), 0);
  const Dim extent = node[0].shape(axis);
  std::optional<std::vector<Dim>> lengths;
  if (node.has_input(1)) lengths = node.dims_at(1, extent);
  if (node.has("split")) lengths = known_dims(*node.amounts_from("split", 1));
  const std::size_t count = node.output_count();
  if (lengths) expect_count(lengths->size(), count, "lengths");
  Values result;
  Dim start = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Dim length = lengths          ? (*lengths)[i]
                       : i + 1 == count ? extent - start
                                        : (extent + count - 1) / count;
    result.emplace_back(narrow(node[0], axis, start, length));
    start = start + length;
  }
  return result;
}

/// Pads one axis by widths that a run computes, and that cut where they are negative.
Tensor padded_by(const Node& node, const Tensor& x, int axis, const Tensor& before,
                 const Tensor& after, PadMode mode, const Tensor& filler) {
  const Dim extent = x.shape(axis);
  const Tensor at = iota(node.size(before + after + extent, Dim::unbounded, axis)) - before;
  if (mode == PadMode::constant) {
    std::vector<PadWidth> widths(x.rank());
    widths[axis].after = 1;
    return take(pad(x, widths, filler), where(at >= 0 && at < extent, at, extent), axis);
  }
  const Tensor first = maximum(-before, 0);
  const Tensor last = extent - 1 - maximum(-after, 0);
  if (mode == PadMode::edge) return take(x, minimum(maximum(at, first), last), axis);
  if (mode == PadMode::wrap) return take(x, first + (at - first) % (last - first + 1), axis);
  return take(x, last - abs((at - first) % (2 * (last - first)) - (last - first)), axis);
}

Tensor padded(const Node& node) {
  Tensor x = node[0];
  const Amounts pads = node.amounts_from("pads", 1).value_or(Amounts());
  const std::vector<int> axes =
      node.has_input(3) ? resolve_axes(node.integers_at(3), x.rank()) : axis_range(0, x.rank());
  expect_count(pads.size(), 2 * axes.size(), "pads");
  const Tensor filler =
      node.has_input(2) ? scalar_at(node, 2) : tensor(node.number("value", 0), x.dtype());
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::constant},
                                                  {"edge", PadMode::edge},
                                                  {"reflect", PadMode::reflect},
                                                  {"wrap", PadMode::wrap}});
  std::vector<PadWidth> added(x.rank());
  std::vector<PadWidth> cut(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Amount& before = pads[i];
    const Amount& after = pads[axes.size() + i];
    if (before.known && after.known) {
      added[axes[i]] = {max(*before.known, 0), max(*after.known, 0)};
      cut[axes[i]] = {min(*before.known, 0), min(*after.known, 0)};
    } else {
      x = padded_by(node, x, axes[i], before.value, after.value, mode, filler);
    }
  }
  // A cut may reach into the constant that is added at the other end.
  if (mode == PadMode::constant) return frontend::padded_or_cut(pad(x, added, filler), cut, filler);
  return pad(frontend::padded_or_cut(x, cut, filler), added, mode);
}

Tensor centred(const Node& node) {
  const Tensor& x = node[0];
  const std::vector<int> axes = listed_axes(node, x.rank());
  const std::vector<Dim> extents = node.dims_at(1);
  expect_count(extents.size(), axes.size(), "extents");
  std::vector<PadWidth> widths(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim change = extents[i] - x.shape(axes[i]);
    const Dim before = max(change, 0) / 2 - max(-change, 0) / 2;
    widths[axes[i]] = {before, change - before};
  }
  return frontend::padded_or_cut(x, widths, zeros({}, x.dtype()));
}

Tensor depth_to_space(const Node& node) {
  const std::int64_t block = positive(node, "blocksize");
  const Tensor x = with_rank(node[0], 4, 4);
  if (node.choice<bool>("mode", {{"DCR", false}, {"CRD", true}})) return pixel_shuffle(x, block);
  const Dim area = Dim(block) * block;
  const Tensor blocks = reshape(x, {x.shape(0), area, x.shape(1) / area, x.shape(2), x.shape(3)});
  return pixel_shuffle(reshape(swapaxes(blocks, 1, 2), x.shape()), block);
}

Tensor space_to_depth(const Node& node) {
  const std::int64_t block = positive(node, "blocksize");
  Tensor x = pixel_unshuffle(with_rank(node[0], 4, 4), block);
  if (node.choice<bool>("mode", {{"DCR", false}, {"CRD", true}})) return x;
  const Tensor blocks =
      reshape(x, {x.shape(0), node[0].shape(1), Dim(block) * block, x.shape(2), x.shape(3)});
  return reshape(swapaxes(blocks, 1, 2), x.shape());
}

Tensor triangle(const Node& node) {
  const Tensor x = with_rank(node[0], 2, 16);
  const Tensor offset = iota(x.shape(-1)) - expand_dims(iota(x.shape(-2)), 1);
  const Tensor diagonal = node.has_input(1) ? scalar_at(node, 1) : zeros({}, i64);
  return where(node.integer("upper", 1) != 0 ? offset >= diagonal : offset <= diagonal, x,
               zeros({}, x.dtype()));
}

}  // namespace

Operators shape_operators() {
  return {
      {"CenterCropPad", centred, "axes"},
      {"Concat", concatenated, "axis"},
      {"DepthToSpace", depth_to_space, "blocksize mode"},
      {"Expand", expanded},
      {"Flatten", flattened, "axis"},
      {"Identity", +[](const Node& n) { return Values{n.value(0)}; }},
      {"Pad", padded, "mode pads value"},
      {"Reshape", reshaped, "allowzero"},
      {"Shape", shape_of, "start end"},
      {"Size", +[](const Node& n) { return n.folder().from_dims({n[0].shape().elements()}, {}); }},
      {"SpaceToDepth", space_to_depth, "blocksize mode"},
      {"Split", parts, "axis num_outputs split"},
      {"Squeeze", squeezed, "axes"},
      {"Tile", +[](const Node& n) { return tile(n[0], n.dims_at(1)); }},
      {"Transpose", transposed, "perm"},
      {"Trilu", triangle, "upper"},
      {"Unsqueeze", unsqueezed, "axes"},
  };
}

}  // namespace sinter::onnx
