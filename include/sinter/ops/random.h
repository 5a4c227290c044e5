#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

/// Random values are a function of a key, a u32 tensor of shape [2], and of each element's
/// row-major position. Their bits are the same on every device.
namespace sinter::random {

/// The key for `seed`. Without a device, it can be used with tensors on any.
SINTER_API Tensor key(std::uint64_t seed, std::optional<Device> device = std::nullopt,
                      SourceLocation location = SourceLocation::current());
/// `count` new keys, whose values are independent of each other and of those from `key`.
SINTER_API std::vector<Tensor> split(const Operand& key, int count = 2);
/// A new key for each value of `number`, an integer of rank 0 such as a step count.
SINTER_API Tensor fold_in(const Operand& key, const Operand& number);

struct Options {
  /// The same key always gives the same values. Without one, each call advances the generator.
  Tensor key = {};
  std::optional<DType> dtype = std::nullopt;
  std::optional<Device> device = std::nullopt;
};

/// Integers with every bit random; u32 unless told otherwise.
SINTER_API Tensor bits(const Shape& shape, const Options& options = {},
                       SourceLocation location = SourceLocation::current());

/// Uniform in [0, 1); f32 unless told otherwise.
SINTER_API Tensor uniform(const Shape& shape, const Options& options = {},
                          SourceLocation location = SourceLocation::current());
/// Uniform in [low, high). The bounds broadcast to `shape`.
SINTER_API Tensor uniform(const Shape& shape, const Operand& low, const Operand& high,
                          const Options& options = {});

/// Normal with mean 0 and standard deviation 1; f32 unless told otherwise.
SINTER_API Tensor normal(const Shape& shape, const Options& options = {},
                         SourceLocation location = SourceLocation::current());
/// Normal with the given mean and standard deviation, which broadcast to `shape`.
SINTER_API Tensor normal(const Shape& shape, const Operand& mean, const Operand& deviation,
                         const Options& options = {});

/// True with the given probability, which broadcasts to `shape`; boolean unless told otherwise.
SINTER_API Tensor bernoulli(const Shape& shape, const Operand& probability,
                            const Options& options = {});

/// A standard normal value, given that it lies between `low` and `high`, which broadcast to `shape`
/// and may be infinite; f32 unless told otherwise.
SINTER_API Tensor truncated_normal(const Shape& shape, const Operand& low, const Operand& high,
                                   const Options& options = {});
/// The standard distributions of these names, to be scaled and shifted; f32 unless told otherwise.
SINTER_API Tensor exponential(const Shape& shape, const Options& options = {},
                              SourceLocation location = SourceLocation::current());
SINTER_API Tensor gumbel(const Shape& shape, const Options& options = {},
                         SourceLocation location = SourceLocation::current());
SINTER_API Tensor laplace(const Shape& shape, const Options& options = {},
                          SourceLocation location = SourceLocation::current());

/// Integers from `low` up to but not including `high`, which broadcast to `shape`; i64 unless told
/// otherwise. Their chances differ by less than one part in 2^64. An empty range is an error.
SINTER_API Tensor randint(const Shape& shape, const Operand& low, const Operand& high,
                          const Options& options = {});

/// Whether a class that was drawn can be drawn again.
enum class Replacement : std::uint8_t { with, without };

/// A class for each row of `logits` [..., classes], with the chances `softmax(logits)`; i64 unless
/// told otherwise. A row with a NaN, or with no class to draw, is an error when the result is read.
SINTER_API Tensor categorical(const Operand& logits, const Options& options = {});
/// `count` classes for each row, on a last axis.
SINTER_API Tensor categorical(const Operand& logits, const Dim& count, Replacement replacement,
                              const Options& options = {});
/// The same, with chances in proportion to `weights`, none of which may be negative.
SINTER_API Tensor multinomial(const Operand& weights, const Dim& count, Replacement replacement,
                              const Options& options = {});

/// How a language model's next token is chosen. They apply in this order.
struct Sampling {
  /// Divides the logits. At 0, the likeliest class is taken.
  double temperature = 1;
  /// Keeps that many of the likeliest classes; all if 0.
  std::int64_t top_k = 0;
  /// Keeps the fewest of the likeliest whose chances add up to this.
  double top_p = 1;
  /// Keeps those that are at least this share as likely as the likeliest.
  double min_p = 0;
};
/// `categorical` among the classes that `sampling` keeps.
SINTER_API Tensor sample(const Operand& logits, const Sampling& sampling,
                         const Options& options = {});

struct Penalties {
  /// Divides the positive logits of classes that have occurred, and multiplies the negative ones.
  double repetition = 1;
  /// These are subtracted: once for a class that has occurred, and for each time that it has.
  double presence = 0;
  double frequency = 0;
};
/// `counts` says how often each class has occurred, and broadcasts to `logits`.
SINTER_API Tensor penalize(const Operand& logits, const Operand& counts,
                           const Penalties& penalties);

/// 0 to `count` - 1 in random order; i64 unless told otherwise.
SINTER_API Tensor permutation(const Dim& count, const Options& options = {},
                              SourceLocation location = SourceLocation::current());
/// The slices of `x` along `axis`, in random order.
SINTER_API Tensor shuffle(const Operand& x, int axis = 0, const Options& options = {});

}  // namespace sinter::random
