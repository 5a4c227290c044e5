#include "targets/plan/factors.h"

#include <algorithm>
#include <map>

namespace sinter::targets {
namespace {

constexpr std::int64_t longest_length = std::int64_t{1} << 31;
/// A symbolic length's kernel has code for each prime that it may meet.
constexpr int largest_symbolic_prime = 7;

/// The least number from `least` up whose only prime factors are 2, 3 and 5.
std::int64_t smooth_from(std::int64_t least) {
  std::int64_t best = 2 * least;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t whole = odd;
      while (whole < least) whole *= 2;
      best = std::min(best, whole);
    }
  }
  return best;
}

}  // namespace

Factors::Factors(const Dim& length) : length_(length) {
  const int largest = length.is_constant() ? 31 : largest_symbolic_prime;
  for (const int prime : {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31}) {
    const std::int64_t most = prime > largest ? 1 : std::min(length.upper_bound(), longest_length);
    for (std::int64_t power = prime; power <= most; power *= prime) {
      const Dim divides = 1 - min(max(length % power, 0), 1);
      if (divides != 0) factors_.push_back({prime, divides});
    }
  }
}

Factors Factors::of_a_length_from(const Dim& least) {
  if (least.is_constant()) return Factors(smooth_from(std::max<std::int64_t>(least.value(), 1)));
  std::vector<Factor> twos;
  for (std::int64_t power = 1; power < std::min(least.upper_bound(), longest_length); power *= 2)
    twos.push_back({2, is_at_most(power + 1, least)});
  return {max(2 * least, 1), std::move(twos)};
}

Dim Factors::product() const {
  // Each minimum keeps a sum from being multiplied out.
  Dim product = 1;
  for (auto factor = factors_.begin(); factor != factors_.end();) {
    const int prime = factor->prime;
    Dim power = 1;
    for (std::int64_t below = 1; factor != factors_.end() && factor->prime == prime; below *= prime)
      power = power + below * (prime - 1) * (factor++)->is_present;
    product = product * min(power, length_);
  }
  return min(product, length_);
}

Factors Factors::share(int first, int count) const {
  std::vector<Factor> some;
  for (std::size_t i = first; i < factors_.size(); i += count) some.push_back(factors_[i]);
  return {length_, std::move(some)};
}

Factors::Radices Factors::radices(int twos) const {
  const bool is_symbolic = !length_.is_constant();
  std::map<int, Dim> counts;
  if (is_symbolic) counts = {{3, 0}, {5, 0}, {largest_symbolic_prime, 0}};
  for (const auto& [prime, is_present] : factors_) counts[prime] = counts[prime] + is_present;
  Dim left = counts[2];
  counts.erase(2);
  Radices radices(counts.begin(), counts.end());
  // The largest goes last, since that stage may have nothing to turn.
  const auto first_even = std::ssize(radices);
  for (int taken = twos; taken > 0; --taken) {
    if (is_symbolic || left / taken != 0)
      radices.insert(radices.begin() + first_even, {1 << taken, left / taken});
    left = left % taken;
  }
  return radices;
}

}  // namespace sinter::targets
