#include "tests/targets/target_helpers.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "graph/io/file.h"
#include "tests/support/temporary_folder.h"

namespace sinter::targets {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ir::Graph graph_of_inputs(const std::vector<std::pair<ir::InputKind, ir::TensorType>>& inputs) {
  ir::Graph graph;
  for (const auto& [kind, type] : inputs) {
    graph.add_input("input" + std::to_string(graph.size()), kind, type);
  }
  return graph;
}

std::vector<std::byte> small_numbers(DType dtype, std::int64_t count, int seed) {
  std::minstd_rand random(seed + 1);
  std::vector<std::byte> bytes(count * size_of(dtype));
  for (std::int64_t i = 0; i < count; ++i) {
    ir::Scalar::of(random() % 4, dtype).store(&bytes[i * size_of(dtype)]);
  }
  return bytes;
}

Exit run_program(std::vector<std::string> arguments, std::vector<std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    const std::string name = variable.substr(0, variable.find('=') + 1);
    // The parent's sharding and reporting are not the child's.
    if (name.starts_with("GTEST_")) continue;
    const auto has_name = [&](const std::string& other) { return other.starts_with(name); };
    if (std::none_of(variables.begin(), variables.end(), has_name)) variables.push_back(variable);
  }
  const tests::TemporaryFolder folder;
  const std::string log = folder / "output";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr,
                                 pointers_to(arguments).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {-1, "cannot start " + arguments[0]};
  int status = -1;
  waitpid(child, &status, 0);
  return {status, ir::read_file(log)};
}

Exit run_in_child_process(std::vector<std::string> variables) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  variables.emplace_back("SINTER_TEST_CHILD=1");
  return run_program({std::filesystem::read_symlink("/proc/self/exe"),
                      std::string("--gtest_filter=") + test.test_suite_name() + "." + test.name()},
                     std::move(variables));
}

bool is_child_process() {
  return secure_getenv("SINTER_TEST_CHILD") != nullptr;
}

}  // namespace sinter::targets
