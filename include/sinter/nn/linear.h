#pragma once

#include <sinter/nn/module.h>
#include <sinter/quantize.h>

#include <cstdint>
#include <optional>

namespace sinter::nn {

struct LoRAOptions {
  std::int64_t rank = 8;
  /// The adapter's part is multiplied by `alpha / rank`.
  double alpha = 8;
  /// Of the adapter's input, in training mode.
  double dropout = 0;
};

/// A low-rank change to a weight [out, in], which starts as none. Its names are those of PEFT.
struct SINTER_API LoRA : Module<LoRA> {
  /// Takes the shape, dtype and device of `weight`.
  explicit LoRA(const Tensor& weight, const LoRAOptions& settings = {});
  void visit_state(StateVisitor& visit);
  /// What it adds to the layer's result, and what that amounts to adding to the weight.
  Tensor forward(const Tensor& x) const;
  Tensor change() const;

  Tensor a;  ///< "lora_A.weight", [rank, in]
  Tensor b;  ///< "lora_B.weight", [out, rank]
  LoRAOptions options;
};

/// Gives an adapter to each Linear whose weight is chosen, and to each MultiheadAttention whose
/// `in_proj_weight` is. Then freezes all but the adapters. It is an error if none is chosen.
SINTER_API void add_lora(TreeRef model, const Selector& chosen, const LoRAOptions& options = {});
/// Adds each adapter's change to its weight, and removes the adapter. A quantized weight must be
/// dequantized first.
SINTER_API void merge_lora(TreeRef model);

struct LinearOptions {
  bool bias = true;
};

/// `x` [..., in] to [..., out].
struct SINTER_API Linear : Module<Linear> {
  Linear(std::int64_t in, std::int64_t out, const LinearOptions& options = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Tensor weight;  ///< [out, in]
  Tensor bias;    ///< [out], or an empty handle
  std::optional<LoRA> lora;
  /// Takes the place of `weight` after `nn::quantize`.
  std::optional<QuantizedMatrix> quantized_weight;
};

/// `silu(linear_inner(x)) * linear_outer(x)`, from [..., in] to [..., out].
struct SINTER_API SwiGLU : Module<SwiGLU> {
  SwiGLU(std::int64_t in, std::int64_t out, const LinearOptions& options = {.bias = false});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  Linear linear_inner;
  Linear linear_outer;
};

struct EmbeddingOptions {
  /// A row that starts as zeros, and gets no gradient from being looked up.
  std::optional<std::int64_t> padding_index = std::nullopt;
};

/// Integers of any shape to their rows of `weight`, on a new last axis.
struct SINTER_API Embedding : Module<Embedding> {
  Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& settings = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& indices) const;
  /// `x` [..., width] to a score for each row: an output layer that is tied to this one.
  Tensor as_linear(const Operand& x) const;

  Tensor weight;  ///< [count, width]
  EmbeddingOptions options;
  /// Takes the place of `weight` after `nn::quantize`.
  std::optional<QuantizedMatrix> quantized_weight;
};

}  // namespace sinter::nn
