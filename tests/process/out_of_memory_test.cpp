#include <sinter/compile.h>
#include <sinter/memory.h>
#include <sys/resource.h>
#include <unistd.h>

#include "graph/io/file.h"
#include "targets/cache/modules.h"
#include "tests/support/changed_settings.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::tests {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

class OutOfMemory : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(OutOfMemory);

TEST_P(OutOfMemory, MoreThanAnyMachineHasIsAnErrorAndWorkGoesOn) {
  const Tensor x = tensor({1, 2, 3}, u8);
  const auto repeat =
      compile([](const Tensor& v, const Dim& times) { return broadcast_to(v, {times, 3}) + 1; });
  const std::int64_t times = std::int64_t{1} << 48;
  const std::int64_t before = memory_info().active_bytes;
  EXPECT_TRUE(fails_with([&] { eval({broadcast_to(x, {times, 3}) + 1}); }, {"out of", "memory"}));
  EXPECT_TRUE(fails_with([&] { repeat(x, times); }, {"out of", "memory"}));
  synchronize();
  EXPECT_LE(memory_info().active_bytes, before);
  EXPECT_TRUE(holds(repeat(x, 1), {1, 3}, {2, 3, 4}));
}

TEST_P(OutOfMemory, StateIsAsItWasAfterACallThatHadNoRoom) {
  Tensor count = tensor({0});
  const auto step = compile(
      [&](const Dim& size) {
        count = count + 1;
        return broadcast_to(count, {size}) * 2;
      },
      {.state = State(count)});
  EXPECT_TRUE(holds(step(2), {2}, {2, 2}));
  {
    const ChangedSettings limited(
        [](Settings& wanted) { wanted.memory_limit = memory_info().active_bytes + mebibyte; });
    EXPECT_TRUE(fails_with([&] { step(mebibyte); }, {"out of memory", "memory_limit"}));
  }
  EXPECT_TRUE(holds(step(2), {2}, {4, 4}));
}

/// While it lives, the process can map only `room` bytes more than it has.
class AddressSpaceLimit {
 public:
  explicit AddressSpaceLimit(std::int64_t room) {
    getrlimit(RLIMIT_AS, &previous_);
    rlimit lower = previous_;
    lower.rlim_cur = std::stoll(ir::read_file("/proc/self/statm")) * sysconf(_SC_PAGESIZE) + room;
    EXPECT_EQ(setrlimit(RLIMIT_AS, &lower), 0);
  }
  AddressSpaceLimit(const AddressSpaceLimit&) = delete;
  AddressSpaceLimit& operator=(const AddressSpaceLimit&) = delete;
  ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &previous_); }

 private:
  rlimit previous_{};
};

/// Runs each test in a process of its own, on the CPU and with no kernels on disk.
class OutOfAddressSpace : public testing::Test {
 protected:
  void SetUp() override {
    if (SINTER_IS_SANITIZED) GTEST_SKIP() << "a sanitizer cannot run under a limit on mappings";
  }
  static void in_child(const std::function<void()>& body) {
    if (targets::is_child_process()) {
      const ChangedSettings cpu([](Settings& wanted) { wanted.device = "cpu"; });
      return body();
    }
    const targets::Exit exit = targets::run_in_child_process({"SINTER_CACHE_DIR=/dev/null"});
    EXPECT_EQ(exit.status, 0) << exit.output;
  }
};

TEST_F(OutOfAddressSpace, TensorsFillItAndWhatIsFreedServesAgain) {
  in_child([] {
    const auto sevens = compile([](const Dim& size) { return full({size}, 7, {u8}); });
    EXPECT_TRUE(holds(sevens(1), {1}, {7}));
    const AddressSpaceLimit limit(200 * mebibyte);
    std::vector<Tensor> held;
    const auto fill = [&] {
      while (held.size() < 100) held.push_back(sevens(8 * mebibyte));
    };
    EXPECT_TRUE(fails_with(fill, {"out of host memory"}));
    ASSERT_GT(held.size(), 4U);
    // The pool keeps these blocks, and has to give them up for one of another size.
    const auto freed = static_cast<std::int64_t>(held.size()) * 8 * mebibyte;
    held.clear();
    EXPECT_EQ(sevens(freed / 2).to_vector<std::uint8_t>().back(), 7);
  });
}

TEST_F(OutOfAddressSpace, CompilingIsAnErrorUntilThereIsRoom) {
  in_child([] {
    const Tensor x = tensor({1.0F, 2.0F});
    const Tensor squares = x * x;
    int failures = 0;
    for (bool has_room = false; !has_room && failures < 200;) {
      const AddressSpaceLimit limit(failures * 16 * mebibyte);
      try {
        eval({squares});
        has_room = true;
      } catch (const Error&) {
        ++failures;
      }
    }
    EXPECT_GT(failures, 4);
    EXPECT_TRUE(holds(squares, {2}, {1, 4}));
  });
}

TEST(FailingAllocations, LeaveTensorsAndFunctionsFitForUse) {
  const TemporaryFolder cache;  // With an earlier run's plans on disk, nothing would be planned.
  const targets::Exit exit =
      targets::run_program({targets::own_folder() + "/failing_allocations"},
                           {"SINTER_DEVICE=cpu", "SINTER_CACHE_DIR=" + cache.path().string()});
  EXPECT_EQ(exit.status, 0) << exit.output;
}

}  // namespace
}  // namespace sinter::tests
