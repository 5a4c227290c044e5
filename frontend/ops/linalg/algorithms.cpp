#include "frontend/ops/linalg/algorithms.h"

#include "frontend/ops/linalg/portable/portable.h"
#include "frontend/ops/support/algorithm.h"
#include "frontend/ops/support/real_functions.h"

namespace sinter::frontend::dense {
namespace {

using Routine = ir::MatrixParameters::Routine;

/// `body` sees one batch axis.
Tensors run_routine(const ir::MatrixParameters& how, const Tensors& operands, int count,
                    const AlgorithmBody& body) {
  return record_algorithm(ir::to_string(how.routine), operands, how, count, [&](const Tensors& in) {
    const Shape batch = batch_shape(in[0]);
    const auto with_batch = [](const Tensors& all, int old_axes, const Shape& front) {
      Tensors changed;
      for (const Tensor& x : all)
        changed.push_back(reshaped(x, joined(front, axes_between(x.shape(), old_axes, x.rank()))));
      return changed;
    };
    return with_batch(body(with_batch(in, batch.rank(), {batch.elements()})), 1, batch);
  });
}

Tensor constant_columns(const Tensor& x) {
  return turned(stop_gradient(x));
}

}  // namespace

Pivoted eliminate(const Tensor& x) {
  const Tensor labels =
      broadcast(as_dtype(iota(x.shape(-2)), i32), axes_between(x.shape(), 0, x.rank() - 1));
  const Tensors parts =
      run_routine({Routine::lu}, {constant_columns(x), labels}, 2, [](const Tensors& in) {
        const Pivoted found = portable::lu(turned(in[0]));
        return Tensors{turned(found.packed), take_along_axis(in[1], found.order, -1)};
      });
  return {turned(parts[0]), parts[1]};
}

Tensor lower_root(const Tensor& x) {
  const Tensors parts =
      run_routine({Routine::cholesky}, {constant_columns(x)}, 2, [](const Tensors& in) {
        return Tensors{portable::upper_cholesky(in[0]),
                       zeros({in[0].shape(0)}, {i32, in[0].device()})};
      });
  const Tensor is_definite = (parts[1] == 0) & all(diagonal_of(parts[0]) > 0, -1);
  return tril(where(for_each_matrix(is_definite), turned(parts[0]), not_a_number));
}

Orthogonalized orthogonalize(const Tensor& x, bool is_complete) {
  const Tensors parts =
      run_routine({Routine::qr, is_complete}, {constant_columns(x)}, 2,
                  [&](const Tensors& in) { return portable::qr(in[0], is_complete); });
  return {turned(parts[1]), triu(resized(turned(parts[0]), parts[1].shape(-2), x.shape(-1)))};
}

Tensor substitute(const Tensor& t, const Tensor& b, const Triangular& form) {
  const auto as_given = [&](const Tensor& x) { return form.lies_by_columns ? turned(x) : x; };
  const ir::MatrixParameters how{.routine = Routine::substitute,
                                 .is_upper = form.is_upper,
                                 .is_transposed = form.lies_by_columns,
                                 .unit_diagonal = form.unit_diagonal};
  return run_routine(how, {as_given(t), b}, 1, [&](const Tensors& in) {
    return Tensors{portable::substitute(as_given(in[0]), in[1], form)};
  })[0];
}

Spectrum diagonalize(const Tensor& symmetric) {
  const Tensors parts = run_routine({Routine::eigh}, {stop_gradient(symmetric)}, 2,
                                    [](const Tensors& in) { return portable::eigh(in[0]); });
  return {parts[0], turned(parts[1])};
}

Singular decompose(const Tensor& tall, bool is_complete) {
  const Tensors parts =
      run_routine({Routine::svd, is_complete}, {constant_columns(tall)}, 3,
                  [&](const Tensors& in) { return portable::svd(in[0], is_complete); });
  return {turned(parts[1]), parts[0], turned(parts[2])};
}

}  // namespace sinter::frontend::dense
