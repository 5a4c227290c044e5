// Measures the error of the f32 math functions against the C library's f64 ones.

#include <fmt/core.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>
#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>

#include <bit>
#include <cstdio>
#include <stdexcept>

#include "tests/schedulers/ulp.h"

namespace sinter::tests {
namespace {

constexpr const char* usage =
    "usage: math_accuracy DEVICE [STEP [FUNCTION...]]\n"
    "Takes every STEP-th bit pattern of f32: by default every 251st, and with 1 all.\n";
constexpr int wrong_usage = 2;
constexpr int no_device = 77;

struct Function {
  std::string name;
  Tensor (*ours)(const Operand&);
  double (*exact)(double);
  double allowed_ulp;
};

const std::vector<Function> functions{
    {"exp", exp, std::exp, 4},
    {"expm1", expm1, std::expm1, 4},
    {"log", log, std::log, 4},
    {"log1p", log1p, std::log1p, 4},
    {"tanh", tanh, std::tanh, 4},
    {"erf", erf, std::erf, 4},
    {"sin", sin, std::sin, 4},
    {"cos", cos, std::cos, 4},
    {"sqrt", sqrt, std::sqrt, 1},
    // These are written from the others.
    {"exp2", exp2, std::exp2, 8},
    {"log2", log2, std::log2, 8},
    {"log10", log10, std::log10, 8},
    {"cbrt", cbrt, std::cbrt, 8},
    {"tan", tan, std::tan, 8},
    {"asin", asin, std::asin, 8},
    {"acos", acos, std::acos, 8},
    {"atan", atan, std::atan, 8},
    {"sinh", sinh, std::sinh, 8},
    {"cosh", cosh, std::cosh, 8},
    {"asinh", asinh, std::asinh, 8},
    {"acosh", acosh, std::acosh, 8},
    {"atanh", atanh, std::atanh, 8},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }, 8},
    {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 8}};

struct Worst {
  double ulp = 0;
  float input = 0;
};

Worst worse(const Worst& a, const Worst& b) {
  return b.ulp > a.ulp ? b : a;
}

Worst worst_among(const Function& function, const std::vector<float>& inputs, const Tensor& x) {
  const Device device = x.device();
  const std::vector<float> results = function.ours(x).to_vector<float>();
  const auto measure = [&](const tbb::blocked_range<std::size_t>& part, Worst worst) {
    for (std::size_t i = part.begin(); i < part.end(); ++i) {
      const auto error_at = [&](float input) {
        const double exact = function.exact(input);
        return results[i] == 0 && may_vanish(device, exact) ? 0 : ulp_error(results[i], exact);
      };
      double error = error_at(inputs[i]);
      if (may_vanish(device, inputs[i])) error = std::min(error, error_at(inputs[i] * 0));
      worst = worse(worst, {error, inputs[i]});
    }
    return worst;
  };
  return tbb::parallel_reduce(tbb::blocked_range<std::size_t>(0, inputs.size()), Worst(), measure,
                              worse);
}

int sweep(const std::vector<Function>& chosen, std::uint64_t step) {
  constexpr std::uint64_t patterns = std::uint64_t{1} << 32;
  constexpr std::size_t at_once = std::size_t{1} << 22;
  std::vector<Worst> worst(chosen.size());
  std::vector<float> inputs = special_values();
  std::uint64_t count = 0;
  for (std::uint64_t bits = 0; bits < patterns; inputs.clear()) {
    for (; bits < patterns && inputs.size() < at_once; bits += step)
      inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    count += inputs.size();
    const Tensor x = tensor(inputs);
    for (std::size_t i = 0; i < chosen.size(); ++i)
      worst[i] = worse(worst[i], worst_among(chosen[i], inputs, x));
  }
  fmt::print("{} values on {}\n", count, to_string(default_device()));
  int status = 0;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const bool fails = worst[i].ulp > chosen[i].allowed_ulp;
    fmt::print("{:7} {:5.2f} ulp at {}{}\n", chosen[i].name, worst[i].ulp, worst[i].input,
               fails ? fmt::format(", but {} are allowed", chosen[i].allowed_ulp) : "");
    if (fails) status = 1;
  }
  return status;
}

int run_command(const std::vector<std::string>& arguments) {
  const Device device(arguments.at(0));
  const int step = arguments.size() > 1 ? std::stoi(arguments[1]) : 251;
  if (step < 1) throw std::invalid_argument("step");
  std::vector<Function> chosen;
  for (std::size_t i = 2; i < arguments.size(); ++i) {
    const auto found = std::ranges::find(functions, arguments[i], &Function::name);
    chosen.push_back(functions.at(found - functions.begin()));
  }
  if (!is_available(device)) {
    fmt::print(stderr, "{} is not available\n", to_string(device));
    return no_device;
  }
  set_default_device(device);
  return sweep(chosen.empty() ? functions : chosen, step);
}

}  // namespace
}  // namespace sinter::tests

int main(int argc, char** argv) try {
  return sinter::tests::run_command({argv + 1, argv + argc});
} catch (const std::logic_error&) {
  std::fputs(sinter::tests::usage, stderr);
  return sinter::tests::wrong_usage;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
