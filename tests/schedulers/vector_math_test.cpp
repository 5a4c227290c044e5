#include <sinter/sinter.h>

#include <bit>
#include <cmath>

#include "tests/schedulers/ulp.h"
#include "tests/support/compare.h"

// math_accuracy.cpp measures the functions of one argument.
namespace sinter::tests {
namespace {

class VectorMath : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(VectorMath);

/// Bit patterns spread evenly over all of f32.
std::vector<float> sweep(std::uint64_t step = is_full_run() && !is_software(default_device())
                                                  ? 251
                                                  : 8191) {
  std::vector<float> values = special_values();
  for (std::uint64_t bits = 0; bits < (std::uint64_t{1} << 32); bits += step) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return values;
}

TEST_P(VectorMath, DivisionAndRemainderHoldAtEveryScale) {
  std::vector<float> dividends = sweep();
  std::erase_if(dividends, [](float value) { return may_vanish(device(), value); });
  std::vector<float> divisors = dividends;
  std::shuffle(divisors.begin(), divisors.end(), std::mt19937(divisors.size()));
  const std::vector<float> quotients = (tensor(dividends) / tensor(divisors)).to_vector<float>();
  const std::vector<float> rests = fmod(tensor(dividends), tensor(divisors)).to_vector<float>();
  for (std::size_t i = 0; i < dividends.size(); ++i) {
    const double a = dividends[i];
    const double b = divisors[i];
    if (!may_vanish(device(), a / b)) {
      ASSERT_LE(ulp_error(quotients[i], a / b), 0.501) << a << " over " << b;
    }
    if (!may_vanish(device(), std::fmod(a, b))) {
      ASSERT_EQ(ulp_error(rests[i], std::fmod(a, b)), 0) << a << " modulo " << b;
    }
  }
}

TEST_P(VectorMath, ADivisorThatARowSharesGivesTheNearestQuotients) {
  std::vector<float> divisors = special_values();
  divisors.insert(divisors.end(), {0x1.fffffep0F, 0x1.000002p0F, 0x1.fffffep59F, 0x1.000002p-60F});
  for (int i = 0; i < 30; ++i) divisors.push_back(std::pow(17.3F, static_cast<float>(i - 15)));
  std::vector<float> dividends = sweep(32749);
  // Zeros among ordinary neighbours.
  dividends.insert(dividends.end(), {1, -0.0F, 3, 0, 5, -0.0F, 7, 0, 9, -0.0F, 11, 0});
  dividends.resize((dividends.size() + 3) / 4 * 4, 1);
  const std::vector<float> results =
      (tensor(dividends) / expand_dims(tensor(divisors), 1)).to_vector<float>();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const float a = dividends[i % dividends.size()];
    const float b = divisors[i / dividends.size()];
    if (device().kind() == Device::Kind::vulkan &&
        !(std::isnormal(a) && std::isnormal(b) && std::isnormal(a / b)))
      continue;
    const double error = device().kind() == Device::Kind::vulkan
                             ? ulp_error(results[i], double{a} / b) - 0.501
                             : ulp_error(results[i], a / b);
    if (error > 0) FAIL() << a << " over " << b << " gives " << results[i];
  }
}

TEST_P(VectorMath, PowerFollowsLibm) {
  std::vector<float> values = special_values();
  for (int i = 1; i < 200; ++i)
    values.push_back(std::pow(1.03F, static_cast<float>(i - 60)) * (i % 5 == 0 ? -1.0F : 1.0F));
  std::erase_if(values, [](float value) { return may_vanish(device(), value); });
  const Tensor x = tensor(values);
  // The others compute it in f64, which a Vulkan device need not have.
  const double allowed = device().kind() == Device::Kind::vulkan ? 4 : 1;
  const std::vector<float> results = pow(expand_dims(x, 1), x).to_vector<float>();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const double base = values[i / values.size()];
    const double exponent = values[i % values.size()];
    if (may_vanish(device(), std::pow(base, exponent)) && results[i] == 0) continue;
    ASSERT_LE(ulp_error(results[i], std::pow(base, exponent)), allowed)
        << base << " to the " << exponent;
  }
}

TEST_P(VectorMath, ErfOfEveryBf16IsTheNearestOne) {
  const Tensor x = bitcast(astype(arange(65536), u16), bf16);
  eval({x});
  const std::vector<float> values = x.to_vector<float>();
  const std::vector<float> results = erf(x).to_vector<float>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (may_vanish(device(), values[i])) continue;
    const double exact = std::erf(static_cast<double>(values[i]));
    // A bf16 has 16 bits fewer than an f32.
    ASSERT_LE(ulp_error(results[i], exact), 0x1p15) << values[i];
  }
}

TEST_P(VectorMath, ConversionsAndRoundingMatchTheReference) {
  const auto f = [](const Tensors& in) {
    const Tensor& x = in[0];
    Tensors results{floor(x), ceil(x), round(x), astype(bitcast(in[1], f16), f32),
                    astype(bitcast(in[1], bf16), f32)};
    for (const DType dtype : {f16, bf16, i8, u8, i32, u32, i64, u64, boolean})
      results.push_back(astype(x, dtype));
    return results;
  };
  std::vector<float> values = sweep();
  std::erase_if(values, [](float value) { return may_vanish(device(), value); });
  values.resize(std::min<std::size_t>(values.size(), 1 << 20));
  for (int i = -3000; i < 3000; ++i)
    values.insert(values.end(), {static_cast<float>(i) / 2, 65500 + static_cast<float>(i) / 64});
  EXPECT_TRUE(matches_reference(f, {tensor(values), astype(arange(65536), u16)}));
}

}  // namespace
}  // namespace sinter::tests
