#pragma once

#include <sinter/dim.h>

#include <utility>
#include <vector>

namespace sinter::targets {

/// 1 if it holds, and otherwise 0.
inline Dim is_at_most(const Dim& a, const Dim& b) {
  return min(max(b - a + 1, 0), 1);
}

/// The small prime factors of a length, which may be symbolic.
class Factors {
 public:
  explicit Factors(const Dim& length);
  /// Of a length from `least` up that has no others.
  static Factors of_a_length_from(const Dim& least);

  Dim product() const;
  /// 1 if the length has no others, and otherwise 0.
  Dim are_all() const { return is_at_most(length_, product()); }
  /// Each `count`-th factor from number `first` on. Their products are of about one size.
  Factors share(int first, int count) const;
  /// Each with how often it is needed.
  using Radices = std::vector<std::pair<int, Dim>>;
  /// One takes up to `twos` factors of 2. All symbolic lengths have the same ones, to share
  /// kernels.
  Radices radices(int twos) const;

 private:
  /// Those of one prime stand together, and none is present unless the one before it is.
  struct Factor {
    int prime = 2;
    Dim is_present;
  };
  Factors(const Dim& length, std::vector<Factor> factors)
      : length_(length), factors_(std::move(factors)) {}

  /// No less than the product.
  Dim length_;
  std::vector<Factor> factors_;
};

}  // namespace sinter::targets
