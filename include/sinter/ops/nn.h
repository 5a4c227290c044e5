#pragma once

#include <sinter/ops/axes.h>
#include <sinter/ops/losses.h>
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

struct BatchNormalized {
  Tensor output;
  /// Each [channels], in f32 or f64. The variance divides by the number of elements.
  Tensor mean;
  Tensor variance;
};
/// Normalizes each channel of `x` by its own statistics over all other axes, as in training.
SINTER_API BatchNormalized batch_norm_training(const Operand& x, const Tensor& weight = {},
                                               const Tensor& bias = {}, double epsilon = 1e-5);
/// Normalizes each of `groups` runs of channels in each sample of `x` [batch, channels, ...].
/// `weight` and `bias` are [channels].
SINTER_API Tensor group_norm(const Operand& x, std::int64_t groups, const Tensor& weight = {},
                             const Tensor& bias = {}, double epsilon = 1e-5);
/// `group_norm` with a group for each channel.
SINTER_API Tensor instance_norm(const Operand& x, const Tensor& weight = {},
                                const Tensor& bias = {}, double epsilon = 1e-5);

struct LocalResponseOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double k = 1;
};
/// `x / (k + alpha * m)^beta`, where m is the mean square of `size` neighbouring channels.
SINTER_API Tensor local_response_norm(const Operand& x, std::int64_t size,
                                      const LocalResponseOptions& options = {});

struct NormalizeOptions {
  /// Above 0; it may be infinity.
  double p = 2;
  double epsilon = 1e-12;
};
/// `x` divided by its p-norm over `axes`, or by `epsilon` if that is greater.
SINTER_API Tensor normalize(const Operand& x, const Axes& axes = -1,
                            const NormalizeOptions& options = {});
/// The sum of products over `axis`, after each side is normalized. The two broadcast.
SINTER_API Tensor cosine_similarity(const Operand& a, const Operand& b, int axis = -1,
                                    double epsilon = 1e-8);

/// Which two features make a pair: i and i + pairs, as in Llama, or 2i and 2i + 1, as in GPT-J.
enum class RotaryLayout : std::uint8_t { halves, interleaved };
/// Rotates pairs of features on the last axis of `x`. `cosines` and `sines` are [..., pairs], and
/// broadcast over the other axes of `x`. Features beyond the pairs pass unchanged.
SINTER_API Tensor rotary_embedding(const Operand& x, const Operand& cosines, const Operand& sines,
                                   RotaryLayout layout = RotaryLayout::halves);
/// The usual angles for `width` features: `positions * base^(-2i / width)` on a new last axis of
/// `width / 2`. They are f32 unless the positions are f64.
SINTER_API Tensor rotary_angles(const Operand& positions, const Dim& width, double base = 10000);

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. Booleans are true where a query may see a key; floats are
  /// added to the scores. A query that may see no key gives zeros.
  Tensor mask = {};
  /// Floats that are added to the scores, whatever the mask is.
  Tensor bias = {};
  /// Query i sees keys 0 to `i + causal_offset`.
  bool causal = false;
  /// The number of keys that come before the first query, such as those of a cache.
  Dim causal_offset = 0;
  /// Multiplies the scores; `1 / sqrt(width)` if not given.
  std::optional<double> scale = std::nullopt;
  /// Bounds the scores by `softcap * tanh(scores / softcap)`, before the mask and the bias.
  std::optional<double> softcap = std::nullopt;
  /// Axis -3 counts heads, and each head of `key` and `value` serves a run of the query's.
  bool grouped_heads = false;
  /// The probability that a weight is dropped.
  double dropout = 0;
  /// A sliding window: query i sees no key before `i + causal_offset - window + 1`.
  std::optional<std::int64_t> window = std::nullopt;
};
/// `softmax(query * transpose(key) * scale) * value`, for `query` [..., queries, width], `key`
/// [..., keys, width] and `value` [..., keys, value width]. The leading axes broadcast.
SINTER_API Tensor scaled_dot_product_attention(const Operand& query, const Operand& key,
                                               const Operand& value,
                                               const AttentionOptions& options = {});

/// Multiplies each row of `x` [..., in] by the one of `weights` [count, out, in] that `experts`
/// [...] names, and reads no others. The leading axes broadcast, so `x` [tokens, 1, in] and
/// `experts` [tokens, k] give [tokens, k, out].
SINTER_API Tensor expert_linear(const Operand& x, const Operand& weights, const Operand& experts);

/// Zeroes each element with the given probability, and scales the others to keep the mean. Without
/// a key, it draws one from the generator.
SINTER_API Tensor dropout(const Operand& x, const Operand& probability, const Tensor& key = {});

}  // namespace sinter
