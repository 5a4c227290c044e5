#pragma once

#include <sinter/ops/axes.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <optional>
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
/// L with `x = L L^T`, or its transpose. Only that same triangle of `x` is read. If `x` is not
/// positive definite, all of the triangle is NaN.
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

/// As `solve`, for the matrix whose `cholesky` with that `triangle` is `factor`.
SINTER_API Tensor cholesky_solve(const Operand& factor, const Operand& b,
                                 Triangle triangle = Triangle::lower);

SINTER_API Tensor inv(const Operand& x);

// For the rest, a matrix that holds an infinity or NaN gives NaN. The vectors of a value that
// repeats are some orthonormal basis of their space, which may differ between devices.

/// The eigenvalues [n] of a symmetric matrix, rising, and its eigenvectors as columns. Only one
/// triangle of `x` is read. In each vector, the element of the greatest magnitude is positive.
SINTER_API std::pair<Tensor, Tensor> eigh(const Operand& x, Triangle triangle = Triangle::lower);
/// Those eigenvalues alone.
SINTER_API Tensor eigvalsh(const Operand& x, Triangle triangle = Triangle::lower);

/// For `x` [m, n] and k = min(m, n): U is [m, k] and Vt [k, n] if `reduced`, and both are square if
/// `complete`, as with NumPy's `full_matrices`.
enum class SvdMode : std::uint8_t { reduced, complete };
/// U, S [k] and Vt with `x = U diag(S) Vt`, where S falls. In each of the first k columns of U, the
/// element of the greatest magnitude is positive. Any further vectors count as constants.
SINTER_API std::tuple<Tensor, Tensor, Tensor> svd(const Operand& x,
                                                  SvdMode mode = SvdMode::reduced);
/// S alone.
SINTER_API Tensor svdvals(const Operand& x);

struct RankOptions {
  /// Singular values up to this share of the greatest count as 0. If unset, it is max(m, n) times
  /// the epsilon of f32, or of f64 for that dtype.
  std::optional<double> rtol = std::nullopt;
};
/// The pseudo-inverse [n, m] of `x` [m, n]. Its derivative is that among matrices of the same rank.
SINTER_API Tensor pinv(const Operand& x, const RankOptions& options = {});
/// The X of least norm among those that bring `a X` closest to `b`. `a` is [..., m, n], and `b` is
/// [..., m, k] or one vector [m]. The batches broadcast.
SINTER_API Tensor lstsq(const Operand& a, const Operand& b, const RankOptions& options = {});

}  // namespace sinter::linalg
