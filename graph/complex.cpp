#include "graph/complex.h"

#include "graph/infer_type.h"
#include "graph/support/fail.h"

namespace sinter::ir {

bool takes_complex(Op op, const Attributes& attributes) {
  switch (op) {
    case Op::cast: return is_complex(std::get<CastAttributes>(attributes).dtype);
    case Op::reduce: return std::get<ReduceAttributes>(attributes).kind == Reduction::sum;
    case Op::cumulative: return std::get<CumulativeAttributes>(attributes).kind == Reduction::sum;
    case Op::scatter: {
      const auto& how = std::get<ScatterAttributes>(attributes);
      return !how.accumulate || how.kind == Reduction::sum;
    }
    case Op::stop_gradient:
    case Op::negate:
    case Op::add:
    case Op::subtract:
    case Op::select:
    case Op::gather:
    case Op::slice_update:
    case Op::overlap_add:
    case Op::composite: return true;
    case Op::kernel: return false;
    default:
      return is_view(op) || is_control(op) || is_collective(op) ||
             info(op).domain == Domain::complex;
  }
}

TensorType parts_type(Op op, std::span<const TensorType* const> operands) {
  const TensorType& first = *operands[0];
  if (op == Op::view_as_real) return as_pairs(first);
  if (op == Op::real || op == Op::imag) return {part_dtype(first.dtype), first.shape};
  if (is_half(first.dtype)) fail("{}: expected f32 or f64, got {}", op, first.dtype);
  TensorType result{complex_dtype(first.dtype), first.shape};
  if (op == Op::complex) {
    if (*operands[1] != first)
      fail("complex: expected parts of one type, got {} and {}", first, *operands[1]);
    return result;
  }
  const int last = first.shape.rank() - 1;
  if (last < 0 || first.shape[last] != 2)
    fail("view_as_complex: expected a last axis of 2, got {}", first.shape);
  result.shape.erase(last);
  return result;
}

void check_complex_result(Op op, const TensorType& type) {
  if (op == Op::literal || op == Op::bitcast)
    fail("{}: expected a real dtype, got {}", op, type.dtype);
  // Its parts take one more axis.
  if (type.shape.rank() == max_rank)
    fail("{}: expected a rank below {} for {}", op, max_rank, type.dtype);
}

}  // namespace sinter::ir
