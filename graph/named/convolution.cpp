#include "graph/named/convolution.h"

#include <algorithm>

#include "graph/infer_type.h"
#include "graph/support/fail.h"
#include "graph/words.h"

namespace sinter::ir {
namespace {

void check_settings(const ConvolutionParameters& how) {
  const Windows& windows = how.windows;
  const std::size_t axes = windows.sizes.size();
  const bool is_transposed = how.part == ConvolutionParameters::Part::transposed;
  if (axes == 0 || windows.strides.size() != axes || windows.dilations.size() != axes ||
      windows.before.size() != axes || windows.after.size() != axes ||
      how.extents.size() != (is_transposed ? axes : 0))
    fail("convolution: expected one or more axes, and each list to have an entry for each");
  for (const auto* list : {&windows.sizes, &windows.strides, &windows.dilations}) {
    for (const std::int64_t value : *list) {
      if (value < 1 || value > max_window_parameter)
        fail("convolution: expected sizes, strides and dilations from 1 to 2^31, got {}", value);
    }
  }
  if (how.groups < 1) fail("convolution: expected 1 or more groups, got {}", how.groups);
}

Shape around(Shape front, const Dim& channels, const Shape& back) {
  front.push_back(channels);
  for (const Dim& extent : back) front.push_back(extent);
  return front;
}

}  // namespace

ConvolutionSizes::ConvolutionSizes(const ConvolutionParameters& how, const Shape& first,
                                   const Shape& second)
    : groups(how.groups), extents(how.extents), sizes(how.windows.sizes) {
  using enum ConvolutionParameters::Part;
  check_settings(how);
  const int axes = sizes.rank();
  const int channel_axis = first.rank() - axes - 1;
  const bool has_weights = how.part != weight_gradient;
  bool fits = channel_axis >= 0 && second.rank() == (has_weights ? axes + 2 : first.rank());
  if (fits) {
    batch = std::vector<Dim>(first.begin(), first.begin() + channel_axis);
    inputs = has_weights ? second[1] : second[channel_axis] / groups;
    outputs = (has_weights ? second[0] : first[channel_axis]) / groups;
    const Shape& swept = has_weights ? first : second;
    if (how.part != transposed) extents = std::vector<Dim>(swept.end() - axes, swept.end());
    for (int axis = 0; axis < axes; ++axis)
      counts.push_back(how.windows.count(axis, extents[axis]));
    fits = first == (how.part == forward ? image() : result()) &&
           second == (has_weights ? weights() : image());
  }
  if (!fits) fail("convolution: the shapes {} and {} do not fit its attributes", first, second);
}

Shape ConvolutionSizes::image() const {
  return around(batch, groups * inputs, extents);
}

Shape ConvolutionSizes::weights() const {
  return around({groups * outputs}, inputs, sizes);
}

Shape ConvolutionSizes::result() const {
  return around(batch, groups * outputs, counts);
}

TensorType ConvolutionParameters::result_type(std::span<const TensorType* const> operands) const {
  const bool has_bias = operands.size() == 3 && part != Part::weight_gradient;
  if (operands.size() != 2 && !has_bias)
    fail("convolution: expected two factors and perhaps a bias, got {} operands", operands.size());
  const bool has_words = part == Part::forward && are_words(operands[0]->dtype, operands[1]->dtype);
  const DType dtype = has_words ? i32 : operands[0]->dtype;
  if (dtype == boolean || (!has_words && operands[1]->dtype != dtype))
    fail("convolution: expected one numeric dtype, got {} and {}", dtype, operands[1]->dtype);
  const ConvolutionSizes all(*this, operands[0]->shape, operands[1]->shape);
  const Shape shape = part == Part::forward      ? all.result()
                      : part == Part::transposed ? all.image()
                                                 : all.weights();
  if (has_bias && *operands[2] != TensorType{dtype, {shape[all.batch.size()]}})
    fail("convolution: expected a bias for each channel of {}, got {}", shape, *operands[2]);
  return {dtype, shape};
}

std::vector<Dim> ConvolutionParameters::slacks(std::span<const TensorType* const> operands) const {
  const ConvolutionSizes all(*this, operands[0]->shape, operands[1]->shape);
  std::vector<Dim> rooms;
  rooms.reserve(windows.axes());
  for (int axis = 0; axis < windows.axes(); ++axis)
    rooms.push_back(windows.room(axis, all.extents[axis]));
  return rooms;
}

}  // namespace sinter::ir
