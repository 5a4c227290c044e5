#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <tuple>
#include <utility>

/// Norms, factorizations and linear systems. Matrices are the last two axes, and the axes before
/// them are a batch. Any extent may be symbolic. Integers give f32, and half types compute in f32.
/// A matrix that is singular, or not positive definite, gives infinities or NaN and no error.
namespace sinter::linalg {

struct NormOptions {
  /// The p of `sum(abs(x)^p)^(1/p)`. Infinity gives the greatest magnitude, its negative the least,
  /// and 0 the number of elements that are not zero.
  double order = 2;
};
/// Large and small elements neither overflow nor underflow. At zero the gradient is zero.
SINTER_API Tensor vector_norm(const Operand& x, const Axes& axes = Axes::all(),
                              KeepDims keep = KeepDims::no, const NormOptions& options = {});

/// Beside each is NumPy's `ord` for it.
enum class MatrixNorm : std::uint8_t {
  frobenius,       ///< "fro"
  max_column_sum,  ///< 1
  min_column_sum,  ///< -1
  max_row_sum,     ///< inf
  min_row_sum,     ///< -inf
};
SINTER_API Tensor matrix_norm(const Operand& x, MatrixNorm kind = MatrixNorm::frobenius,
                              KeepDims keep = KeepDims::no);

/// The sum of the elements where column - row is `diagonal`, in the dtype that `sum` gives.
SINTER_API Tensor trace(const Operand& x, const Dim& diagonal = 0);

SINTER_API Tensor det(const Operand& x);
/// The sign of the determinant and the logarithm of its magnitude: 0 and -inf if it is singular.
SINTER_API std::pair<Tensor, Tensor> slogdet(const Operand& x);

/// P [m, m], L [m, k] and U [k, n] with `x = P L U`, by partial pivoting, where k = min(m, n).
SINTER_API std::tuple<Tensor, Tensor, Tensor> lu(const Operand& x);

/// For `x` [m, n]: Q is [m, k] and R [k, n], where k is min(m, n) if `reduced` and m if `complete`.
enum class QrMode : std::uint8_t { reduced, complete };
/// Q and R with `x = Q R`, by Householder reflections, with the signs that LAPACK gives.
SINTER_API std::pair<Tensor, Tensor> qr(const Operand& x, QrMode mode = QrMode::reduced);

enum class Triangle : std::uint8_t { lower, upper };
/// L with `x = L L^T`, or its transpose. Only that same triangle of `x` is read.
SINTER_API Tensor cholesky(const Operand& x, Triangle triangle = Triangle::lower);

/// X with `a X = b`. `b` is [..., n, k], or one vector [n]. The batches broadcast.
SINTER_API Tensor solve(const Operand& a, const Operand& b);

struct TriangularOptions {
  /// Takes the diagonal to be ones, and does not read it.
  bool unit_diagonal = false;
};
/// As `solve`, reading only one triangle of `a`.
SINTER_API Tensor solve_triangular(const Operand& a, const Operand& b, Triangle triangle,
                                   const TriangularOptions& options = {});

SINTER_API Tensor inv(const Operand& x);

}  // namespace sinter::linalg
