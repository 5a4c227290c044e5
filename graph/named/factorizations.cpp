#include "graph/named/factorizations.h"

#include "graph/named/parameters.h"
#include "graph/support/fail.h"

namespace sinter::ir {

TensorType MatrixParameters::result_type(std::span<const TensorType* const> operands) const {
  const auto expect = [&](bool holds, const char* what) {
    if (!holds) fail("{}: expected {}", to_string(routine), what);
  };
  const bool takes_two = routine == Routine::lu || routine == Routine::substitute;
  expect(operands.size() == (takes_two ? 2 : 1), takes_two ? "two operands" : "one operand");
  const TensorType& a = *operands[0];
  const int rank = a.shape.rank();
  expect(rank >= 2 && (a.dtype == f32 || a.dtype == f64), "matrices of f32 or f64");
  const auto batched = [&](DType dtype, std::initializer_list<Dim> extents) {
    TensorType type{dtype, std::vector<Dim>(a.shape.begin(), a.shape.end() - 2)};
    for (const Dim& extent : extents) type.shape.push_back(extent);
    return type;
  };
  const Dim n = a.shape[rank - 2];
  const Dim m = a.shape[rank - 1];
  expect(n == m || routine == Routine::lu || routine == Routine::qr || routine == Routine::svd,
         "square matrices");
  std::vector<TensorType> results;
  switch (routine) {
    case Routine::lu:
      results = {a, batched(i32, {m})};
      expect(*operands[1] == results[1], "an i32 for each row");
      break;
    case Routine::cholesky: results = {a, batched(i32, {})}; break;
    case Routine::qr: results = {a, batched(a.dtype, {is_complete ? m : min(m, n), m})}; break;
    case Routine::substitute:
      results = {*operands[1]};
      expect(results[0].shape.rank() == rank &&
                 results[0] == batched(a.dtype, {n, results[0].shape[rank - 1]}),
             "a right side with the same batch, rows and dtype");
      break;
    case Routine::eigh: results = {batched(a.dtype, {n}), a}; break;
    case Routine::svd:
      results = {batched(a.dtype, {n}), batched(a.dtype, {is_complete ? m : n, m}),
                 batched(a.dtype, {n, n})};
  }
  expect(result >= 0 && result < std::ssize(results), "the number of one of its results");
  return results[result];
}

std::vector<Dim> MatrixParameters::slacks(std::span<const TensorType* const> operands) const {
  if (routine != Routine::svd) return {};
  const Shape& shape = operands[0]->shape;
  return {shape[shape.rank() - 1] - shape[shape.rank() - 2]};
}

}  // namespace sinter::ir
