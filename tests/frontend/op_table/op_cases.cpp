#include "tests/frontend/op_table/op_cases.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "graph/types/scalar.h"
#include "graph/types/symbolic.h"

namespace sinter::tests {
namespace {

/// The standard fixes this engine's output, but not that of its distributions.
using Engine = std::mt19937_64;

double between(Engine& engine, double low, double high) {
  return low + (high - low) * std::ldexp(static_cast<double>(engine() >> 11), -53);
}

std::int64_t among(Engine& engine, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine() % static_cast<std::uint64_t>(high - low + 1));
}

double next_float(Engine& engine, Fill fill, Specials specials, std::size_t position) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr std::array special{0.0,  1.0,   0.5,      2.5,
                               3.0,  1e-40, 1e-8,     100.0,
                               1e10, 3e38,  infinity, std::numeric_limits<double>::quiet_NaN()};
  if (specials != Specials::left_out && engine() % 2 == 0) {
    double magnitude = special[engine() % special.size()];
    // The exponential of -100 is subnormal too.
    if (specials == Specials::without_subnormals && magnitude == 100) magnitude = 80;
    if (specials == Specials::without_subnormals && magnitude == 1e-40) magnitude = 0;
    return engine() % 2 == 0 ? magnitude : -magnitude;
  }
  if (fill == Fill::apart)
    return std::floor(between(engine, -64, 64)) / 32 +
           std::ldexp(static_cast<double>(position), -19);
  if (fill == Fill::positive) return between(engine, 0.25, 4);
  return fill == Fill::near_one ? between(engine, 0.99, 1.01) : between(engine, -2, 2);
}

std::int64_t next_integer(Engine& engine, Fill fill, DType dtype, std::int64_t limit) {
  switch (fill) {
    case Fill::positive: return among(engine, 1, 4);
    case Fill::near_one: return among(engine, -2, 1) * 2 + 1;
    case Fill::small: return engine() % 2 == 0 ? among(engine, -3, 8) : among(engine, 0, 70);
    case Fill::index: return among(engine, 0, limit - 1);
    case Fill::wrapping_index: return among(engine, -limit, limit - 1);
    case Fill::apart:
    case Fill::any: break;
  }
  if (dtype == boolean) return among(engine, 0, 1);
  switch (engine() % 8) {
    case 0: return ir::Scalar::lowest(dtype).to_int64();
    case 1: return ir::Scalar::highest(dtype).to_int64();
    case 2:
    case 3: return static_cast<std::int64_t>(engine());
    default: return among(engine, -9, 9);
  }
}

template <class T>
Tensor generate(const Shape& shape, const TensorOptions& options, const std::function<T()>& next) {
  std::vector<T> values(shape.elements().value());
  std::generate(values.begin(), values.end(), next);
  return tensor(values, shape, options);
}

}  // namespace

Tensors make_inputs(const OpCase& op_case, DType dtype, std::int64_t extent, Device device,
                    Specials specials) {
  ir::Bindings bindings;
  bindings.bind(case_extent(), extent);
  std::seed_seq seed(op_case.name.begin(), op_case.name.end());
  Engine engine(seed);
  Tensors inputs;
  for (const CaseInput& input : op_case.inputs) {
    const Shape shape = bindings.evaluate(input.shape);
    const DType chosen = input.dtype.value_or(dtype);
    const std::int64_t limit = bindings.evaluate(input.limit);
    inputs.push_back(is_floating(chosen) ? generate<double>(shape, {chosen, device},
                                                            [&, position = 0U]() mutable {
                                                              return next_float(engine, input.fill,
                                                                                specials,
                                                                                position++);
                                                            })
                                         : generate<std::int64_t>(shape, {chosen, device}, [&] {
                                             return next_integer(engine, input.fill, chosen, limit);
                                           }));
  }
  return inputs;
}

Specials specials_for(Device device) {
  return may_flush_subnormals(device) ? Specials::without_subnormals : Specials::included;
}

Tensor as_kept_by(Device device, const Tensor& x) {
  if (!may_flush_subnormals(device) || (x.dtype() != f32 && x.dtype() != bf16)) return x;
  const Tensor exact = x.to(Device::reference());
  return where(abs(exact) < std::numeric_limits<float>::min(), exact * 0, exact);
}

Tensor noise_like(const Tensor& x, std::uint64_t seed) {
  Engine engine(seed);
  return generate<double>(x.shape(), {x.dtype(), x.device()},
                          [&] { return between(engine, -2, 2); });
}

Tolerance tolerance_for(OpCase::Accuracy accuracy, const Tensor& expected, std::int64_t extent) {
  if (accuracy == OpCase::Accuracy::exact) return {};
  Tolerance tolerance = rounding_of(expected.dtype());
  if (accuracy == OpCase::Accuracy::rounded) return tolerance;
  // A sum's error grows with the root of its length, and with its terms even where they cancel.
  double largest = 0;
  for (const double value : expected.to_vector<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
  }
  const Tolerance of_terms = rounding_of(expected.dtype() == f64 ? f64 : f32);
  tolerance.absolute += of_terms.absolute * 4 * (std::sqrt(static_cast<double>(extent)) + largest);
  return tolerance;
}

}  // namespace sinter::tests
