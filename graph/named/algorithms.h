#pragma once

#include <array>
#include <cstdint>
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

/// It takes the signal, and then its tables of factors.
struct FourierParameters {
  static constexpr const char* kind = "fft";
  enum class Norm : std::uint8_t { backward, ortho, forward };

  std::vector<int> axes;
  /// What the axes are cut or padded to, if anything.
  std::vector<Dim> lengths;
  bool is_inverse = false;
  bool is_real = false;
  Norm norm = Norm::backward;

  static void fields(auto& self, auto&& field) {
    field("axes", self.axes);
    field("lengths", self.lengths);
    field("is_inverse", self.is_inverse);
    field("is_real", self.is_real);
    field("norm", self.norm);
  }
};

constexpr std::array<const char*, 3> names_of(FourierParameters::Norm /*any*/) {
  return {"backward", "ortho", "forward"};
}

}  // namespace sinter::ir
