#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "graph/types/tensor_type.h"

/// The parameters of linear algebra.
namespace sinter::ir {

/// A function of `sinter::linalg`: a factorization, or what is computed by one.
struct FactorizationParameters {
  static constexpr const char* kind = "factorization";
  enum class Mode : std::uint8_t {
    lu,
    qr,
    cholesky,
    det,
    slogdet,
    solve,
    solve_triangular,
    inv,
    cholesky_solve,
    eigh,
    svd,
    lstsq,
    pinv,
  };

  Mode mode = Mode::lu;
  bool is_complete = false;
  bool is_upper = false;
  bool unit_diagonal = false;
  int result = 0;

  static void fields(auto& self, auto&& field) {
    field("mode", self.mode);
    field("is_complete", self.is_complete);
    field("is_upper", self.is_upper);
    field("unit_diagonal", self.unit_diagonal);
    field("result", self.result);
  }
};

constexpr std::array<const char*, 13> names_of(FactorizationParameters::Mode /*any*/) {
  return {"lu",
          "qr",
          "cholesky",
          "det",
          "slogdet",
          "solve",
          "solve_triangular",
          "inv",
          "cholesky_solve",
          "eigh",
          "svd",
          "lstsq",
          "pinv"};
}

/// The algorithms within those functions, on f32 or f64 with any batch axes in front. A matrix that
/// is "by columns" is transposed, which is how LAPACK has it. k is the lesser of m and n.
struct MatrixParameters {
  static constexpr const char* kind = "matrix_algorithm";
  static constexpr bool is_algorithm = true;
  enum class Routine : std::uint8_t {
    /// (A by columns [n, m], an i32 label for each row [m]) to: U by columns, with L below it but
    /// for its diagonal of ones; and the labels, exchanged as the rows were.
    lu,
    /// (A by columns [n, n]) to: L by columns, with anything above it; and an i32. That is not 0,
    /// or
    /// L's diagonal is not positive, if A is not positive definite. It reads the lower triangle.
    cholesky,
    /// (A by columns [n, m]) to: R by columns [n, m], with anything below it; and Q by columns,
    /// [m, m] if `is_complete` and otherwise [k, m].
    qr,
    /// (T [n, n], B [n, any]) to X with `T X = B`, where T is the triangle that `is_upper` names.
    /// The
    /// operand is T by columns if `is_transposed`.
    substitute,
    /// (A [n, n], finite and symmetric) to: its eigenvalues, rising; and a row for each one's
    /// vector.
    eigh,
    /// (A by columns [n, m], finite, with n <= m) to: its singular values, falling; U by columns,
    /// [m, m] if `is_complete` and otherwise [n, m]; and V by columns.
    svd,
  };

  Routine routine = Routine::lu;
  bool is_complete = false;
  bool is_upper = false;
  bool is_transposed = false;
  bool unit_diagonal = false;
  int result = 0;

  TensorType result_type(std::span<const TensorType* const> operands) const;
  std::vector<Dim> slacks(std::span<const TensorType* const> operands) const;
  MatrixParameters with_leading_axis() const { return *this; }

  static void fields(auto& self, auto&& field) {
    field("routine", self.routine);
    field("is_complete", self.is_complete);
    field("is_upper", self.is_upper);
    field("is_transposed", self.is_transposed);
    field("unit_diagonal", self.unit_diagonal);
    field("result", self.result);
  }
};

constexpr std::array<const char*, 6> names_of(MatrixParameters::Routine /*any*/) {
  return {"lu", "cholesky", "qr", "substitute", "eigh", "svd"};
}

}  // namespace sinter::ir
