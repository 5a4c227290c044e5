#include "graph/support/settings.h"

#include <gmock/gmock.h>
#include <sinter/error.h>

#include <filesystem>
#include <map>

namespace sinter {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Settings read(const std::map<std::string, std::string>& variables) {
  return read_settings([&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? nullptr : found->second.c_str();
  });
}

TEST(Settings, EmptyVariablesLeaveTheDefaults) {
  const Settings settings = read({{"SINTER_DEVICE", ""}, {"SINTER_THREADS", ""}});
  EXPECT_EQ(settings.device, "cpu");
  EXPECT_FALSE(settings.threads);
  EXPECT_FALSE(settings.cpu_level);
  EXPECT_EQ(settings.cache_folder, "");
}

TEST(Settings, ValuesAreReadWithoutSurroundingSpace) {
  const Settings settings =
      read({{"SINTER_DEVICE", "cuda:1\r"}, {"SINTER_THREADS", " 12"}, {"SINTER_CPU", "avx2"}});
  EXPECT_EQ(settings.device, "cuda:1");
  EXPECT_EQ(settings.threads, 12);
  EXPECT_EQ(settings.cpu_level, CpuLevel::avx2);
}

TEST(Settings, TheCacheFolderFollowsXdg) {
  EXPECT_EQ(read({{"HOME", "/home/a"}}).cache_folder, "/home/a/.cache/sinter");
  EXPECT_EQ(read({{"HOME", "/home/a"}, {"XDG_CACHE_HOME", "/c"}}).cache_folder, "/c/sinter");
  EXPECT_EQ(read({{"HOME", "/home/a"}, {"XDG_CACHE_HOME", "relative"}}).cache_folder,
            "/home/a/.cache/sinter");
  EXPECT_EQ(read({{"XDG_CACHE_HOME", "/c"}, {"SINTER_CACHE_DIR", "my cache"}}).cache_folder,
            std::filesystem::current_path() / "my cache");
}

TEST(Settings, BadValuesAreNamed) {
  for (const char* value : {"0", "-2", "4x", "many", "99999999999"}) {
    const auto attempt = [&] { read({{"SINTER_THREADS", value}}); };
    EXPECT_THAT(attempt,
                ThrowsMessage<Error>(AllOf(HasSubstr("SINTER_THREADS"), HasSubstr(value))));
  }
  const auto attempt = [] { read({{"SINTER_CPU", "neon"}}); };
  EXPECT_THAT(attempt, ThrowsMessage<Error>(AllOf(HasSubstr("SINTER_CPU"), HasSubstr("neon"))));
}

}  // namespace
}  // namespace sinter
