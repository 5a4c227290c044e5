#include <sinter/sinter.h>

#include <numbers>

#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

class FourierDefinition : public ReferenceTest {};
class FourierKernels : public DeviceTest {};
SINTER_ON_COMPILING_DEVICES(FourierKernels);

Tensor signal_of(const Shape& shape, DType dtype) {
  if (!is_complex(dtype)) return small_integers(shape, dtype);
  Shape pairs = shape;
  pairs.push_back(2);
  return view_as_complex(small_integers(pairs, dtype == c64 ? f32 : f64));
}

/// The root mean square of the error is a few roundings of that of the result.
::testing::AssertionResult is_accurate(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype())
    return is_equal(actual, expected);
  const auto values_of = [](const Tensor& x) {
    return (is_complex(x.dtype()) ? view_as_real(x) : x).to_vector<double>();
  };
  const std::vector<double> wanted = values_of(expected);
  double errors = 0;
  double sizes = 0;
  for (auto right = wanted.begin(); const double value : values_of(actual)) {
    errors += (value - *right) * (value - *right);
    sizes += *right * *right;
    ++right;
  }
  const double roundings = std::sqrt(errors / sizes) / finfo(actual.dtype()).eps;
  return errors == 0 || roundings < 6
             ? ::testing::AssertionSuccess()
             : ::testing::AssertionFailure() << "off by " << roundings << " roundings";
}

void expect_as_reference(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  EXPECT_TRUE(is_accurate(f(x), f(x.to(Device::reference())))) << to_string(x.dtype()) << x.shape();
}

TEST_F(FourierDefinition, IsTheSumOfTurnedSamples) {
  for (const int length : {1, 2, 12, 97, 134}) {
    const Tensor turns = outer(arange(length), arange(length)) % length;
    const Tensor matrix = polar(1, astype(turns, f64) * (-2 * std::numbers::pi / length));
    const Tensor z = signal_of({length}, c128);
    const Tolerance tight{0, 1e-11};
    EXPECT_TRUE(is_close(fft::fft(z), matmul(matrix, z), tight));
    EXPECT_TRUE(is_close(fft::ifft(z), matmul(conj(matrix), z) / length, tight));
    EXPECT_TRUE(is_close(fft::fft(z, {.norm = fft::Norm::ortho}),
                         matmul(matrix, z) / std::sqrt(length), tight));
    const Tensor half = fft::rfft(real(z));
    EXPECT_TRUE(is_close(half, narrow(matmul(matrix, real(z)), 0, 0, length / 2 + 1), tight));
    EXPECT_TRUE(is_close(fft::irfft(half, {.length = length}), real(z), tight));
  }
}

TEST_F(FourierDefinition, NamesWhatIsWrong) {
  EXPECT_TRUE(fails_with([] { fft::fft(ones({0})); }, {"fft: ", "length of 1 or more"}));
  EXPECT_TRUE(fails_with([] { fft::fft(ones({1}), {.length = 1LL << 31}); }, {"fft: ", "2^30"}));
  EXPECT_TRUE(fails_with([] { fft::istft(ones({5, 4, 2}), 8); }, {"istft: ", "complex spectrum"}));
  EXPECT_TRUE(fails_with([] { fft::stft(ones({16, 2}), 8, {.spectrum = fft::Spectrum::complex}); },
                         {"view_as_complex"}));
  EXPECT_TRUE(fails_with([] { fft::melscale_fbanks(9, 100, 50, 4, 16000); }, {"lowest < highest"}));
}

TEST_F(FourierDefinition, ShortTimeTransformsGoThereAndBack) {
  for (const DType dtype : {f64, c128}) {
    const Tensor x = signal_of({2, 40}, dtype);
    const fft::StftOptions options{
        .window = fft::hann_window(8),
        .spectrum = dtype == f64 ? fft::Spectrum::onesided : fft::Spectrum::complex};
    const Tensor spectrum = fft::stft(x, 8, options);
    EXPECT_EQ(spectrum.shape(), (Shape{2, dtype == f64 ? 5 : 8, 21}));
    EXPECT_TRUE(is_close(fft::istft(spectrum, 8, options), x));
  }
}

TEST_F(FourierDefinition, MelFiltersAreTrianglesOnTheirScale) {
  // The corners are at 0, 700, 2,100 and 4,900 Hz: 1 + f / 700 doubles from each to the next.
  EXPECT_TRUE(holds(transpose(fft::melscale_fbanks(8, 0, 4900, 2, 9800)), {2, 8},
                    {0, 1, 0.5, 0, 0, 0, 0, 0, 0, 0, 0.5, 1, 0.75, 0.5, 0.25, 0}, {0, 1e-6}));
  const fft::MelOptions slaney{fft::MelNorm::slaney, fft::MelScale::slaney, f64};
  EXPECT_TRUE(holds(fft::melscale_fbanks(5, 0, 1000, 1, 2000, slaney), {5, 1},
                    {0, 1e-3, 2e-3, 1e-3, 0}, {0, 1e-15}));
  // Above 1,000 Hz its middle is the geometric one.
  EXPECT_TRUE(holds(fft::melscale_fbanks(5, 1000, 4000, 1, 8000, slaney) * 1500, {5, 1},
                    {0, 0, 1, 0.5, 0}, {0, 1e-12}));
}

TEST_P(FourierKernels, AProductOfSpectraIsAConvolution) {
  const Tensor a = tensor({1, 2, 3, 4}, f32);
  EXPECT_TRUE(holds(fft::irfft(fft::rfft(a) * fft::rfft(a)), {4}, {26, 28, 26, 20}));
}

void expect_each_transform(const Shape& shape, DType real = f32) {
  const Tensor z = signal_of(shape, real == f64 ? c128 : c64);
  const fft::Options same{.length = shape[1], .norm = fft::Norm::ortho};
  expect_as_reference([](const Tensor& x) { return fft::fft(x); }, z);
  expect_as_reference([&](const Tensor& x) { return fft::ifft(x, same); }, z);
  expect_as_reference([](const Tensor& x) { return fft::rfft(x); }, signal_of(shape, real));
  expect_as_reference([&](const Tensor& x) { return fft::irfft(x, same); }, z);
}

TEST_P(FourierKernels, ShortOnesTakeOnePassWithRowsLeftOver) {
  expect_each_transform({37, 1});
  expect_each_transform({37, 120});
  expect_each_transform({37, 120}, f64);
  if (!is_thorough_on(device())) return;
  expect_each_transform({300, 2});
  expect_each_transform({35, 4096});
}

TEST_P(FourierKernels, LongOnesTakeTwoPasses) {
  expect_each_transform({2, 8192});
  if (!is_thorough_on(device())) return;
  expect_each_transform({3, 22050});
  expect_each_transform({1, 1 << 18}, f64);
}

TEST_P(FourierKernels, OddFactorsHaveButterfliesOfTheirOwn) {
  expect_each_transform({2, 45});
  if (!is_thorough_on(device())) return;
  expect_each_transform({70, 1001}, f64);
  expect_each_transform({2, 62 * 29});
}

TEST_P(FourierKernels, LargePrimesGoByAChirp) {
  expect_each_transform({3, 74});
  if (!is_thorough_on(device())) return;
  for (const DType real : {f32, f64}) expect_each_transform({1, 100'003}, real);
}

TEST_P(FourierKernels, GoDownColumns) {
  const auto down = [](const Tensor& x) { return fft::ifft(x, {.axis = 1}); };
  for (const Shape& shape : {Shape{2, 64, 21}, Shape{2, 37, 9}, Shape{1, 8192, 9}})
    expect_as_reference(down, signal_of(shape, c64));
  expect_as_reference([](const Tensor& x) { return fft::fftn(x); }, signal_of({64, 21}, c64));
}

TEST_P(FourierKernels, ALineKeepsItsNanToItself) {
  Tensor x = signal_of({20, 16}, f32);
  x.set({19, 3}, NAN);
  const Tensor counts = sum(isnan(fft::rfft(x)), 1);
  EXPECT_TRUE(is_equal(counts, where(arange(20) == 19, 9, 0)));
}

TEST_P(FourierKernels, OnePlanServesEveryLength) {
  if (is_software(device()) && !is_full_run())
    GTEST_SKIP() << "its kernels are slow to compile there";
  const auto spectrum = [](const Tensor& x) { return fft::rfft(x, {.norm = fft::Norm::forward}); };
  const auto compiled = compile(spectrum, {.dims = {{0, 0, Dim("rows")}, {0, 1, Dim("n", 1)}}});
  for (const Shape& shape : {Shape{3, 1}, Shape{0, 4}, Shape{40, 420}, Shape{1, 9000}, Shape{2, 75},
                             Shape{2, 22}, Shape{1, 1021}}) {
    const Tensor x = signal_of(shape, f32);
    EXPECT_TRUE(is_accurate(compiled(x), spectrum(x.to(Device::reference())))) << shape;
  }
}

TEST_P(FourierKernels, AVeryLongOneTakesThreePasses) {
  if (!is_thorough_on(device())) GTEST_SKIP() << "it needs 1 GB";
  constexpr std::int64_t length = 3 << 23;
  constexpr std::int64_t bin = 1'234'567;
  const Tensor wave =
      polar(1, astype(arange(length) * bin % length, f32) * (2 * std::numbers::pi / length));
  const Tensor error =
      fft::fft(wave, {.norm = fft::Norm::forward}) - astype(arange(length) == bin, f32);
  EXPECT_LT(max(abs(error)).item<float>(), 1e-6);
}

}  // namespace
}  // namespace sinter::tests
