#pragma once

#include <sinter/data/dataset.h>

#include <cstdint>
#include <vector>

namespace sinter::data {

/// A seed for the stream numbered `number` of `seed`.
std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t number);

/// Element `index` of a random order of 0 to `size - 1`. It needs no table, so billions of windows
/// of tokens shuffle in no memory. Saved positions depend on these orders, which must never change.
std::int64_t permuted(std::int64_t index, std::int64_t size, std::uint64_t seed);

/// A random order of a dataset's samples: `permuted`, or one that keeps to its locality.
class ShuffledOrder {
 public:
  ShuffledOrder(const Dataset& dataset, std::uint64_t seed);

  std::int64_t operator[](std::int64_t place) const;

 private:
  std::int64_t size_;
  std::uint64_t seed_;
  std::int64_t window_;
  /// For each run in its new order: its first place, and its first sample.
  std::vector<std::int64_t> places_;
  std::vector<std::int64_t> samples_;
};

}  // namespace sinter::data
