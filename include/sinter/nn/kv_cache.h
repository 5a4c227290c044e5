#pragma once

#include <sinter/export.h>
#include <sinter/ops/creation.h>
#include <sinter/state.h>

#include <cstdint>
#include <optional>

namespace sinter::nn {

struct CacheOptions {
  /// Of the keys and values, such as bf16 in a model of f32.
  std::optional<DType> dtype = std::nullopt;
  /// Whether each sequence of the batch has a length of its own.
  bool has_lengths = false;
  /// A query sees only so many keys. New ones then take the places of old ones, so the cache is
  /// never full, as long as no call brings more than `capacity - window + 1` steps.
  std::optional<std::int64_t> window = std::nullopt;
};

/// The keys and values of earlier steps. Its length is a tensor, so a compiled function that has
/// it as state serves every position with one plan. To outgrow it is an error.
struct SINTER_API KVCache {
  /// An empty one, whose keys have `shape`.
  static KVCache empty(const Shape& shape, const TensorOptions& like,
                       const CacheOptions& options = {});

  void visit_state(StateVisitor& visit);
  /// Empties it.
  void reset();
  /// Empties the sequences for which booleans [batch] are true. It needs a length for each.
  void reset(const Tensor& chosen);

  /// Adds keys and values [batch, heads, time, head width], of which `steps` [batch] count, or else
  /// all. Gives the booleans [batch or 1, 1, time, capacity] that say which places each new step
  /// sees: those up to its own if `is_causal`, and otherwise all that are filled.
  Tensor append(const Tensor& new_keys, const Tensor& new_values, const Tensor& steps = {},
                bool is_causal = true);

  Tensor keys;  ///< [batch, heads, capacity, head width], as is `values`
  Tensor values;
  Tensor length;  ///< Of all that was appended: i64 of rank 0, or of [batch].
  std::optional<std::int64_t> window = std::nullopt;
};

}  // namespace sinter::nn
