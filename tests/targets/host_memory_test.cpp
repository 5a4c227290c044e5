#include "targets/host/host_memory.h"

#include <gmock/gmock.h>

#include <cstring>
#include <limits>
#include <list>

#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

TEST(SizeClass, WastesAnEighthAtMostAndHasOneSizeForEachIndex) {
  SizeClass previous(16);
  for (std::size_t bytes = 17; bytes <= SizeClass::max_bytes; bytes += 1 + bytes / 37) {
    const SizeClass size(bytes);
    ASSERT_GE(size.bytes, bytes);
    ASSERT_LE(size.bytes, bytes + bytes / 8);
    ASSERT_GE(size.index, previous.index);
    ASSERT_EQ(size.index == previous.index, size.bytes == previous.bytes);
    previous = size;
  }
  EXPECT_LT(SizeClass(SizeClass::max_bytes).index, SizeClass::count);
}

TEST(HostPool, BlocksAreAlignedAndWritable) {
  HostPool pool({.kept = 64 * mebibyte});
  for (const std::size_t bytes : {0, 1, 100, 16383, 16384, 70001, 2097151, 5000000}) {
    const HostPool::Block block(pool, bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.address()) % 64, 0U);
    std::memset(block.address(), 1, std::max<std::size_t>(bytes, 8));
  }
}

TEST(HostPool, AFreedBlockServesTheNextRequestOfAboutItsSize) {
  HostPool pool({.kept = 64 * mebibyte});
  void* first = HostPool::Block(pool, 4 * mebibyte).address();
  EXPECT_EQ(pool.kept_bytes(), 4 * mebibyte);
  const HostPool::Block second(pool, 4 * mebibyte - 1000);
  EXPECT_EQ(second.address(), first);
  EXPECT_EQ(pool.kept_bytes(), 0U);
}

TEST(HostPool, KeepsNoMoreThanItsLimit) {
  HostPool pool({.kept = 8 * mebibyte});
  std::list<HostPool::Block> blocks;
  for (std::size_t size = 1; size < 12; ++size) blocks.emplace_back(pool, size * mebibyte);
  while (!blocks.empty()) {
    blocks.pop_back();
    EXPECT_LE(pool.kept_bytes(), 8 * mebibyte);
  }
  EXPECT_GT(pool.kept_bytes(), 0U);
}

TEST(HostPool, RunningOutReleasesWhatIsKeptAndThrows) {
  HostPool pool({.kept = 64 * mebibyte});
  for (const std::size_t bytes : {std::size_t{1} << 55, std::numeric_limits<std::size_t>::max()}) {
    EXPECT_NE(HostPool::Block(pool, mebibyte).address(), nullptr);
    EXPECT_THAT(error_from([&] { HostPool::Block(pool, bytes); }),
                testing::HasSubstr("out of host memory"));
    EXPECT_EQ(pool.kept_bytes(), 0U);
  }
}

TEST(Transfer, HostDevicesShareStorage) {
  const ir::StoragePtr storage = upload<float>(target_for(Device::reference()), {1, 2});
  EXPECT_EQ(transfer(storage, Device::cpu()), storage);
  EXPECT_EQ(transfer(storage, Device::reference()), storage);
}

TEST(Transfer, AMissingDeviceIsNamed) {
  const Device missing = Device::cuda(999);
  EXPECT_FALSE(targets::is_available(missing));
  EXPECT_THAT(error_from([&] { transfer(allocate_pooled(4), missing); }),
              testing::HasSubstr("cannot use device cuda:999: "));
}

}  // namespace
}  // namespace sinter::targets
