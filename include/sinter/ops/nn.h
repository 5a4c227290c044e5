#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>

/// Functions of neural networks. An optional tensor is left out by passing `{}`. Half types are
/// computed in f32 and rounded once.
namespace sinter {

/// `maximum(x, 0)`, with a gradient of 0 at 0.
SINTER_API Tensor relu(const Operand& x);
SINTER_API Tensor sigmoid(const Operand& x);
/// `x * sigmoid(x)`.
SINTER_API Tensor silu(const Operand& x);

/// `erf` is the exact GELU; `tanh` is the approximation that GPT-2 uses.
enum class GeluForm : std::uint8_t { erf, tanh };
SINTER_API Tensor gelu(const Operand& x, GeluForm form = GeluForm::erf);

/// Over the last axis unless told otherwise.
SINTER_API Tensor softmax(const Operand& x, const Axes& axes = -1);
SINTER_API Tensor log_softmax(const Operand& x, const Axes& axes = -1);

/// Normalizes over as many last axes as `weight` or `bias` has, or over the last one, then scales
/// and shifts. The result has the dtype of `x`.
SINTER_API Tensor layer_norm(const Operand& x, const Tensor& weight = {}, const Tensor& bias = {},
                             double epsilon = 1e-5);
/// `x / sqrt(mean(x * x) + epsilon) * weight`, over the same axes as `layer_norm`.
SINTER_API Tensor rms_norm(const Operand& x, const Tensor& weight = {}, double epsilon = 1e-5);
/// Normalizes `x` [batch, channels, ...] by the given statistics, each [channels], as at inference.
SINTER_API Tensor batch_norm(const Operand& x, const Operand& mean, const Operand& variance,
                             const Tensor& weight = {}, const Tensor& bias = {},
                             double epsilon = 1e-5);

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. Booleans are true where a query may see a key; floats are
  /// added to the scores. A query that may see no key gives zeros.
  Tensor mask = {};
  /// Query i sees keys 0 to i.
  bool causal = false;
  /// Multiplies the scores; `1 / sqrt(width)` if not given.
  std::optional<double> scale = std::nullopt;
};
/// `softmax(query * transpose(key) * scale) * value`, for `query` [..., queries, width], `key`
/// [..., keys, width] and `value` [..., keys, value width]. The leading axes broadcast.
SINTER_API Tensor scaled_dot_product_attention(const Operand& query, const Operand& key,
                                               const Operand& value,
                                               const AttentionOptions& options = {});

/// Zeroes each element with the given probability, and scales the others to keep the mean. Without
/// a key, it draws one from the generator.
SINTER_API Tensor dropout(const Operand& x, const Operand& probability, const Tensor& key = {});

/// How the losses of single elements are combined.
enum class LossReduction : std::uint8_t { mean, sum, none };

struct CrossEntropyOptions {
  /// The axis of the logits that runs over the classes.
  int axis = -1;
  LossReduction reduction = LossReduction::mean;
};
/// `targets` are class numbers, shaped as `logits` without the class axis, or probabilities, shaped
/// as `logits`. A class number that is negative or too large is an error.
SINTER_API Tensor cross_entropy(const Operand& logits, const Operand& targets,
                                const CrossEntropyOptions& options = {});
/// The squared difference of two tensors of one shape.
SINTER_API Tensor mse_loss(const Operand& prediction, const Operand& target,
                           LossReduction reduction = LossReduction::mean);

}  // namespace sinter
