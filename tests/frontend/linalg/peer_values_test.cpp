#include <sinter/sinter.h>

#include <limits>

#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

class PeerValues : public DeviceTest {
 protected:
  Tensor stored(const std::string& key) const { return file_.at(name + "/" + key).to(device()); }
  void expect(const Tensor& actual, const std::string& key) const {
    EXPECT_TRUE(is_close(actual, stored(key), {1e-11, 1e-11})) << name << "/" << key;
  }

  std::string name = "gamma";

 private:
  Safetensors file_ = load_safetensors(SINTER_LINALG_VALUES, Device::reference());
};
SINTER_ON_EVERY_DEVICE(PeerValues);

TEST_P(PeerValues, FactorsHaveTheirPivotsAndSigns) {
  if (is_software(device()) && !is_full_run()) GTEST_SKIP() << "it compiles slowly in software";
  for (const char* shape : {"tall", "wide"}) {
    name = shape;
    const Tensor a = stored("a");
    const Dim side = min(a.shape(0), a.shape(1));
    const Tensor square = a[{Slice{0, side}, Slice{0, side}}];
    const Tensor right = stored("b")[Slice{0, side}];
    const auto [p, l, u] = linalg::lu(a);
    expect(p, "p");
    expect(l, "l");
    expect(u, "u");
    const auto [q, r] = linalg::qr(a);
    expect(q, "q");
    expect(r, "r");
    expect(linalg::cholesky(matmul(square, transpose(square)) + eye(side)), "cholesky");
    expect(linalg::cholesky_solve(stored("cholesky"), right), "cholesky_solve");
    expect(linalg::cholesky_solve(transpose(stored("cholesky")), right, linalg::Triangle::upper),
           "cholesky_solve");
    expect(linalg::solve(square, right), "solve");
    expect(linalg::det(square), "det");
    const auto [values, vectors] = linalg::eigh(square);
    expect(values, "eigenvalues");
    expect(vectors, "eigenvectors");
    expect(linalg::eigvalsh(transpose(square), linalg::Triangle::upper), "eigenvalues");
    const auto [left, singular, transposed] = linalg::svd(a);
    expect(left, "left");
    expect(singular, "singular");
    expect(transposed, "right");
    expect(linalg::svdvals(a), "singular");
    expect(linalg::pinv(stored("deficient")), "pinv");
    expect(linalg::lstsq(stored("deficient"), stored("b")), "lstsq");
    if (device() == Device::cpu() && !is_full_run()) break;
  }
}

TEST_P(PeerValues, GammaFunctionsKeepTheirDigits) {
  for (const DType dtype : {f32, f64}) {
    const double ulps = 8 * finfo(dtype).eps;
    const Tensor x = astype(stored("x"), dtype);
    const auto wanted = [&](const char* key) { return astype(stored(key), dtype); };
    EXPECT_TRUE(is_close(lgamma(x), wanted("lgamma"), {ulps, ulps}));
    EXPECT_TRUE(is_close(digamma(x), wanted("digamma"), {ulps, ulps}));
    EXPECT_TRUE(is_close(where(x > 0, lgamma(x), 0), where(x > 0, wanted("lgamma"), 0), {ulps, 0}));
  }
}

TEST_P(PeerValues, GammaFunctionsHaveTheirPoles) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const Tensor x = tensor({0.0, -0.0, -1.0, -20.0, -1e20, inf, -inf, nan}, f32);
  EXPECT_TRUE(holds(lgamma(x), {8}, {inf, inf, inf, inf, inf, inf, inf, nan}));
  EXPECT_TRUE(holds(digamma(x), {8}, {-inf, inf, nan, nan, nan, inf, nan, nan}));
  EXPECT_TRUE(holds(lgamma(tensor({1, 2})), {2}, {0, 0}));
}

}  // namespace
}  // namespace sinter::tests
