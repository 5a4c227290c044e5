#include <sinter/sinter.h>

#include "tests/support/compare.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

class InOrderAheadOfTime : public PlatformTest {};
SINTER_ON_EVERY_PLATFORM(InOrderAheadOfTime);

TEST_P(InOrderAheadOfTime, OneFunctionServesShortAndLongRows) {
  if (GetParam().name != "native" && !is_thorough_on(GetParam().options.device))
    GTEST_SKIP() << "set SINTER_TEST_FULL=1";
  const DefaultDevice reference(Device::reference());
  const auto f = [](const Tensor& x) {
    const Tensor bins = astype(abs(x), i64);
    return Tensors{sort(x), topk(x, 3).second, cumsum(x, 0), scatter_add(zeros({5}), bins, x, 0)};
  };
  CProgram program(GetParam(), {{"f", trace(f, {{"x", f32, {Dim("n", 3, 1 << 21)}}})}});
  const std::vector<int> lengths{3, 700, 40001};
  for (const int length : lengths) program.call("f", {{"n", length}}, {small_integers({length})});
  const std::vector<Tensors> results = program.run();
  for (std::size_t call = 0; call < lengths.size(); ++call) {
    const Tensors expected = f(small_integers({lengths[call]}));
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(is_equal(results[call][i], expected[i])) << i << " at " << lengths[call];
  }
}

}  // namespace
}  // namespace sinter::tests
