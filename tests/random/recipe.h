#pragma once

#include <sinter/dtype.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <vector>

namespace sinter::tests {

/// SplitMix64. The standard's distributions differ between libraries, and seeds must not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
  }
  int below(std::int64_t count) { return static_cast<int>(bits() % count); }
  int between(int low, std::int64_t high) { return low + below(high - low + 1); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  DType dtype();
  /// From 1 to `limit`, and often a multiple of a vector's width or next to one.
  int extent(std::int64_t limit);

 private:
  std::uint64_t state_;
};

/// What tensors hold.
enum class Fill : std::uint8_t {
  whole,      ///< -4 to 4, whose sums are exact.
  any,        ///< Floats from -2 to 2, and integers with any bits.
  special,    ///< Either, with zeros, subnormals, extremes, infinities and NaN among them.
  positions,  ///< 0 to 9,999.
};

enum class Derivative : std::uint8_t { none, reverse, forward };

/// The choices that make a program. Each step fits itself to the values that it is given, so every
/// recipe is a valid program, and stays one when anything is taken out.
struct Recipe {
  struct Axis {
    /// The greatest value, if it is symbolic.
    int extent = 1;
    bool is_symbolic = false;
  };
  struct Step {
    int kind = 0;
    /// Value 0 is the first input, and value i + 1 is the result of step i.
    int first = 0;
    int second = 0;
    bool is_output = false;
    std::uint64_t seed = 0;
  };

  /// Of the first input. Steps add further ones.
  std::vector<Axis> axes;
  DType dtype = f32;
  /// The last one is always an output.
  std::vector<Step> steps;
  /// No step gives more elements.
  int limit = 0;
  Fill fill = Fill::whole;
  Derivative derivative = Derivative::none;
  /// The first input is state, which the program replaces.
  bool has_state = false;
  bool symbols_may_be_zero = false;
  bool symbols_are_unbounded = false;
  int calls = 1;
  std::uint64_t data_seed = 0;
};

Recipe random_recipe(std::uint64_t seed);

/// A recipe that `fails`, as `recipe` does, and that no single simplification leaves failing.
Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails);

std::ostream& operator<<(std::ostream& stream, Recipe recipe);
std::istream& operator>>(std::istream& stream, Recipe& recipe);

}  // namespace sinter::tests
