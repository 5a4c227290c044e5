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

}  // namespace sinter::random
