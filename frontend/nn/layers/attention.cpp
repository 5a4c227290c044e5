#include <sinter/nn/attention.h>
#include <sinter/ops.h>

#include <array>

#include "frontend/nn/layers/support.h"
#include "frontend/nn/quantize.h"

namespace sinter::nn {
namespace {

constexpr const char* layer = "MultiheadAttention";

/// Either may be an empty handle, which hides nothing.
Tensor both(const Tensor& a, const Tensor& b) {
  if (!a.is_defined() || !b.is_defined()) return a.is_defined() ? a : b;
  return a && b;
}

Tensor weight_of(const Linear& layer) {
  return layer.quantized_weight ? dequantize(*layer.quantized_weight) : layer.weight;
}

/// With the dtype and device of `model`.
KVCache cache_for(const Tensor& model, std::int64_t batch, std::int64_t heads,
                  std::int64_t capacity, std::int64_t head_width, const CacheOptions& options) {
  return KVCache::empty(
      {frontend::positive_size("make_cache", "the batch size", batch), heads,
       frontend::positive_size("make_cache", "the capacity", capacity), head_width},
      {model.dtype(), model.device()}, options);
}

/// With every size given.
DecoderAttentionOptions completed(DecoderAttentionOptions options, std::int64_t width,
                                  std::int64_t heads) {
  constexpr const char* name = "DecoderAttention";
  frontend::positive_size(name, "the number of heads", heads);
  options.key_heads = frontend::positive_size(name, "key_heads", options.key_heads.value_or(heads));
  options.head_width =
      frontend::positive_size(name, "head_width", options.head_width.value_or(width / heads));
  if (options.window) frontend::positive_size(name, "the window", *options.window);
  if (heads % *options.key_heads != 0)
    fail("{}: expected key_heads that divide the {} heads, got {}", name, heads,
         *options.key_heads);
  return options;
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t width, std::int64_t heads,
                                       const MultiheadOptions& options)
    : out_proj(frontend::positive_size(layer, "the width", width), width, {.bias = options.bias}),
      heads_(frontend::positive_size(layer, "the number of heads", heads)),
      key_heads_(frontend::positive_size(layer, "key_heads", options.key_heads.value_or(heads))),
      head_width_(width / heads),
      dropout_(frontend::probability_of_dropout(layer, options.dropout)),
      rotary_(options.rotary) {
  if (width % heads != 0)
    fail("{}: expected a width that {} heads divide, got {}", layer, heads, width);
  if (heads % key_heads_ != 0) {
    fail("{}: expected key_heads that divide the {} heads, got {}", layer, heads, key_heads_);
  }
  const std::int64_t key_width =
      frontend::positive_size(layer, "key_width", options.key_width.value_or(width));
  const std::int64_t value_width =
      frontend::positive_size(layer, "value_width", options.value_width.value_or(width));
  const std::int64_t rows = key_heads_ * head_width_;
  const Initializer draw = init::xavier_uniform();
  if (key_width == width && value_width == width && rows == width) {
    in_proj_weight = draw({3 * width, width});
  } else {
    q_proj_weight = draw({width, width});
    k_proj_weight = draw({rows, key_width});
    v_proj_weight = draw({rows, value_width});
  }
  if (!options.bias) return;
  in_proj_bias = zeros({width + 2 * rows});
  out_proj.bias = zeros({width});
}

void MultiheadAttention::visit_state(StateVisitor& visit) {
  visit("in_proj_weight", in_proj_weight);
  visit("q_proj_weight", q_proj_weight);
  visit("k_proj_weight", k_proj_weight);
  visit("v_proj_weight", v_proj_weight);
  visit("in_proj_bias", in_proj_bias);
  visit("out_proj", out_proj);
  visit(lora);
  visit("in_proj_weight", quantized_in_proj_weight);
  visit("q_proj_weight", quantized_q_proj_weight);
  visit("k_proj_weight", quantized_k_proj_weight);
  visit("v_proj_weight", quantized_v_proj_weight);
}

Tensor MultiheadAttention::projected(const Tensor& x, int part) const {
  if (x.rank() != 3) fail("{}: expected [batch, time, width], got {}", layer, x.shape());
  const std::int64_t heads = part == 0 ? heads_ : key_heads_;
  const std::int64_t start = (part == 0 ? 0 : heads_ + (part - 1) * key_heads_) * head_width_;
  const auto own = [&](const Tensor& all, int axis) {
    return all.is_defined() ? narrow(all, axis, start, heads * head_width_) : all;
  };
  const Tensor& separate = *std::array{&q_proj_weight, &k_proj_weight, &v_proj_weight}[part];
  const std::optional<QuantizedMatrix> quantized =
      quantized_in_proj_weight ? quantized_in_proj_weight->rows(start, heads * head_width_)
                               : *std::array{&quantized_q_proj_weight, &quantized_k_proj_weight,
                                             &quantized_v_proj_weight}[part];
  Tensor y;
  if (quantized) {
    y = quantized_linear(autocast(x), *quantized, own(in_proj_bias, 0));
  } else {
    const bool is_joint = in_proj_weight.is_defined();
    y = linear(autocast(x), autocast(is_joint ? own(in_proj_weight, 0) : separate),
               autocast(own(in_proj_bias, 0)));
    frontend::note_input(is_joint ? in_proj_weight : separate, x);
  }
  if (lora) {
    LoRA share = *lora;
    share.b = own(share.b, 0);
    y = y + share.forward(x);
  }
  return swapaxes(reshape(y, {x.shape(0), x.shape(1), heads, head_width_}), 1, 2);
}

Tensor MultiheadAttention::rotated(const Tensor& x, const Operand& offset) const {
  return rotary_ ? RotaryEncoding(*rotary_).forward(x, offset) : x;
}

Tensor MultiheadAttention::attended(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                    const Attend& attend, Tensor visible) const {
  if (keys.shape(0) != queries.shape(0)) {
    fail("{}: expected one batch size, got {} and {}", layer, queries.shape(0), keys.shape(0));
  }
  AttentionOptions options{.causal = attend.causal && attend.cache == nullptr,
                           .grouped_heads = key_heads_ != heads_,
                           .dropout = is_training() ? dropout_ : 0};
  if (const Tensor& padding = attend.key_padding_mask; padding.is_defined()) {
    const Shape expected{keys.shape(0), keys.shape(2)};
    if (padding.dtype() != boolean || padding.shape() != expected) {
      fail("{}: expected a key_padding_mask of bool{}, got {}{}", layer, expected, padding.dtype(),
           padding.shape());
    }
    visible = both(visible, expand_dims(!padding, {1, 2}));
  }
  if (attend.mask.is_defined() && attend.mask.dtype() != boolean) {
    options.bias = attend.mask;
    options.mask = visible;
  } else {
    options.mask = both(visible, attend.mask);
  }
  const Tensor mixed =
      astype(scaled_dot_product_attention(queries, keys, values, options), queries.dtype());
  return out_proj(flatten(swapaxes(mixed, 1, 2), 2));
}

Tensor MultiheadAttention::operator()(const Operand& x, const Attend& attend) const {
  return (*this)(x, x, x, attend);
}

Tensor MultiheadAttention::operator()(const Operand& query, const Tensor& memory,
                                      const Attend& attend) const {
  return (*this)(query, memory, memory, attend);
}

Tensor MultiheadAttention::operator()(const Operand& query, const KVCache& memory,
                                      const Attend& attend) const {
  const ModuleCall call(*this, query.location());
  if (attend.cache != nullptr) fail("{}: expected a memory or a cache, got both", layer);
  const Tensor is_filled = arange(memory.keys.shape(2), query.device()) < memory.length;
  return attended(rotated(projected(query, 0), 0), memory.keys, memory.values, attend, is_filled);
}

Tensor MultiheadAttention::operator()(const Operand& query, const Tensor& key, const Tensor& value,
                                      const Attend& attend) const {
  const ModuleCall call(*this, query.location());
  KVCache* cache = attend.cache;
  const Tensor offset = cache != nullptr ? cache->length : Tensor(Operand(0));
  const Tensor queries = rotated(projected(query, 0), offset);
  const Tensor keys = rotated(projected(key, 1), offset);
  const Tensor values = projected(value, 2);
  if (cache == nullptr) return attended(queries, keys, values, attend, {});

  KVCache next = *cache;
  const Tensor visible = next.append(keys, values, attend.steps, attend.causal);
  Tensor result = attended(queries, next.keys, next.values, attend, visible);
  *cache = next;
  return result;
}

KVCache MultiheadAttention::make_cache(std::int64_t batch, std::int64_t capacity,
                                       const CacheOptions& options) const {
  return cache_for(autocast(weight_of(out_proj)), batch, key_heads_, capacity, head_width_,
                   options);
}

KVCache MultiheadAttention::project(const Operand& memory) const {
  const ModuleCall call(*this, memory.location());
  return {rotated(projected(memory, 1), 0), projected(memory, 2),
          full({}, memory.shape(1), {i64, memory.device()})};
}

DecoderAttention::DecoderAttention(std::int64_t width, std::int64_t heads,
                                   const DecoderAttentionOptions& options)
    : options_(completed(options, width, heads)),
      q_proj(width, heads * *options_.head_width, {.bias = options.bias}),
      k_proj(width, *options_.key_heads * *options_.head_width, {.bias = options.bias}),
      v_proj(width, *options_.key_heads * *options_.head_width, {.bias = options.bias}),
      o_proj(heads * *options_.head_width, width, {.bias = options.output_bias}) {
  if (!options.norm_epsilon) return;
  q_norm.emplace(*options_.head_width, NormOptions{.epsilon = *options.norm_epsilon});
  k_norm.emplace(*options_.head_width, NormOptions{.epsilon = *options.norm_epsilon});
}

void DecoderAttention::visit_state(StateVisitor& visit) {
  visit("q_proj", q_proj);
  visit("k_proj", k_proj);
  visit("v_proj", v_proj);
  visit("o_proj", o_proj);
  visit("q_norm", q_norm);
  visit("k_norm", k_norm);
}

Tensor DecoderAttention::operator()(const Operand& x) const {
  const ModuleCall call(*this, x.location());
  return attend(x, nullptr, {});
}

Tensor DecoderAttention::operator()(const Operand& x, KVCache& cache, const Tensor& steps) const {
  const ModuleCall call(*this, x.location());
  if (cache.window != options_.window)
    fail("DecoderAttention: its cache has another window; use make_cache");
  return attend(x, &cache, steps);
}

Tensor DecoderAttention::attend(const Tensor& x, KVCache* cache, const Tensor& steps) const {
  if (x.rank() != 3) fail("DecoderAttention: expected [batch, time, width], got {}", x.shape());
  const auto heads_of = [&](const Linear& projection) {
    const Tensor y = projection(x);
    const std::int64_t width = *options_.head_width;
    return swapaxes(reshape(y, {x.shape(0), x.shape(1), y.shape(2) / width, width}), 1, 2);
  };
  const Tensor offset = cache != nullptr ? cache->length : Tensor(Operand(0));
  const auto placed = [&](Tensor y, const std::optional<RMSNorm>& norm) {
    if (norm) y = (*norm)(y);
    return options_.rotary ? RotaryEncoding(*options_.rotary).forward(y, offset) : y;
  };
  const Tensor queries = placed(heads_of(q_proj), q_norm);
  Tensor keys = placed(heads_of(k_proj), k_norm);
  Tensor values = heads_of(v_proj);
  AttentionOptions options{
      .scale = options_.scale, .softcap = options_.softcap, .grouped_heads = true};
  if (cache != nullptr) {
    options.mask = cache->append(keys, values, steps);
    keys = cache->keys;
    values = cache->values;
  } else {
    options.causal = true;
    options.window = options_.window;
  }
  const Tensor mixed = scaled_dot_product_attention(queries, keys, values, options);
  return o_proj(flatten(swapaxes(astype(mixed, queries.dtype()), 1, 2), 2));
}

KVCache DecoderAttention::make_cache(std::int64_t batch, std::int64_t capacity,
                                     CacheOptions options) const {
  options.window = options_.window;
  return cache_for(autocast(weight_of(o_proj)), batch, *options_.key_heads, capacity,
                   *options_.head_width, options);
}

}  // namespace sinter::nn
