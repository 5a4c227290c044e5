#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

/// The table of primitives: name, class, operand count (-1: any), the dtypes that it takes, and its
/// cost for one element, in additions. Operands of an elementwise op have one shape and, apart from
/// the condition of `select`, one dtype. attributes.h says what the other ops compute.
/// New rows go last: a C library knows its weights file by a digest of these numbers.
// clang-format off
#define SINTER_OPS(X)                                                                              \
  X(input,         source,      0, any,      0)                                                    \
  X(literal,       source,      0, any,      0)                                                    \
  X(dimension,     source,      0, any,      0)                                                    \
  X(iota,          source,      0, any,      1)                                                    \
  X(cast,          elementwise, 1, any,      1)                                                    \
  X(bitcast,       elementwise, 1, number,   0)                                                    \
  X(stop_gradient, elementwise, 1, any,      0)                                                    \
  X(negate,        elementwise, 1, number,   1)                                                    \
  X(abs,           elementwise, 1, number,   1)                                                    \
  X(floor,         elementwise, 1, floating, 1)                                                    \
  X(ceil,          elementwise, 1, floating, 1)                                                    \
  X(round,         elementwise, 1, floating, 1)  /* ties go to even */                             \
  X(sqrt,          elementwise, 1, floating, 8)                                                    \
  X(exp,           elementwise, 1, floating, 16)                                                   \
  X(expm1,         elementwise, 1, floating, 20)                                                   \
  X(log,           elementwise, 1, floating, 24)                                                   \
  X(log1p,         elementwise, 1, floating, 32)                                                   \
  X(tanh,          elementwise, 1, floating, 24)                                                   \
  X(erf,           elementwise, 1, floating, 28)                                                   \
  X(sin,           elementwise, 1, floating, 32)                                                   \
  X(cos,           elementwise, 1, floating, 32)                                                   \
  X(bitwise_not,   elementwise, 1, bits,     1)  /* logical on booleans */                         \
  X(add,           elementwise, 2, number,   1)                                                    \
  X(subtract,      elementwise, 2, number,   1)                                                    \
  X(multiply,      elementwise, 2, number,   1)                                                    \
  X(divide,        elementwise, 2, number,   6)  /* integers truncate; by zero gives 0 */          \
  X(fmod,          elementwise, 2, number,   40) /* as in C; integers by zero give 0 */            \
  X(power,         elementwise, 2, number,   80) /* integers to a power below 0 truncate */        \
  X(atan2,         elementwise, 2, floating, 40) /* y, then x */                                   \
  X(maximum,       elementwise, 2, any,      2)  /* propagates NaN; a tie gives the second */      \
  X(minimum,       elementwise, 2, any,      2)                                                    \
  X(bitwise_and,   elementwise, 2, bits,     1)                                                    \
  X(bitwise_or,    elementwise, 2, bits,     1)                                                    \
  X(bitwise_xor,   elementwise, 2, bits,     1)                                                    \
  X(shift_left,    elementwise, 2, integer,  1)  /* a count outside the width shifts all out */    \
  X(shift_right,   elementwise, 2, integer,  1)  /* keeps the sign */                              \
  X(equal,         comparison,  2, any,      1)                                                    \
  X(not_equal,     comparison,  2, any,      1)                                                    \
  X(less,          comparison,  2, any,      1)                                                    \
  X(less_equal,    comparison,  2, any,      1)                                                    \
  X(select,        elementwise, 3, any,      1)  /* condition, then, otherwise */                  \
  X(reshape,       view,        1, any,      0)                                                    \
  X(broadcast,     view,        1, any,      0)                                                    \
  X(permute,       view,        1, any,      0)                                                    \
  X(slice,         view,        1, any,      0)                                                    \
  X(window,        view,        1, any,      0)                                                    \
  X(pad,           view,        2, any,      2)                                                    \
  X(concatenate,   view,       -1, any,      2)                                                    \
  X(gather,        indexing,    2, any,      4)                                                    \
  X(scatter,       update,      3, any,      4)                                                    \
  X(slice_update,  update,      2, any,      0)                                                    \
  X(reduce,        reduction,   1, any,      1)                                                    \
  X(cumulative,    reduction,   1, any,      1)                                                    \
  X(overlap_add,   reduction,   1, number,   4)                                                    \
  X(matmul,        reduction,   2, number,   1)                                                    \
  X(sort,          opaque,      1, any,      0)                                                    \
  X(all_reduce,    collective,  1, number,   0)                                                    \
  X(reduce_scatter,collective,  1, number,   0)                                                    \
  X(reduce_to,     collective,  1, number,   0)                                                    \
  X(all_gather,    collective,  1, any,      0)                                                    \
  X(broadcast_from,collective,  1, any,      0)                                                    \
  X(composite,     call,       -1, any,      0)                                                    \
  X(checkpoint,    control,    -1, any,      0)                                                    \
  X(custom_vjp,    control,    -1, any,      0)                                                    \
  X(cond,          control,    -1, any,      0)                                                    \
  X(scan,          control,    -1, any,      0)                                                    \
  X(while_loop,    control,    -1, any,      0)                                                    \
  X(kernel,        control,    -1, any,      0)  /* code that a user wrote */                      \
  X(routine,       control,    -1, any,      0)                                                    \
  X(result,        result,      1, any,      0)                                                    \
  X(print,         control,     1, any,      0)                                                    \
  X(keep,          elementwise, 1, any,      0)  /* itself, but no view: worth preparing */        \
  X(as_gelu,       elementwise, 2, floating, 0)  /* the first: the tanh GELU of the second */      \
  X(unpack_int4,   elementwise, 2, integer,  4)  /* (a >> 4 * (b & 1) & 15) - 8, in i32 */         \
  X(unpack_int8,   elementwise, 1, integer,  1)  /* a - 128, in i32 */                             \
  X(size,          control,     1, integer,  0)                                                    \
  X(require,       control,     0, any,      0)                                                    \
  X(pack_bytes,    indexing,    1, integer,  0)  /* see graph/words.h, as for the next */          \
  X(dot_bytes,     elementwise, 2, integer,  2)                                                    \
  X(real,          parts,       1, complex,  0)                                                    \
  X(imag,          parts,       1, complex,  0)                                                    \
  X(complex,       parts,       2, floating, 0)  /* of f32 or f64 */                               \
  X(view_as_real,  parts,       1, complex,  0)  /* adds a last axis of 2 */                       \
  X(view_as_complex,parts,      1, floating, 0)                                                    \
  X(fourier,       opaque,      1, floating, 0)                                                    \
  X(run_in_parts,  reduction,   2, any,      1)  /* only plans have it, and the next two */        \
  X(scatter_runs,  update,      5, any,      4)                                                    \
  X(fill_if,       update,      3, any,      0)  /* base, and a condition and value of rank 0 */
// clang-format on

namespace sinter::ir {

enum class Op : std::uint8_t {
#define SINTER_OP_NAME(name, ...) name,
  SINTER_OPS(SINTER_OP_NAME)
#undef SINTER_OP_NAME
};

enum class OpClass : std::uint8_t {
  source,
  elementwise,
  comparison,
  view,
  indexing,
  update,
  reduction,
  opaque,      ///< Has kernels of its own, which nothing is fused into.
  collective,  ///< Exchanges values with the other processes of a job.
  call,
  control,  ///< Runs bodies, or a kernel. It has no value itself: its only users are `result`
            ///< nodes.
  result,
  parts  ///< Goes between complex numbers and reals. The first pass replaces it by views.
};

/// `number` is anything but a boolean; `bits` is an integer or a boolean. graph/complex.h says
/// which other ops take complex numbers.
enum class Domain : std::uint8_t { any, number, floating, integer, bits, complex };

struct OpInfo {
  Op op;
  std::string_view name;
  OpClass op_class;
  int operands;
  Domain domain;
  int cost;
};

inline constexpr std::array op_table{
#define SINTER_OP_ROW(name, op_class, operands, domain, cost) \
  OpInfo{Op::name, #name, OpClass::op_class, operands, Domain::domain, cost},
    SINTER_OPS(SINTER_OP_ROW)
#undef SINTER_OP_ROW
};

constexpr const OpInfo& info(Op op) {
  return op_table[static_cast<std::size_t>(op)];
}
constexpr std::string_view to_string(Op op) {
  return info(op).name;
}
constexpr bool is_elementwise(Op op) {
  return info(op).op_class == OpClass::elementwise || info(op).op_class == OpClass::comparison;
}
constexpr bool is_view(Op op) {
  return info(op).op_class == OpClass::view;
}

constexpr bool is_control(Op op) {
  return info(op).op_class == OpClass::control;
}

constexpr bool is_collective(Op op) {
  return info(op).op_class == OpClass::collective;
}

/// It runs as steps of its own, on operands that lie in memory.
constexpr bool is_opaque(Op op) {
  return is_control(op) || is_collective(op) || info(op).op_class == OpClass::opaque;
}

constexpr std::optional<Op> parse_op(std::string_view name) {
  for (const OpInfo& row : op_table) {
    if (row.name == name) return row.op;
  }
  return std::nullopt;
}

/// `max` and `min` propagate NaN. The arg forms give the first position of the extreme value, or
/// of a NaN if there is one.
enum class Reduction : std::uint8_t { sum, product, max, min, argmax, argmin };
inline constexpr std::array reduction_names{"sum", "product", "max", "min", "argmax", "argmin"};

constexpr std::string_view to_string(Reduction kind) {
  return reduction_names[static_cast<std::size_t>(kind)];
}
/// The elementwise op that takes in one more term. There is none for the arg forms.
constexpr Op combining_op(Reduction kind) {
  constexpr std::array ops{Op::add, Op::multiply, Op::maximum, Op::minimum};
  return ops.at(static_cast<std::size_t>(kind));
}

constexpr bool gives_position(Reduction kind) {
  return kind == Reduction::argmax || kind == Reduction::argmin;
}

}  // namespace sinter::ir
