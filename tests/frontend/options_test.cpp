#include <sinter/sinter.h>

#include "tests/support/compare.h"

// Users build with -Wextra, under which a member without a default warns where it is left out.
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace sinter::tests {
namespace {

TEST(Options, MayBeLeftOutWithoutAWarning) {
  EXPECT_FALSE(Slice{1}.stop);
  EXPECT_FALSE(Slice{.step = -1}.start);
  EXPECT_FALSE(AttentionOptions{.causal = true}.mask.is_defined());
  EXPECT_FALSE(PoolOptions{.padding = 1}.stride);
  EXPECT_FALSE(random::Options{.dtype = f64}.key.is_defined());
  EXPECT_FALSE(random::Options{.device = Device::cpu()}.dtype);
  EXPECT_TRUE(CompileOptions{.state = {}}.dims.empty());
  EXPECT_TRUE(CompileOptions{.dims = {}}.dims.empty());
  EXPECT_FALSE(TraceOptions{.output_names = {"y"}}.device);
  EXPECT_TRUE(TraceOptions{.device = Device::cpu()}.output_names.empty());
}

}  // namespace
}  // namespace sinter::tests
