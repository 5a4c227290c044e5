#pragma once

#include <filesystem>
#include <string>

#include "tests/support/shell.h"

namespace sinter::tests {

/// Starts a command as two ranks, which talk only within this machine. Open MPI leaks memory.
inline const std::string two_ranks =
    "timeout 600 mpirun -n 2 --allow-run-as-root --oversubscribe --bind-to none"
    " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo -x "
    "LSAN_OPTIONS=detect_leaks=0";

inline bool has_mpirun(const std::filesystem::path& folder) {
  return run_in(folder, "command -v mpirun").status == 0;
}

/// A shell command that runs some of this program's tests, disabled ones too. `prefix` may set
/// variables, and then name a launcher.
inline std::string own_tests(const std::string& prefix, const std::string& filter) {
  return "env -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX -u GTEST_OUTPUT " + prefix + " '" +
         std::filesystem::read_symlink("/proc/self/exe").string() +
         "' --gtest_color=no --gtest_also_run_disabled_tests --gtest_filter='" + filter + "'";
}

}  // namespace sinter::tests
