#include <gmock/gmock.h>
#include <sinter/stats.h>
#include <sys/mount.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "targets/cache/code_generator.h"
#include "targets/cache/disk_cache.h"
#include "targets/cache/modules.h"
#include "targets/cpu/cpu_target.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// What the caches did while `action` ran.
template <class Action>
std::string work_of(const Action& action) {
  const Stats before = stats();
  action();
  const Stats after = stats();
  return text("plans: {} built, {} loaded; kernels: {} compiled, {} loaded",
              after.plans_built - before.plans_built, after.plans_loaded - before.plans_loaded,
              after.kernels_compiled - before.kernels_compiled,
              after.kernels_loaded - before.kernels_loaded);
}

constexpr const char* cold = "plans: 1 built, 0 loaded; kernels: 1 compiled, 0 loaded";
constexpr const char* from_disk = "plans: 0 built, 1 loaded; kernels: 0 compiled, 1 loaded";
constexpr const char* from_memory = "plans: 0 built, 0 loaded; kernels: 0 compiled, 0 loaded";

/// Graphs over symbols of different names differ, but need the same kernel.
void square(Target& target, const char* symbol = "n") {
  const Dim n(symbol);
  ir::Graph graph = graph_of_inputs({{ir::InputKind::argument, {f32, {n}}}});
  graph.add_output("square", graph.add(ir::Op::multiply, {0, 0}));
  const std::vector<Argument> arguments{{upload<float>(target, {1, 2, 3})}};
  const auto outputs = target.executable_for(graph)->run(graph, arguments, binding(n, 3));
  EXPECT_EQ(download<float>(target, outputs[0]), (std::vector<float>{1, 4, 9}));
}

class Caching : public testing::Test {
 protected:
  /// Has nothing in memory, as in a new process.
  std::unique_ptr<Target> new_target(int workers = 2) const {
    return make_cpu_target({describe(Device::cpu()).architecture, workers}, folder.path());
  }
  std::string work_of_new_target() const {
    return work_of([&] { square(*new_target()); });
  }
  fs::path entry(bool is_kernel) const {
    for (const auto& file : fs::recursive_directory_iterator(folder.path())) {
      if (!file.is_regular_file()) continue;
      if ((ir::read_file(file).find("\177ELF") != std::string::npos) == is_kernel) return file;
    }
    return {};
  }

  tests::TemporaryFolder folder;
};

TEST_F(Caching, MemoryServesFirstAndThenTheDisk) {
  const auto target = new_target();
  EXPECT_EQ(work_of([&] { square(*target); }), cold);
  EXPECT_EQ(work_of([&] { square(*target); }), from_memory);
  EXPECT_EQ(work_of([&] { square(*target, "m"); }),
            "plans: 1 built, 0 loaded; kernels: 0 compiled, 0 loaded");
  EXPECT_EQ(work_of_new_target(), from_disk);
  EXPECT_EQ(work_of([&] { square(*new_target(3)); }),
            "plans: 1 built, 0 loaded; kernels: 0 compiled, 1 loaded");
}

TEST_F(Caching, WhatIsLostOrDamagedIsMadeAgain) {
  EXPECT_EQ(work_of_new_target(), cold);
  fs::resize_file(entry(false), 50);
  EXPECT_EQ(work_of_new_target(), "plans: 1 built, 0 loaded; kernels: 0 compiled, 1 loaded");
  fs::resize_file(entry(true), 200);
  EXPECT_EQ(work_of_new_target(), cold);
  fs::remove(entry(true));
  EXPECT_EQ(work_of_new_target(), cold);
  EXPECT_EQ(work_of_new_target(), from_disk);
}

TEST_F(Caching, AnUnusableDiskOnlyCostsTime) {
  ir::write_file(folder / "file", "in the way");
  const auto target = make_cpu_target(describe(Device::cpu()), folder / "file");
  EXPECT_EQ(work_of([&] { square(*target); }), cold);
  EXPECT_EQ(work_of([&] { square(*target); }), from_memory);
}

TEST_F(Caching, AFullOrReadOnlyDiskOnlyCostsTime) {
  if (!is_child_process()) {
    // The child gets mounts of its own, which no other process sees.
    if (run_program({"unshare", "-rm", "true"}).status != 0) GTEST_SKIP() << "cannot mount a disk";
    const Exit exit = run_program(
        {"unshare", "-rm", fs::read_symlink("/proc/self/exe"), "--gtest_filter=Caching.AFullOr*"},
        {"SINTER_TEST_CHILD=1"});
    EXPECT_EQ(exit.status, 0) << exit.output;
    return;
  }
  const char* disk = folder.path().c_str();
  ASSERT_EQ(mount("tmpfs", disk, "tmpfs", 0, "size=256k"), 0);
  std::ofstream(folder / "filler") << std::string(std::size_t{1} << 20, 'x');
  EXPECT_EQ(work_of_new_target(), cold);
  EXPECT_EQ(DiskCache(disk).usage().entries, 0U);
  fs::remove(folder / "filler");
  EXPECT_EQ(work_of_new_target(), cold);

  ASSERT_EQ(mount(nullptr, disk, nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
  EXPECT_EQ(work_of_new_target(), from_disk);
  EXPECT_EQ(work_of([&] { square(*new_target(), "m"); }),
            "plans: 1 built, 0 loaded; kernels: 0 compiled, 1 loaded");
  EXPECT_EQ(DiskCache(disk).usage().entries, 2U);
  umount(disk);
}

TEST_F(Caching, WhatAnotherBuildOfTheCodeGeneratorMadeIsNotUsed) {
  if (is_child_process()) {
    std::cout << work_of([] { square(target_for(Device::cpu())); });
    return;
  }
  // A copy of this program finds the code generator that is beside it.
  fs::copy_file("/proc/self/exe", folder / "tests");
  const auto run_with = [&](const std::string& module) {
    ir::write_file(folder / schedulers::codegen_module_name, module, ir::Durability::unflushed);
    return run_program({folder / "tests", "--gtest_filter=Caching.WhatAnotherBuild*"},
                       {"SINTER_TEST_CHILD=1", "SINTER_CACHE_DIR=" + (folder / "cache").string()})
        .output;
  };
  std::string module = ir::read_file(code_generator().path());
  EXPECT_THAT(run_with(module), HasSubstr(cold));
  EXPECT_THAT(run_with(module), HasSubstr(from_disk));
  const std::string build_id_note("\x14\0\0\0\x03\0\0\0GNU\0", 12);
  ASSERT_NE(module.find(build_id_note), std::string::npos);
  module[module.find(build_id_note) + build_id_note.size()] ^= 1;
  EXPECT_THAT(run_with(module), HasSubstr(cold));
}

TEST_F(Caching, ProcessesThatStartTogetherLeaveWholeEntries) {
  if (is_child_process()) return square(target_for(Device::cpu()));
  const std::vector<std::string> variables{"SINTER_CACHE_DIR=" + folder.path().string()};
  std::vector<std::future<Exit>> exits(3);
  for (auto& exit : exits) exit = std::async(std::launch::async, run_in_child_process, variables);
  for (auto& each : exits) {
    const Exit exit = each.get();
    EXPECT_EQ(exit.status, 0) << exit.output;
  }
  EXPECT_EQ(work_of([&] { square(*make_cpu_target(describe(Device::cpu()), folder.path())); }),
            from_disk);
  EXPECT_EQ(DiskCache(folder.path()).usage().entries, 2U);
}

TEST_F(Caching, ThreadsThatWantOneKernelCompileItOnce) {
  const auto target = new_target();
  const auto race = [&] {
    std::vector<std::jthread> threads;
    for (const char* symbol : {"a", "b", "c", "a", "b", "c"}) {
      threads.emplace_back([&, symbol] { square(*target, symbol); });
    }
  };
  EXPECT_EQ(work_of(race), "plans: 3 built, 0 loaded; kernels: 1 compiled, 0 loaded");
}

TEST_F(Caching, ASecondProcessCompilesNothingAndNeverLoadsHalide) {
  if (is_child_process()) {
    const std::string work = work_of([] { square(target_for(Device::cpu())); });
    const bool has_halide = ir::read_file("/proc/self/maps").find("libHalide") != std::string::npos;
    std::cout << work << (has_halide ? "; with Halide\n" : "; without Halide\n");
    return;
  }
  const auto report = [&] {
    const Exit exit = run_in_child_process({"SINTER_CACHE_DIR=" + folder.path().string()});
    EXPECT_EQ(exit.status, 0) << exit.output;
    return exit.output;
  };
  EXPECT_THAT(report(), HasSubstr(text("{}; with Halide", cold)));
  EXPECT_THAT(report(), HasSubstr(text("{}; without Halide", from_disk)));
}

TEST_F(Caching, DuringExitCachedKernelsRunAndCompilingIsRefused) {
  if (is_child_process()) {
    // Registered before Halide is loaded, and so run after it has shut down.
    std::atexit([] {
      std::cout << work_of([] { square(target_for(Device::cpu())); }) << "\n"
                << error_from([] { square(*make_cpu_target(describe(Device::cpu()), "")); });
    });
    square(target_for(Device::cpu()));
    return;
  }
  const Exit exit = run_in_child_process({"SINTER_CACHE_DIR=" + folder.path().string()});
  EXPECT_EQ(exit.status, 0) << exit.output;
  EXPECT_THAT(exit.output,
              HasSubstr(text("{}\ncannot compile a kernel while the program exits", from_memory)));
}

TEST(CodeGenerator, AMissingOrBrokenModuleIsNamed) {
  const tests::TemporaryFolder folder;
  const fs::path programs = folder / "prefix" / "bin";
  const auto open = [&] { return CodeGenerator(programs).build(); };
  EXPECT_THAT(error_from(open), HasSubstr("cannot find libsinter_codegen.so"));
  fs::create_directories(folder / "prefix" / "lib");
  ir::write_file(folder / "prefix" / "lib" / schedulers::codegen_module_name, "<html>");
  EXPECT_THAT(error_from(open), HasSubstr("libsinter_codegen.so: not an ELF file"));
}

TEST(CodeGenerator, ABuildIsTheSameInMemoryAndInItsFile) {
  EXPECT_EQ(loaded_build(reinterpret_cast<const void*>(&square)), build_of_file("/proc/self/exe"));
  EXPECT_EQ(own_build(), build_of_file("/proc/self/exe"));
  EXPECT_NE(own_build(), code_generator().build());
}

TEST(CodeGenerator, TasksGetLargeStacksAndTheirFailureIsThrown) {
  std::vector<int> runs(20);
  run_on_large_stacks(runs.size(), [&](std::size_t task) {
    std::array<volatile char, std::size_t{48} << 20> large;
    large[0] = 1;
    runs[task] += large[0];
  });
  EXPECT_EQ(runs, std::vector(20, 1));
  const auto failing = [](std::size_t task) {
    if (task == 3) fail("task 3 failed");
  };
  EXPECT_EQ(error_from([&] { run_on_large_stacks(5, failing); }), "task 3 failed");
}

}  // namespace
}  // namespace sinter::targets
