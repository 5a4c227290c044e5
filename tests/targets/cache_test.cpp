#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <thread>

#include "graph/io/file.h"
#include "targets/cache/disk_cache.h"
#include "targets/cache/memory_cache.h"
#include "targets/cache/plan_format.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;

TEST(MemoryCache, DropsWhatWasUsedLongestAgo) {
  MemoryCache<int> cache(2);
  int made = 0;
  const auto get = [&](int key) {
    return *cache.get(hash_of(key), [&] { return std::make_shared<int>(++made); });
  };
  const std::vector values{get(1), get(2), get(1), get(3), get(1), get(2)};
  EXPECT_EQ(values, (std::vector{1, 2, 1, 3, 1, 4}));
}

TEST(MemoryCache, OneThreadMakesAValueAndAFailureIsNotKept) {
  MemoryCache<int> cache(2);
  EXPECT_THROW(cache.get({}, []() -> std::shared_ptr<int> { throw Error("failed"); }), Error);
  std::atomic<int> made = 0;
  const auto make = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return std::make_shared<int>(++made);
  };
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { EXPECT_EQ(*cache.get({}, make), 1); });
  }
}

class DiskCacheTest : public testing::Test {
 protected:
  tests::TemporaryFolder folder;
  DiskCache cache{folder / "not yet" / "made"};
  const Hash key = hash_of(1);
  const fs::path file = cache.path_of(key);
};

TEST_F(DiskCacheTest, EntriesPersistInAPrivateFolder) {
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(key, "code");
  EXPECT_EQ(DiskCache(folder / "not yet" / "made").read(key), "code");
  EXPECT_EQ(fs::status(file.parent_path()).permissions(), fs::perms::owner_all);
}

TEST_F(DiskCacheTest, AnyDamageIsAMissThatTheNextWriteMends) {
  cache.write(key, "code");
  const std::string whole = ir::read_file(file);
  const auto read_as = [&](const std::string& contents) {
    ir::write_file(file, contents, ir::Durability::unflushed);
    return cache.read(key);
  };
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 1;
    EXPECT_EQ(read_as(damaged), std::nullopt) << "changed at " << i;
    EXPECT_EQ(read_as(whole.substr(0, i)), std::nullopt) << "cut at " << i;
  }
  EXPECT_EQ(read_as(whole + "x"), std::nullopt);
  cache.write(key, "code");
  EXPECT_EQ(cache.read(key), "code");
  fs::copy_file(file, cache.path_of(hash_of(2)));
  EXPECT_EQ(cache.read(hash_of(2)), std::nullopt);
}

TEST_F(DiskCacheTest, AFolderThatOthersCanWriteIsNotUsed) {
  cache.write(key, "code");
  fs::permissions(file.parent_path(), fs::perms::all);
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(hash_of(2), "more");
  EXPECT_FALSE(fs::exists(cache.path_of(hash_of(2))));
}

TEST_F(DiskCacheTest, EntriesArePrivateWhateverTheUmask) {
  const mode_t previous = umask(0);
  cache.write(key, "code");
  umask(previous);
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::status(file.parent_path()).permissions(), fs::perms::owner_all);
  fs::permissions(file, fs::perms::group_write, fs::perm_options::add);
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(key, "code");
  EXPECT_EQ(cache.read(key), "code");
}

TEST_F(DiskCacheTest, WhatAnotherUserOwnsIsNotUsed) {
  cache.write(key, "code");
  for (const fs::path& path : {file, file.parent_path()}) {
    if (chown(path.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "only root gives files away";
    EXPECT_EQ(cache.read(key), std::nullopt) << path;
    ASSERT_EQ(chown(path.c_str(), geteuid(), -1), 0);
    EXPECT_EQ(cache.read(key), "code");
  }
}

TEST_F(DiskCacheTest, NoLinkIsFollowedAndNoPipeIsWaitedFor) {
  cache.write(key, "code");
  const fs::path elsewhere = folder / "elsewhere";
  fs::rename(file, elsewhere);
  const std::string original = ir::read_file(elsewhere);
  fs::create_symlink(elsewhere, file);
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(key, "other");
  EXPECT_EQ(ir::read_file(elsewhere), original);

  fs::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  EXPECT_EQ(cache.read(key), std::nullopt);
  cache.write(key, "code");
  EXPECT_EQ(cache.read(key), "code");

  fs::remove_all(file.parent_path());
  fs::create_directory_symlink(folder.path(), file.parent_path());
  cache.write(key, "code");
  cache.clear();
  EXPECT_EQ(cache.read(key), std::nullopt);
  EXPECT_TRUE(fs::exists(elsewhere));
}

TEST_F(DiskCacheTest, ALimitOnTheSizeOfFilesOnlyDropsEntries) {
  rlimit previous{};
  getrlimit(RLIMIT_FSIZE, &previous);
  const rlimit small{1000, previous.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  cache.write(key, std::string(2000, 'x'));
  cache.write(hash_of(2), "more");
  setrlimit(RLIMIT_FSIZE, &previous);
  EXPECT_EQ(cache.read(hash_of(2)), "more");
  EXPECT_EQ(cache.usage().entries, 1U);
}

TEST_F(DiskCacheTest, WhatAKilledWriterLeftIsCountedAndEvicted) {
  DiskCache small(folder / "not yet" / "made", std::uint64_t{10} * 4096);
  cache.write(key, "code");
  const fs::path left = file.string() + ".1-0.tmp";
  ir::write_file(left, std::string(40000, 'x'), ir::Durability::unflushed);
  fs::last_write_time(left, fs::file_time_type::clock::now() - std::chrono::hours(1));
  EXPECT_EQ(small.usage().bytes, 11U * 4096);
  EXPECT_EQ(small.read_all().size(), 1U);
  small.write(hash_of(2), "more");
  EXPECT_FALSE(fs::exists(left));
  EXPECT_EQ(small.read(key), "code");
}

TEST_F(DiskCacheTest, ProcessesWriteReadEvictAndClearAtOnce) {
  constexpr std::uint64_t limit = std::uint64_t{32} * 4096;
  if (is_child_process()) {
    DiskCache shared(std::getenv("SHARED_FOLDER"), limit);
    const auto payload = [](int i) {
      return std::string(std::size_t{100} * i, static_cast<char>(i));
    };
    int hits = 0;
    for (int turn = 0; turn < 600; ++turn) {
      if (turn == 100) shared.clear();
      shared.write(hash_of(turn % 60), payload(turn % 60));
      for (const int i : {turn % 60, turn * 7 % 60}) {
        const std::optional<std::string> read = shared.read(hash_of(i));
        ASSERT_TRUE(!read || read == payload(i));
        hits += read ? 1 : 0;
      }
    }
    EXPECT_GT(hits, 0);
    return;
  }
  const std::vector<std::string> variables{"SHARED_FOLDER=" + folder.path().string()};
  std::vector<std::future<Exit>> exits(4);
  for (auto& exit : exits) exit = std::async(std::launch::async, run_in_child_process, variables);
  for (auto& each : exits) {
    const Exit exit = each.get();
    EXPECT_EQ(exit.status, 0) << exit.output;
  }
  const DiskCache shared(folder.path(), limit);
  EXPECT_LE(shared.usage().bytes, limit + (exits.size() - 1) * limit / 16);
  EXPECT_GT(shared.usage().entries, 0U);
  EXPECT_EQ(shared.read_all().size(), shared.usage().entries);
}

TEST_F(DiskCacheTest, AReadOnlyCacheStillServes) {
  cache.write(key, "code");
  fs::permissions(file.parent_path(), fs::perms::owner_read | fs::perms::owner_exec);
  cache.write(hash_of(2), "more");
  EXPECT_EQ(cache.read(key), "code");
  EXPECT_EQ(cache.read(hash_of(2)).has_value(), geteuid() == 0);
  fs::permissions(file.parent_path(), fs::perms::owner_all);
}

TEST_F(DiskCacheTest, WhatCannotBeWrittenIsDropped) {
  ir::write_file(folder / "file", "in the way");
  for (const std::string& path : {std::string(folder / "file" / "cache"), std::string()}) {
    DiskCache blocked(path);
    blocked.write(key, "code");
    EXPECT_EQ(blocked.read(key), std::nullopt);
  }
  cache.write(hash_of(2), "more");
  fs::create_directories(file / "in the way");
  cache.write(key, "code");
  EXPECT_EQ(cache.read(key), std::nullopt);
}

TEST_F(DiskCacheTest, EvictsWhatWasUsedLongestAgoAndNothingOfTheUsers) {
  constexpr int room = 10;
  const std::string payload(4000, 'x');
  ir::write_file(folder / "notes.txt", std::string(100000, 'x'));
  DiskCache small(folder.path(), std::uint64_t{room} * 4096);
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(100);
  for (int i = 0; i < 3 * room; ++i) {
    small.write(hash_of(i), payload);
    fs::last_write_time(small.path_of(hash_of(i)), long_ago + std::chrono::hours(i));
    ASSERT_EQ(small.read(hash_of(0)), payload);
  }
  const fs::path entries = fs::path(small.path_of(key)).parent_path();
  EXPECT_LE(std::distance(fs::directory_iterator(entries), {}), room);
  EXPECT_EQ(small.read(hash_of(room)), std::nullopt);
  EXPECT_EQ(small.read(hash_of(3 * room - 5)), payload);
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

TEST_F(DiskCacheTest, AReaderNeverSeesHalfOfAWrite) {
  const std::string first(100000, 'a');
  const std::string second(50000, 'b');
  cache.write(key, first);
  const std::jthread writer([&] {
    for (int i = 0; i < 50; ++i) cache.write(key, i % 2 == 0 ? second : first);
  });
  for (int i = 0; i < 50; ++i) {
    const std::optional<std::string> read = cache.read(key);
    ASSERT_TRUE(read == first || read == second);
  }
}

Plan plan_with_every_part(const Dim& size) {
  const Matrix matrix{arena_buffer(256 * size), size, 1, 0};
  return {.kernels = {hash_of(1), hash_of(2)},
          .steps = {KernelLaunch{1,
                                 {{input_buffer(3), true, false}, {status_buffer(), false, true}},
                                 {-size - 5, ir::Scalar::of(-0.0), ScalarInput{2}},
                                 size,
                                 4,
                                 128,
                                 64,
                                 arena_buffer(512)},
                    MatmulCall{bf16, 2, size, 3, size + 1, matrix, matrix, result_buffer(0)},
                    Copy{result_buffer(0), input_buffer(1, size), size * size}},
          .arena_bytes = size,
          .results = {6 * size},
          .outputs = {result_buffer(0), input_buffer(1)},
          .requirements = {{size - 1, 7, "expected an element"}}};
}

TEST(PlanFormat, APlanComesBackAsItWas) {
  const Dim n("n", 1, 64);
  const Dim m("m");
  const Dim size = min(n * m + 3, 1000) / 7 + max(m / n, n) * n;
  const std::string bytes = encode_plan(plan_with_every_part(size));
  const Plan plan = decode_plan(bytes);
  EXPECT_EQ(encode_plan(plan), bytes);
  EXPECT_EQ(plan.kernels[1], hash_of(2));
  const auto& launch = std::get<KernelLaunch>(plan.steps[0]);
  EXPECT_EQ(std::get<Dim>(launch.scalars[0]), -size - 5);
  EXPECT_EQ(std::get<ir::Scalar>(launch.scalars[1]), ir::Scalar::of(-0.0));
  EXPECT_EQ(std::get<MatmulCall>(plan.steps[1]).right.buffer, arena_buffer(256 * size));
  EXPECT_EQ(std::get<Copy>(plan.steps[2]).bytes, size * size);
  EXPECT_EQ(plan.requirements[0].expectation, "expected an element");
}

TEST(PlanFormat, APlanOfTheWrongLengthIsRefused) {
  const std::string bytes = encode_plan(plan_with_every_part(Dim("n") / 3));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(decode_plan(bytes.substr(0, size)), Error) << size;
  }
  EXPECT_THROW(decode_plan(bytes + "x"), Error);
}

}  // namespace
}  // namespace sinter::targets
