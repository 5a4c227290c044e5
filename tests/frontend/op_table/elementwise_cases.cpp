#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

using Accuracy = OpCase::Accuracy;

OpCase unary(const char* name, Tensor (*function)(const Operand&), const std::vector<DType>& dtypes,
             Accuracy accuracy = exact, Fill fill = Fill::any) {
  return {name,
          dtypes,
          {{{case_extent()}, fill}},
          [=](const Tensors& x) { return function(x[0]); },
          accuracy};
}

OpCase binary(const char* name, Tensor (*function)(const Operand&, const Operand&),
              const std::vector<DType>& dtypes, Accuracy accuracy = exact, Fill left = Fill::any,
              Fill right = Fill::any) {
  return {name,
          dtypes,
          {{{case_extent()}, left}, {{case_extent()}, right}},
          [=](const Tensors& x) { return function(x[0], x[1]); },
          accuracy};
}

OpCase conversion(DType target) {
  return {.name = "astype_" + to_string(target),
          .dtypes = every_dtype,
          .inputs = {{{case_extent()}}},
          .apply = [=](const Tensors& x) { return astype(x[0], target); },
          .derivative = target == f64 ? OpCase::Derivative::checked : OpCase::Derivative::none};
}

DType other_kind_of_same_width(DType dtype) {
  switch (dtype) {
    case f16:
    case bf16: return u16;
    case f32: return i32;
    case f64: return u64;
    case i8: return u8;
    case u16: return bf16;
    case i32: return f32;
    default: return f64;
  }
}

std::vector<OpCase> random_cases() {
  const Dim n = case_extent();
  const std::vector<CaseInput> keyed{{{n}}, {{2}, Fill::any, u32}};
  const auto like = [](const Tensors& x) { return random::Options{x[1], x[0].dtype()}; };
  return {
      {"random_bits",
       {u32, u8, i16, i64},
       keyed,
       [=](const Tensors& x) { return random::bits(x[0].shape(), like(x)); }},
      {"random_split",
       {u32},
       keyed,
       [](const Tensors& x) { return random::bits(x[0].shape(), {random::split(x[1])[1]}); }},
      {"random_uniform", floats, keyed,
       [=](const Tensors& x) { return random::uniform(x[0].shape(), like(x)); }},
      {"random_normal", floats, keyed,
       [=](const Tensors& x) { return random::normal(x[0].shape(), x[0], 0.5, like(x)); }, summed},
      values_only({"random_bernoulli", floats, keyed,
                   [](const Tensors& x) { return random::bernoulli(x[0].shape(), x[0], {x[1]}); }}),
      {"dropout", floats, keyed, [](const Tensors& x) { return dropout(x[0], 0.3, x[1]); }},
  };
}

std::vector<OpCase> elementwise() {
  const Dim n = case_extent();
  const std::vector<CaseInput> one{{{n}}};
  std::vector<OpCase> rows{
      unary("negative", negative, numbers),
      unary("abs", abs, every_dtype),
      unary("square", square, every_dtype),
      unary("sign", sign, every_dtype),
      unary("floor", floor, floats),
      unary("ceil", ceil, floats),
      unary("trunc", trunc, floats),
      unary("round", round, floats),
      unary("reciprocal", reciprocal, floats, exact, Fill::positive),
      unary("sqrt", sqrt, {f32, f64, f16, bf16, i32, u8}, exact, Fill::positive),
      unary("rsqrt", rsqrt, floats, rounded, Fill::positive),
      unary("exp", exp, floats, rounded),
      unary("expm1", expm1, floats, rounded),
      unary("log", log, floats, rounded, Fill::positive),
      unary("log1p", log1p, floats, rounded, Fill::positive),
      unary("tanh", tanh, floats, rounded),
      unary("erf", erf, floats, rounded),
      unary("sin", sin, floats, rounded),
      unary("cos", cos, floats, rounded),
      values_only(unary("isnan", isnan, floats)),
      values_only(unary("isinf", isinf, floats)),
      values_only(unary("isfinite", isfinite, floats)),
      values_only(unary("logical_not", logical_not, widths)),
      unary("bitwise_not", bitwise_not, bit_types),
      unary("relu", relu, numbers),
      unary("sigmoid", sigmoid, floats, rounded),
      unary("silu", silu, floats, rounded),

      binary("add", add, every_dtype),
      binary("subtract", subtract, numbers),
      binary("multiply", multiply, every_dtype),
      binary("divide", divide, every_dtype, exact, Fill::any, Fill::positive),
      binary("floor_divide", floor_divide, floats, exact, Fill::any, Fill::positive),
      binary("remainder", remainder, floats, exact, Fill::any, Fill::positive),
      binary("trunc_divide", trunc_divide, floats, exact, Fill::any, Fill::positive),
      binary("fmod", fmod, floats, exact, Fill::any, Fill::positive),
      binary("pow", pow, floats, rounded, Fill::positive),
      binary("floor_divide_integers", floor_divide, integers),
      binary("remainder_integers", remainder, integers),
      binary("trunc_divide_integers", trunc_divide, integers),
      binary("fmod_integers", fmod, integers),
      binary("pow_integers", pow, integers, exact, Fill::any, Fill::small),
      binary("maximum", maximum, every_dtype),
      binary("minimum", minimum, every_dtype),
      values_only(binary("equal", equal, every_dtype)),
      values_only(binary("not_equal", not_equal, every_dtype)),
      values_only(binary("less", less, every_dtype)),
      values_only(binary("less_equal", less_equal, every_dtype)),
      values_only(binary("greater", greater, widths)),
      values_only(binary("greater_equal", greater_equal, widths)),
      values_only(binary("logical_and", logical_and, widths)),
      values_only(binary("logical_or", logical_or, widths)),
      values_only(binary("logical_xor", logical_xor, widths)),
      binary("bitwise_and", bitwise_and, bit_types),
      binary("bitwise_or", bitwise_or, bit_types),
      binary("bitwise_xor", bitwise_xor, bit_types),
      binary("left_shift", left_shift, integers, exact, Fill::any, Fill::small),
      binary("right_shift", right_shift, integers, exact, Fill::any, Fill::small),

      {"gelu", floats, one, [](const Tensors& x) { return gelu(x[0]); }, rounded},
      {"gelu_tanh", floats, one, [](const Tensors& x) { return gelu(x[0], GeluForm::tanh); },
       rounded},
      {"cube", numbers, one, [](const Tensors& x) { return pow(x[0], 3); }},
      {"times_number", every_dtype, one, [](const Tensors& x) { return x[0] * 0.1; }},
      {"plus_extent", numbers, one, [](const Tensors& x) { return x[0] + x[0].shape(0); }},
      {"clip",
       numbers,
       {{{n}}, {{n}}, {{n}, Fill::positive}},
       [](const Tensors& x) { return clip(x[0], x[1], x[2]); }},
      {"where",
       every_dtype,
       {{{n}, Fill::any, boolean}, {{n}}, {{n}}},
       [](const Tensors& x) { return where(x[0], x[1], x[2]); }},
      {"broadcast_row", widths, {{{3, n}}, {{n}}}, [](const Tensors& x) { return x[0] * x[1]; }},
      {"broadcast_outer",
       widths,
       {{{n, 1}}, {{1, 5}}},
       [](const Tensors& x) { return x[0] * x[1]; }},
      {"broadcast_scalar", widths, {{{n}}, {{}}}, [](const Tensors& x) { return x[0] * x[1]; }},
      {"mixed_dtypes",
       {f32, f64, bf16, i16, u8},
       {{{n}}, {{n}, Fill::small, i8}},
       [](const Tensors& x) { return x[0] - x[1]; }},
      {.name = "bitcast",
       .dtypes = {f32, f64, f16, bf16, i8, u16, i32, i64},
       .inputs = one,
       .apply =
           [](const Tensors& x) { return bitcast(x[0], other_kind_of_same_width(x[0].dtype())); },
       .derivative = OpCase::Derivative::none},
      {.name = "stop_gradient",
       .dtypes = floats,
       .inputs = one,
       .apply = [](const Tensors& x) { return stop_gradient(x[0]) * x[0]; },
       .derivative = OpCase::Derivative::none},
  };
  for (const DType target : every_dtype) rows.push_back(conversion(target));
  for (OpCase& row : random_cases()) rows.push_back(std::move(row));
  return rows;
}

const Rows elementwise_rows(elementwise);

}  // namespace
}  // namespace sinter::tests::cases
