#pragma once

#include <sinter/nn/module.h>
#include <sinter/ops/nn.h>

#include <cstdint>
#include <optional>

/// Encodings for `x` [..., time, width], whose first step is at `offset`: a number, a Dim or an
/// integer of rank 0 or [batch], such as the length of a cache. Learned positions are an
/// `Embedding`.
namespace sinter::nn {

/// Adds the sine, at even features, and the cosine, at odd ones, of `rotary_angles`.
struct SINTER_API SinusoidalEncoding : Module<SinusoidalEncoding> {
  explicit SinusoidalEncoding(double wavelength_base = 10000) : base(wavelength_base) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x, const Operand& offset = 0) const;

  double base;
};

/// Stretches a model's context by slowing the pairs that turn least often within `trained_length`.
struct RotaryScaling {
  /// Between the two counts of turns, `llama3` blends by the count, and `yarn` by the pair's
  /// number.
  enum Kind : std::uint8_t { llama3, yarn };
  Kind kind = llama3;
  double factor = 1;
  double trained_length = 8192;
  /// A pair with fewer turns is slowed by the whole factor, and one with more not at all.
  double few_turns = 1;
  double many_turns = 4;
};

struct RotaryOptions {
  double base = 10000;
  RotaryLayout layout = RotaryLayout::halves;
  /// How many of the first features are rotated; all if not given.
  std::optional<std::int64_t> width = std::nullopt;
  /// Multiplies the positions.
  double scale = 1;
  std::optional<RotaryScaling> scaling = std::nullopt;
  /// Floats [pairs] that divide the frequencies, as LongRoPE and GGUF files give them.
  Tensor divisors = {};
  /// Multiplies the rotated features, as YaRN and LongRoPE do.
  double amplitude = 1;
};

/// Rotates pairs of features by angles that grow with the position.
struct SINTER_API RotaryEncoding : Module<RotaryEncoding> {
  explicit RotaryEncoding(const RotaryOptions& settings = {}) : options(settings) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x, const Operand& offset = 0) const;

  RotaryOptions options;
};

}  // namespace sinter::nn
