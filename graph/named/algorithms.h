#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/types/tensor_type.h"

/// The parameters of sorting and Fourier transforms.
namespace sinter::ir {

struct SortParameters {
  static constexpr const char* kind = "sort";

  int axis = 0;
  bool descending = false;
  int result = 0;  ///< 0 for the values, and 1 for their positions.

  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("descending", self.descending);
    field("result", self.result);
  }
};

/// The first `count` of a sort.
struct TopParameters : SortParameters {
  static constexpr const char* kind = "topk";

  Dim count;

  static void fields(auto& self, auto&& field) {
    field("count", self.count);
    SortParameters::fields(self, field);
  }
};

/// Discrete Fourier transforms of `length` along `axis`, in f32 or f64. Complex numbers are pairs
/// on a last axis of 2. A real signal runs along its last axis, and its spectrum has `length / 2 +
/// 1` bins; on the way back, imaginary parts that it could not have are ignored. These are also the
/// attributes of `fourier`, the primitive that is its body.
struct FourierParameters {
  static constexpr const char* kind = "fft";
  static constexpr bool is_algorithm = true;
  static constexpr std::int64_t longest = 1 << 30;
  /// What the result is divided by.
  enum class Divisor : std::uint8_t { one, root_of_length, length };

  int axis = 0;
  Dim length;
  bool is_real = false;
  bool is_inverse = false;
  Divisor divisor = Divisor::one;

  Dim bins() const { return is_real ? length / 2 + 1 : length; }
  bool takes_reals() const { return is_real && !is_inverse; }
  bool gives_reals() const { return is_real && is_inverse; }
  FourierParameters with_leading_axis() const {
    return {axis + 1, length, is_real, is_inverse, divisor};
  }
  TensorType result_type(std::span<const TensorType* const> operands) const;

  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("length", self.length);
    field("is_real", self.is_real);
    field("is_inverse", self.is_inverse);
    field("divisor", self.divisor);
  }
};

constexpr std::array<const char*, 3> names_of(FourierParameters::Divisor /*any*/) {
  return {"one", "root_of_length", "length"};
}

}  // namespace sinter::ir
