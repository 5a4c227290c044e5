#include <sinter/nn/transformer.h>
#include <sinter/ops.h>

#include "frontend/nn/layers/support.h"

namespace sinter::nn {
namespace {

LayerNorm norm_for(std::int64_t width, const TransformerOptions& options) {
  return LayerNorm(width, {.epsilon = options.epsilon, .bias = options.bias});
}

void visit_shared(TransformerLayerBase& layer, StateVisitor& visit) {
  visit("linear1", layer.linear1);
  visit("linear2", layer.linear2);
  visit("norm1", layer.norm1);
  visit("norm2", layer.norm2);
  visit("activation", layer.activation);
  visit("dropout", layer.dropout);
}

template <class Part>
Tensor residual(const TransformerLayerBase& layer, const LayerNorm& norm, const Tensor& x,
                const Part& part) {
  if (layer.norm_first) return x + layer.dropout(part(norm(x)));
  return norm(x + layer.dropout(part(x)));
}

Tensor attend_to_self(const TransformerLayerBase& layer, const Tensor& x, const Attend& attend) {
  return residual(layer, layer.norm1, x,
                  [&](const Tensor& input) { return layer.self_attn(input, attend); });
}

Tensor feed_forward(const TransformerLayerBase& layer, const LayerNorm& norm, const Tensor& x) {
  return residual(layer, norm, x, [&](const Tensor& input) {
    return layer.linear2(layer.dropout(layer.activation(layer.linear1(input))));
  });
}

template <class Memory>
Tensor decode(const TransformerDecoderLayer& layer, const Operand& x, const Memory& memory,
              const Attend& attend, const Attend& cross) {
  const ModuleCall call(layer, x.location());
  const Tensor informed =
      residual(layer, layer.norm2, attend_to_self(layer, x, attend),
               [&](const Tensor& input) { return layer.multihead_attn(input, memory, cross); });
  return feed_forward(layer, layer.norm3, informed);
}

template <class Stack>
void fill(Stack& stack, std::int64_t width, std::int64_t heads, std::int64_t count,
          const TransformerOptions& options) {
  stack.layers.reserve(frontend::positive_size("Transformer", "the number of layers", count));
  for (std::int64_t i = 0; i < count; ++i) stack.layers.emplace_back(width, heads, options);
  if (options.final_norm) stack.norm = norm_for(width, options);
}

/// `apply(position, x, attend)` runs one layer.
template <class Stack, class Apply>
Tensor run(const Stack& stack, const Operand& x, TransformerCache* cache, const Attend& attend,
           const Apply& apply) {
  const ModuleCall call(stack, x.location());
  if (attend.cache != nullptr) {
    fail("Transformer: one KVCache cannot serve a stack of layers; pass what make_cache gives");
  }
  if (cache != nullptr && cache->steps.size() != stack.layers.size()) {
    fail("Transformer: expected a cache for {} layers, got one for {}", stack.layers.size(),
         cache->steps.size());
  }
  Tensor y = x;
  Attend each = attend;
  each.causal |= cache != nullptr;
  for (std::size_t i = 0; i < stack.layers.size(); ++i) {
    if (cache != nullptr) each.cache = &cache->steps[i];
    y = apply(i, y, each);
  }
  return stack.norm ? (*stack.norm)(y) : y;
}

TransformerOptions with_final_norm(TransformerOptions options) {
  options.final_norm = true;
  return options;
}

}  // namespace

TransformerLayerBase::TransformerLayerBase(std::int64_t width, std::int64_t heads,
                                           const TransformerOptions& options)
    : self_attn(width, heads,
                {.dropout = options.dropout,
                 .bias = options.bias,
                 .key_heads = options.key_heads,
                 .rotary = options.rotary}),
      linear1(width, options.feedforward, {.bias = options.bias}),
      linear2(options.feedforward, width, {.bias = options.bias}),
      norm1(norm_for(width, options)),
      norm2(norm_for(width, options)),
      activation(options.activation),
      dropout(options.dropout),
      norm_first(options.norm_first) {}

TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t width, std::int64_t heads,
                                                 const TransformerOptions& options)
    : Module(width, heads, options) {}

void TransformerEncoderLayer::visit_state(StateVisitor& visit) {
  visit("self_attn", self_attn);
  visit_shared(*this, visit);
}

Tensor TransformerEncoderLayer::operator()(const Operand& x, const Attend& attend) const {
  const ModuleCall call(*this, x.location());
  return feed_forward(*this, norm2, attend_to_self(*this, x, attend));
}

TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t width, std::int64_t heads,
                                                 const TransformerOptions& options)
    : Module(width, heads, options),
      multihead_attn(width, heads, {.dropout = options.dropout, .bias = options.bias}),
      norm3(norm_for(width, options)) {}

void TransformerDecoderLayer::visit_state(StateVisitor& visit) {
  visit("self_attn", self_attn);
  visit("multihead_attn", multihead_attn);
  visit_shared(*this, visit);
  visit("norm3", norm3);
}

Tensor TransformerDecoderLayer::operator()(const Operand& x, const Tensor& memory,
                                           const Attend& attend, const Attend& cross) const {
  return decode(*this, x, memory, attend, cross);
}

Tensor TransformerDecoderLayer::operator()(const Operand& x, const KVCache& memory,
                                           const Attend& attend, const Attend& cross) const {
  return decode(*this, x, memory, attend, cross);
}

void TransformerCache::visit_state(StateVisitor& visit) {
  visit("steps", steps);
  visit("memory", memory);
}

const Tensor& TransformerCache::length() const {
  if (steps.empty()) fail("Transformer: the cache has no layers; use make_cache");
  return steps[0].length;
}

void TransformerCache::reset() {
  for (KVCache& each : steps) each.reset();
}

TransformerEncoder::TransformerEncoder(std::int64_t width, std::int64_t heads, std::int64_t count,
                                       const TransformerOptions& options) {
  fill(*this, width, heads, count, options);
}

void TransformerEncoder::visit_state(StateVisitor& visit) {
  visit("layers", layers);
  visit("norm", norm);
}

Tensor TransformerEncoder::operator()(const Operand& x, const Attend& attend) const {
  return run(*this, x, nullptr, attend, [&](std::size_t i, const Tensor& y, const Attend& each) {
    return layers[i](y, each);
  });
}

Tensor TransformerEncoder::operator()(const Operand& x, TransformerCache& cache,
                                      const Attend& attend) const {
  return run(*this, x, &cache, attend, [&](std::size_t i, const Tensor& y, const Attend& each) {
    return layers[i](y, each);
  });
}

TransformerCache TransformerEncoder::make_cache(std::int64_t batch, std::int64_t capacity,
                                                const CacheOptions& options) const {
  TransformerCache cache;
  for (const auto& layer : layers)
    cache.steps.push_back(layer.self_attn.make_cache(batch, capacity, options));
  return cache;
}

TransformerDecoder::TransformerDecoder(std::int64_t width, std::int64_t heads, std::int64_t count,
                                       const TransformerOptions& options) {
  fill(*this, width, heads, count, options);
}

void TransformerDecoder::visit_state(StateVisitor& visit) {
  visit("layers", layers);
  visit("norm", norm);
}

Tensor TransformerDecoder::operator()(const Operand& x, const Tensor& memory, const Attend& attend,
                                      const Attend& cross) const {
  return run(*this, x, nullptr, attend, [&](std::size_t i, const Tensor& y, const Attend& each) {
    return layers[i](y, memory, each, cross);
  });
}

Tensor TransformerDecoder::operator()(const Operand& x, TransformerCache& cache,
                                      const Attend& attend, const Attend& cross) const {
  if (cache.memory.size() != layers.size()) {
    fail("Transformer: expected the cache of a decoder of {} layers", layers.size());
  }
  return run(*this, x, &cache, attend, [&](std::size_t i, const Tensor& y, const Attend& each) {
    return layers[i](y, cache.memory[i], each, cross);
  });
}

TransformerCache TransformerDecoder::make_cache(const Operand& memory,
                                                std::int64_t capacity) const {
  const ModuleCall call(*this, memory.location());
  TransformerCache cache;
  for (const TransformerDecoderLayer& layer : layers) {
    cache.memory.push_back(layer.multihead_attn.project(memory));
    cache.steps.push_back(layer.self_attn.make_cache(memory.shape(0).value(), capacity));
  }
  return cache;
}

Transformer::Transformer(std::int64_t width, std::int64_t heads, std::int64_t encoder_layers,
                         std::int64_t decoder_layers, const TransformerOptions& options)
    : encoder(width, heads, encoder_layers, with_final_norm(options)),
      decoder(width, heads, decoder_layers, with_final_norm(options)) {
  initialize([](const std::string&, const Tensor& tensor) { return tensor.rank() > 1; },
             init::xavier_uniform());
}

void Transformer::visit_state(StateVisitor& visit) {
  visit("encoder", encoder);
  visit("decoder", decoder);
}

Tensor Transformer::forward(const Tensor& source, const Tensor& target,
                            const Tensor& source_padding) const {
  const Attend unpadded{.key_padding_mask = source_padding};
  return decoder(target, encoder(source, unpadded), {.causal = true}, unpadded);
}

}  // namespace sinter::nn
