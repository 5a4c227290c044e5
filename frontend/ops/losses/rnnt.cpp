#include <sinter/control_flow.h>
#include <sinter/custom_derivatives.h>
#include <sinter/derivatives.h>
#include <sinter/ops.h>

#include "frontend/ops/losses/combine.h"
#include "frontend/ops/losses/lattice.h"
#include "frontend/ops/support/exponentials.h"

// A transducer's paths go from frame to frame by a blank, and from label to label within a frame. A
// point depends only on the diagonal before its own, so the recursion takes a diagonal at a time.
namespace sinter {
namespace {

using namespace frontend;
using namespace frontend::lattice;

/// `x` [batch, time, states] as [time + states - 1, batch, states], with each state as many steps
/// late as its number. It is a view, so its gradient needs no scatter.
Tensor by_diagonal(const Tensor& x) {
  const Dim batch = x.shape(0);
  const Dim states = x.shape(2);
  const Dim diagonals = x.shape(1) + states - 1;
  const Tensor longer = pad(swapaxes(x, 1, 2), {{0, 0}, {0, 0}, {0, states}}, impossible);
  const Tensor flat = reshaped(longer, {batch, states * (diagonals + 1)});
  return permuted(reshaped(slice_along(flat, 1, 0, states * diagonals), {batch, states, diagonals}),
                  {2, 0, 1});
}

/// Each sample's loss. The lengths are [batch, 1].
Tensor transducer_losses(const Tensor& logits, const Tensor& targets, const Tensor& frames,
                         const Tensor& lengths, const Dim& blank, bool normalizes) {
  const Dim batch = logits.shape(0);
  const Dim states = logits.shape(2);
  const Dim classes = logits.shape(3);
  const Tensor is_heard = expand_dims(iota(logits.shape(1)) < frames, 2);
  const Tensor has_label = iota(states) < lengths;
  const Tensor is_inside = is_heard && expand_dims(iota(states) <= lengths, 1);
  const Tensor labels =
      checked(where(has_label, pad(as_dtype(targets, i64), {{0, 0}, {0, 1}}), 0), classes);

  // Padding may hold anything, and a NaN there would reach the gradient.
  const Tensor scores = where(expand_dims(is_inside, 3), logits, 0);
  const Tensor shifted = normalizes ? scores - exponent_shift(scores, {3}) : scores;
  const Tensor log_total = normalizes ? log(sum(exp(shifted), 3)) : Tensor(Operand(0));
  // Masked sums join the other reductions of the row, and their gradients are elementwise.
  const auto chance_of = [&](const Tensor& wanted, const Tensor& is_allowed) {
    const Tensor score = sum(where(iota(classes) == wanted, shifted, 0), 3);
    return by_diagonal(where(is_allowed, score - log_total, impossible));
  };
  const Tensor blanks = chance_of(Operand(blank), is_inside);
  const Tensor emitted =
      chance_of(reshaped(labels, {batch, 1, states, 1}), is_heard && expand_dims(has_label, 1));

  const Tensor start = where(iota(states) == 0, zeros_like(labels, logits.dtype()), impossible);
  const auto step = [&](const Tensor& chances, const std::array<Tensor, 3>& diagonal) {
    const auto& [by_blank, by_label, number] = diagonal;
    const Tensor next = either({chances + by_blank, advanced(chances + by_label, 1, impossible)});
    return std::pair(where(number < frames + lengths, next, chances), std::tuple());
  };
  const Tensor last = scan(step, start, std::array{blanks, emitted, iota(blanks.shape(0))}).first;
  return -sum(where(iota(states) == lengths, last, 0), 1);
}

}  // namespace

Tensor rnnt_loss(const Operand& logits, const Operand& targets, const Operand& logit_lengths,
                 const Operand& target_lengths, const RnntOptions& options) {
  const OpCall call("rnnt_loss", logits);
  if (!is_floating(logits.dtype()) || logits.rank() != 4) {
    refuse("expected floating logits of [batch, time, longest target + 1, classes], got {}",
           type_of(logits));
  }
  check_sequences(logits.shape(0), targets, logit_lengths, target_lengths);
  if (logits.shape(2) != targets.shape(1) + 1) {
    refuse("expected logits with an extent of {} on axis 2, for targets of {}, got {}",
           targets.shape(1) + 1, targets.shape(), logits.shape());
  }
  const Dim classes = logits.shape(3);
  if (options.blank < -classes.lower_bound() || options.blank >= classes.lower_bound())
    refuse("expected a blank among the {} classes, got {}", classes, options.blank);
  if (options.clamp && !(*options.clamp > 0))
    refuse("expected a clamp above 0, got {}", *options.clamp);

  const Tensor frames = along_axis(checked(logit_lengths, logits.shape(1) + 1), 0, 2);
  const Tensor lengths = along_axis(checked(target_lengths, logits.shape(2)), 0, 2);
  const auto losses = [&](const Tensor& x) {
    return transducer_losses(x, targets, frames, lengths,
                             options.blank < 0 ? classes + options.blank : options.blank,
                             options.fused_log_softmax);
  };
  if (!options.clamp) return combined(losses(widened(logits)), options.reduction, logits.dtype());
  const auto clamped = [&](const auto& primals, const auto& cotangents, const auto& /*outputs*/) {
    const Tensor slopes = grad([&](const Tensor& x) { return sum(losses(x)); })(primals[0]);
    return std::vector{clip(slopes, -*options.clamp, *options.clamp) *
                       along_axis(cotangents[0], 0, 4)};
  };
  return combined(custom_vjp(losses, clamped)(widened(logits)), options.reduction, logits.dtype());
}

}  // namespace sinter
