#include "frontend/data/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "frontend/core/local_generator.h"

namespace sinter::data {

std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t number) {
  return frontend::mix_bits(frontend::mix_bits(seed) + number);
}

// A Feistel network permutes all numbers of some even width. Applying it again until the result is
// below `size` permutes those.
std::int64_t permuted(std::int64_t index, std::int64_t size, std::uint64_t seed) {
  // Narrower halves would favour some orders.
  constexpr int narrowest_half = 4;
  constexpr int rounds = 8;
  const auto count = static_cast<std::uint64_t>(size);
  const int half = std::max(narrowest_half, (static_cast<int>(std::bit_width(count - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  auto value = static_cast<std::uint64_t>(index);
  do {
    std::uint64_t high = value >> half;
    std::uint64_t low = value & mask;
    for (int round = 0; round < rounds; ++round)
      high = std::exchange(low, high ^ (derive_seed(seed, low * rounds + round) & mask));
    value = high << half | low;
  } while (value >= count);
  return static_cast<std::int64_t>(value);
}

ShuffledOrder::ShuffledOrder(const Dataset& dataset, std::uint64_t seed)
    : size_(dataset.size()), seed_(seed), window_(dataset.locality().window) {
  const std::vector<std::int64_t>& runs = dataset.locality().runs;
  for (std::int64_t i = 0, place = 0; i < std::ssize(runs); ++i) {
    const std::int64_t run = permuted(i, std::ssize(runs), seed);
    places_.push_back(place);
    samples_.push_back(runs[run]);
    place += (run + 1 < std::ssize(runs) ? runs[run + 1] : size_) - runs[run];
  }
}

std::int64_t ShuffledOrder::operator[](std::int64_t place) const {
  if (places_.empty()) return permuted(place, size_, seed_);
  const std::int64_t start = place / window_ * window_;
  place =
      start + permuted(place - start, std::min(window_, size_ - start), derive_seed(~seed_, start));
  const auto run = std::ranges::upper_bound(places_, place) - places_.begin() - 1;
  return samples_[run] + place - places_[run];
}

}  // namespace sinter::data
