#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sinter/sinter.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <fstream>
#include <iostream>
#include <map>

#include "targets/host/container_limits.h"
#include "targets/host/host_cpu.h"
#include "targets/host/host_memory.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

/// The processors and the bytes that a machine with these files allows; 0 for no limit.
std::pair<std::int64_t, std::int64_t> limits_with(const std::map<std::string, std::string>& files) {
  const tests::TemporaryFolder root;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << contents << '\n';
  }
  const ContainerLimits limits = read_container_limits(root.path());
  return {limits.processors.value_or(0), limits.memory_bytes.value_or(0)};
}

TEST(Container, TheLeastLimitOfAnyParentCountsInVersion2) {
  EXPECT_THAT(limits_with({
                  {"proc/self/cgroup", "0::/pod/a:b/task"},
                  {"proc/self/mountinfo",
                   "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                   "30 20 0:26 / /control\\040groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"},
                  {"control groups/pod/cpu.max", "125000 50000"},
                  {"control groups/pod/memory.max", "9000"},
                  {"control groups/pod/a:b/cpu.max", "800000 100000"},
                  {"control groups/pod/a:b/memory.high", "7000"},
                  {"control groups/pod/a:b/task/cpu.max", "max 100000"},
                  {"control groups/pod/a:b/task/memory.max", "max"},
                  {"control groups/pod/other/memory.max", "1"},
              }),
              testing::Pair(3, 7000));
}

TEST(Container, ANamespacesRootHasItsLimits) {
  std::map<std::string, std::string> files{
      {"proc/self/cgroup", "0::/"},
      {"proc/self/mountinfo", "30 20 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw"},
      {"sys/fs/cgroup/cpu.max", "1000 100000"},
      {"sys/fs/cgroup/memory.max", "536870912"}};
  EXPECT_THAT(limits_with(files), testing::Pair(1, 512 << 20));
  files["proc/self/cgroup"] = "0::/../elsewhere";
  EXPECT_THAT(limits_with(files), testing::Pair(0, 0));
  EXPECT_THAT(limits_with({}), testing::Pair(0, 0));
}

TEST(Container, Version1MayHaveOnlyAPartMounted) {
  std::map<std::string, std::string> files{
      {"proc/self/cgroup", "5:cpuset:/\n4:memory:/box/1/job\n3:cpu,cpuacct:/box/1\n0::/"},
      {"proc/self/mountinfo",
       "31 20 0:27 /box/1 /groups/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
       "32 20 0:28 /box/1 /groups/memory ro - cgroup cgroup rw,memory\n"
       "33 20 0:28 /box/2 /other ro - cgroup cgroup rw,memory\n"
       "34 20 0:29 / /groups/unified rw - cgroup2 cgroup2 rw"},
      {"groups/cpu,cpuacct/cpu.cfs_quota_us", "200000"},
      {"groups/cpu,cpuacct/cpu.cfs_period_us", "100000"},
      {"groups/memory/memory.limit_in_bytes", "8192"},
      {"groups/memory/job/memory.limit_in_bytes", "9223372036854771712"},
      {"other/memory.limit_in_bytes", "1"}};
  EXPECT_THAT(limits_with(files), testing::Pair(2, 8192));
  files["groups/cpu,cpuacct/cpu.cfs_quota_us"] = "-1";
  files.erase("groups/memory/memory.limit_in_bytes");
  EXPECT_THAT(limits_with(files), testing::Pair(0, 0));
}

TEST(Container, ThreadsAndThePoolKeepWithinIt) {
  EXPECT_EQ(usable_processors({.processors = 1}), 1);
  EXPECT_EQ(usable_processors({.processors = 1 << 20}), usable_processors({}));

  constexpr std::size_t unit = 1 << 20;
  const HostPool::Limits limits = HostPool::limits_within({.memory_bytes = 64 * unit});
  EXPECT_EQ(limits.kept, 16 * unit);
  HostPool pool(limits);
  std::ignore = HostPool::Block(pool, 32 * unit);
  EXPECT_EQ(pool.kept_bytes(), 0);
  std::ignore = HostPool::Block(pool, 16 * unit);
  EXPECT_EQ(pool.kept_bytes(), 16 * unit);
  const HostPool::Block large(pool, 56 * unit);
  EXPECT_EQ(pool.kept_bytes(), 0);
}

/// As systemd's MemoryDenyWriteExecute does, for this thread and those that it starts.
bool deny_executable_memory() {
  constexpr std::uint32_t protection = offsetof(seccomp_data, args) + 2 * sizeof(std::uint64_t);
  std::array<sock_filter, 6> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                                     BPF_STMT(BPF_LD | BPF_W | BPF_ABS, protection),
                                     BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Container, DeniedExecutableMemoryIsNamedWithTheWayOut) {
  if (is_child_process()) {
    const auto compute = [] { eval({exp(tensor({1.0F, 2.0F}).to(Device::cpu()))}); };
    std::cout << (deny_executable_memory() ? error_from(compute) : "no seccomp") << '\n';
    return;
  }
  const std::string output = run_in_child_process().output;
  if (output.find("no seccomp") != std::string::npos) GTEST_SKIP() << "the kernel lacks seccomp";
  EXPECT_THAT(output, testing::AllOf(testing::HasSubstr("denied executable memory"),
                                     testing::HasSubstr("ahead-of-time library")));
}

}  // namespace
}  // namespace sinter::targets
