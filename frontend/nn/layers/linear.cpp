#include <sinter/nn/linear.h>
#include <sinter/ops.h>

#include "frontend/nn/layers/support.h"
#include "frontend/nn/quantize.h"

namespace sinter::nn {

using frontend::positive_size;
using frontend::uniform_for_fan;

Linear::Linear(std::int64_t in, std::int64_t out, const LinearOptions& options) {
  positive_size("Linear", "the input width", in);
  weight = uniform_for_fan({positive_size("Linear", "the output width", out), in}, in);
  if (options.bias) bias = uniform_for_fan({out}, in);
}

void Linear::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit(lora);
  visit("weight", quantized_weight);
}

Tensor Linear::forward(const Tensor& x) const {
  Tensor y = quantized_weight ? quantized_linear(autocast(x), *quantized_weight, bias)
                              : linear(autocast(x), autocast(weight), autocast(bias));
  if (!quantized_weight) frontend::note_input(weight, x);
  return lora ? y + (*lora)(x) : y;
}

SwiGLU::SwiGLU(std::int64_t in, std::int64_t out, const LinearOptions& options)
    : linear_inner(in, out, options), linear_outer(in, out, options) {}

void SwiGLU::visit_state(StateVisitor& visit) {
  visit("linear_inner", linear_inner);
  visit("linear_outer", linear_outer);
}

Tensor SwiGLU::forward(const Tensor& x) const {
  return silu(linear_inner(x)) * linear_outer(x);
}

Embedding::Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& settings)
    : weight(random::normal({positive_size("Embedding", "the number of rows", count),
                             positive_size("Embedding", "the width", width)})),
      options(settings) {
  if (!options.padding_index) return;
  std::int64_t& row = *options.padding_index;
  if (row < -count || row >= count) {
    fail("Embedding: expected a padding index among the {} rows, got {}", count, row);
  }
  if (row < 0) row += count;
  weight = where(expand_dims(arange(count), 1) == row, 0, weight);
}

void Embedding::visit_state(StateVisitor& visit) {
  visit("weight", weight);
  visit("weight", quantized_weight);
}

Tensor Embedding::forward(const Tensor& indices) const {
  if (quantized_weight) return quantized_embedding(indices, *quantized_weight);
  Tensor rows = embedding(indices, weight);
  if (!options.padding_index) return rows;
  const Tensor is_padding = astype(indices, i64) == *options.padding_index;
  return where(expand_dims(is_padding, -1), stop_gradient(rows), rows);
}

Tensor Embedding::as_linear(const Operand& x) const {
  const ModuleCall call(*this, x.location());
  if (quantized_weight) return quantized_linear(autocast(x), *quantized_weight);
  Tensor scores = linear(autocast(x), autocast(weight));
  frontend::note_input(weight, x);
  return scores;
}

}  // namespace sinter::nn
