#include "passes/layout/phases.h"

#include <numeric>

#include "graph/infer_type.h"
#include "graph/types/symbolic.h"

namespace sinter::passes {

bool Phases::are_even() const {
  const ir::Windows& windows = how_.windows;
  bool fits = how_.groups == 1 && sizes_.batch.rank() + 2 * windows.axes() + 2 < ir::max_rank &&
              sizes_.result().elements() != 0;
  for (int i = 0; fits && i < windows.axes(); ++i) {
    const Dim reached = (sizes_.counts[i] - 1) * windows.strides[i] + windows.sizes[i];
    fits = windows.dilations[i] == 1 && windows.sizes[i] % windows.strides[i] == 0 &&
           ir::known_at_most(0, windows.before[i]) &&
           ir::known_at_most(windows.before[i] + sizes_.extents[i], reached);
  }
  return fits;
}

ir::ConvolutionParameters Phases::convolution() const {
  ir::Windows windows = how_.windows;
  for (int i = 0; i < windows.axes(); ++i) {
    windows.sizes[i] /= std::exchange(windows.strides[i], 1);
    windows.before[i] = windows.after[i] = windows.sizes[i] - 1;
  }
  return {ir::ConvolutionParameters::Part::forward, windows, 1, {}};
}

ir::NodeId Phases::weights(Builder& builder, ir::NodeId given) const {
  const ir::Windows& windows = how_.windows;
  // From [inputs, outputs, taps, phases, ...] to [phases.., outputs, inputs, taps..].
  Shape apart{sizes_.outputs, sizes_.inputs};
  Shape wanted{sizes_.inputs, sizes_.outputs};
  std::vector<int> order{1, 0};
  for (int i = 0; i < windows.axes(); ++i) {
    const std::int64_t taps = windows.sizes[i] / windows.strides[i];
    apart.push_back(taps);
    apart.push_back(windows.strides[i]);
    wanted[0] = wanted[0] * windows.strides[i];
    wanted.push_back(taps);
    order.insert(order.begin() + i, 3 + 2 * i);
    order.push_back(2 + 2 * i);
  }
  ir::SliceAttributes flipped = slice_along(apart, 0, 0, apart[0]);
  for (int axis = 2; axis < apart.rank(); axis += 2) {
    flipped.starts[axis] = apart[axis] - 1;
    flipped.steps[axis] = -1;
  }
  const ir::NodeId taps = builder.add(ir::Op::slice, {builder.reshape(given, apart)}, flipped);
  return builder.reshape(builder.permute(taps, order), wanted);
}

ir::NodeId Phases::interleaved(Builder& builder, ir::NodeId sums) const {
  const int first = sizes_.batch.rank();
  const int axes = how_.windows.axes();
  std::vector<int> order(first + 1 + axes);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + first, order.begin() + first + 1, order.end());
  sums = builder.permute(sums, order);

  // From [batch.., counts.., phases.., channels] to [batch.., count, phase, ..., channels].
  Shape apart = builder.shape(sums);
  Shape whole = apart;
  apart[first + axes] = whole[first + axes] = sizes_.inputs;
  order.resize(first);
  for (int i = 0; i < axes; ++i) {
    apart.insert(first + axes + i, how_.windows.strides[i]);
    whole[first + i] = whole[first + i] * how_.windows.strides[i];
    order.insert(order.end(), {first + i, first + axes + i});
  }
  order.push_back(first + 2 * axes);
  ir::SliceAttributes kept = slice_along(whole, 0, 0, whole[0]);
  for (int i = 0; i < axes; ++i) {
    kept.starts[first + i] = how_.windows.before[i];
    kept.shape[first + i] = sizes_.extents[i];
  }
  const ir::NodeId image =
      builder.reshape(builder.permute(builder.reshape(sums, apart), order), whole);
  return builder.add(ir::Op::slice, {image}, kept);
}

}  // namespace sinter::passes
