#include <sinter/control_flow.h>
#include <sinter/ops.h>

#include "frontend/ops/losses/combine.h"
#include "frontend/ops/losses/lattice.h"
#include "frontend/ops/nn/checks.h"

// The forward recursion of connectionist temporal classification. Its states are the labels of a
// target, with a blank before, between and after them. Reverse mode supplies the backward one.
namespace sinter {
namespace {

using namespace frontend;
using namespace frontend::lattice;

void check_arguments(const Tensor& scores, const Tensor& targets, const Tensor& input_lengths,
                     const Tensor& target_lengths, std::int64_t blank) {
  if (!is_floating(scores.dtype()) || scores.rank() != 3) {
    refuse("expected floating log-probabilities of [batch, time, classes], got {}",
           type_of(scores));
  }
  check_sequences(scores.shape(0), targets, input_lengths, target_lengths);
  if (blank < 0 || blank >= scores.shape(2).upper_bound()) {
    refuse("expected a blank among the {} classes, got {}", scores.shape(2), blank);
  }
}

}  // namespace

Tensor ctc_loss(const Operand& log_probabilities, const Operand& targets,
                const Operand& input_lengths, const Operand& target_lengths,
                const CtcOptions& options) {
  const OpCall call("ctc_loss", log_probabilities);
  check_arguments(log_probabilities, targets, input_lengths, target_lengths, options.blank);
  const Tensor scores = widened(log_probabilities);
  const Dim batch = scores.shape(0);
  const Dim longest = targets.shape(1);
  const Dim states = 2 * longest + 1;
  const Tensor frames = along_axis(checked(input_lengths, scores.shape(1) + 1), 0, 2);
  const Tensor lengths = along_axis(checked(target_lengths, longest + 1), 0, 2);

  const Tensor used = where(iota(longest) < lengths, as_dtype(targets, i64), options.blank);
  const Tensor spaced =
      pad(expand_dims(checked(used, scores.shape(2)), -1), {{0, 0}, {0, 1}, {1, 0}}, options.blank);
  const Tensor labels = slice_along(reshaped(spaced, {batch, states + 1}), 1, 0, states);
  // The blank between two labels may be skipped, unless they are the same.
  const Tensor may_skip = labels != advanced(labels, 2, options.blank);
  const Tensor emitted = take_along_axis(scores, expand_dims(labels, 1), 2);

  // Before the first frame, all paths are at the first blank.
  const Tensor start = where(iota(states) == 0, zeros_like(labels, scores.dtype()), impossible);
  const auto step = [&](const Tensor& chances, const std::pair<Tensor, Tensor>& frame) {
    const Tensor arrived = either({chances, advanced(chances, 1, impossible),
                                   where(may_skip, advanced(chances, 2, impossible), impossible)});
    return std::pair(where(frame.second < frames, arrived + frame.first, chances), std::tuple());
  };
  const Tensor last =
      scan(step, start, std::pair(swapaxes(emitted, 0, 1), iota(scores.shape(1)))).first;

  const Tensor ends = either({take_along_axis(last, 2 * lengths, 1),
                              take_along_axis(advanced(last, 1, impossible), 2 * lengths, 1)});
  Tensor losses = options.zero_infinity ? where(ends == impossible, 0, -ends) : -ends;
  if (options.reduction == LossReduction::mean) losses = losses / maximum(lengths, 1);
  return combined(reshaped(losses, {batch}), options.reduction, log_probabilities.dtype());
}

}  // namespace sinter
