#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // Keeps test kernels out of the user's own cache.
  setenv("SINTER_CACHE_DIR", SINTER_TEST_CACHE_DIR, /*replace=*/0);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
