#include <cstring>

#include "graph/reference/primitives.h"
#include "graph/support/fail.h"

namespace sinter::ir::reference {
namespace {

void copy(const Extents& extents, const Array& source, const Layout& from, Array& result,
          const Layout& to) {
  const std::size_t bytes = size_of(source.dtype);
  for_each_position(extents, from, to, [&](std::size_t read, std::size_t write) {
    std::memcpy(result.address(write), source.address(read), bytes);
  });
}

/// Fills all of `result` from a part of `source`.
void read(const Array& source, const Layout& from, Array& result) {
  copy(result.extents, source, from, result, result.layout());
}

/// Puts all of `source` in a part of `result`.
void write(const Array& source, Array& result, const Layout& to) {
  copy(source.extents, source, source.layout(), result, to);
}

Layout repeated(const Array& source, std::size_t rank) {
  Layout layout = source.layout();
  for (std::size_t axis = 0; axis < source.extents.size(); ++axis) {
    if (source.extents[axis] == 1) layout.strides[axis] = 0;
  }
  layout.strides.insert(layout.strides.begin(), rank - source.extents.size(), 0);
  return layout;
}

Layout permuted(const Layout& whole, const std::vector<int>& axes) {
  Layout layout;
  for (const int axis : axes) layout.strides.push_back(whole.strides[axis]);
  return layout;
}

Layout shifted(Layout layout, const std::vector<Dim>& starts, const Bindings& bindings) {
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    layout.offset +=
        layout.strides[axis] * static_cast<std::size_t>(bindings.evaluate(starts[axis]));
  }
  return layout;
}

Layout sliced(const Layout& whole, const SliceAttributes& slice, const Bindings& bindings) {
  Layout layout = shifted(whole, slice.starts, bindings);
  for (std::size_t axis = 0; axis < slice.steps.size(); ++axis) {
    layout.strides[axis] *= static_cast<std::size_t>(slice.steps[axis]);
  }
  return layout;
}

Layout windowed(Layout layout, const WindowAttributes& window) {
  layout.strides.push_back(layout.strides[window.axis] * static_cast<std::size_t>(window.dilation));
  layout.strides[window.axis] *= static_cast<std::size_t>(window.stride);
  return layout;
}

void concatenate(int axis, Operands parts, Array& result) {
  Layout place = result.layout();
  for (const Array* part : parts) {
    write(*part, result, place);
    place.offset += place.strides[axis] * part->extents[axis];
  }
}

}  // namespace

void rearrange(const Node& node, Operands operands, const Bindings& bindings, Array& result) {
  const Array& source = *operands[0];
  const std::size_t rank = result.extents.size();
  switch (node.op) {
    case Op::broadcast: read(source, repeated(source, rank), result); break;
    case Op::permute:
      read(source, permuted(source.layout(), node.get<PermuteAttributes>().axes), result);
      break;
    case Op::slice:
      read(source, sliced(source.layout(), node.get<SliceAttributes>(), bindings), result);
      break;
    case Op::window:
      read(source, windowed(source.layout(), node.get<WindowAttributes>()), result);
      break;
    case Op::pad:
      read(*operands[1], repeated(*operands[1], rank), result);
      write(source, result, shifted(result.layout(), node.get<PadAttributes>().before, bindings));
      break;
    case Op::concatenate: concatenate(node.get<AxisAttributes>().axis, operands, result); break;
    case Op::slice_update:
      std::memcpy(result.address(0), source.address(0), source.size() * size_of(source.dtype));
      write(*operands[1], result, sliced(result.layout(), node.get<SliceAttributes>(), bindings));
      break;
    default: fail_internal("the reference interpreter has no rule for {}", node.op);
  }
}

}  // namespace sinter::ir::reference
