#pragma once

#include "frontend/ops/linalg/matrices.h"

/// Records the algorithms of `ir::MatrixParameters`, on matrices of f32 or f64 that are not
/// transposed. Only `substitute` has a derivative: the results of the others are constants.
namespace sinter::frontend::dense {

struct Pivoted {
  /// U, with L below it but for its diagonal of ones.
  Tensor packed;
  /// For each of their rows, the row of the matrix that it came from.
  Tensor order;
};
Pivoted eliminate(const Tensor& x);

/// L, from the lower triangle of `x`. That triangle is NaN if `x` is not positive definite.
Tensor lower_root(const Tensor& x);

struct Orthogonalized {
  Tensor q;
  Tensor r;
};
Orthogonalized orthogonalize(const Tensor& x, bool is_complete);

struct Triangular {
  bool is_upper = false;
  bool unit_diagonal = false;
  /// A hint that the matrix is a transposed view, which then need not be copied.
  bool lies_by_columns = false;
};
/// X with `t X = b`, reading one triangle of `t`. They have one batch.
Tensor substitute(const Tensor& t, const Tensor& b, const Triangular& form);

/// Vectors are columns. The matrices must be finite.
struct Spectrum {
  Tensor values;
  Tensor vectors;
};
Spectrum diagonalize(const Tensor& symmetric);

struct Singular {
  Tensor u;
  Tensor values;
  Tensor v;
};
/// `tall` has no more columns than rows.
Singular decompose(const Tensor& tall, bool is_complete);

}  // namespace sinter::frontend::dense
