#include "graph/support/settings.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <map>

#include "graph/io/file.h"
#include "tests/support/changed_settings.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class SettingsTest : public ::testing::Test {
 protected:
  Settings read(const std::map<std::string, std::string>& variables) const {
    return read_settings(
        [&](const char* name) {
          const auto found = variables.find(name);
          return found == variables.end() ? nullptr : found->second.c_str();
        },
        file);
  }

  TemporaryFolder folder;
  const std::filesystem::path file = folder / "sinter.toml";
};

TEST_F(SettingsTest, EmptyVariablesLeaveTheDefaults) {
  EXPECT_EQ(read({{"SINTER_DEVICE", ""}, {"SINTER_THREADS", ""}, {"SINTER_CONFIG", ""}}),
            Settings());
}

TEST_F(SettingsTest, ValuesAreReadWithoutSurroundingSpace) {
  EXPECT_EQ(read({{"SINTER_DEVICE", "cuda:1\r"},
                  {"SINTER_THREADS", " 12"},
                  {"SINTER_CPU", "avx2"},
                  {"SINTER_MEMORY_LIMIT", "1.5 KiB"},
                  {"SINTER_FUSION", "0"},
                  {"SINTER_CHECK_FINITE", "true"}}),
            (Settings{.device = "cuda:1",
                      .threads = 12,
                      .cpu = "avx2",
                      .memory_limit = 1536,
                      .fusion = false,
                      .check_finite = true}));
}

TEST_F(SettingsTest, TheCacheFolderFollowsXdg) {
  EXPECT_EQ(read({{"HOME", "/home/a"}}).cache_dir, "/home/a/.cache/sinter");
  EXPECT_EQ(read({{"HOME", "/home/a"}, {"XDG_CACHE_HOME", "/c"}}).cache_dir, "/c/sinter");
  EXPECT_EQ(read({{"HOME", "/home/a"}, {"XDG_CACHE_HOME", "relative"}}).cache_dir,
            "/home/a/.cache/sinter");
  EXPECT_EQ(read({{"XDG_CACHE_HOME", "/c"}, {"SINTER_CACHE_DIR", "my cache"}}).cache_dir,
            std::filesystem::current_path() / "my cache");
}

TEST_F(SettingsTest, TheEnvironmentOverridesTheFile) {
  ir::write_file(
      file, "\xef\xbb\xbf# From Windows\r\nthreads = 3\r\neager = true\r\nmemory_limit = 4096\r\n");
  EXPECT_EQ(read({}), (Settings{.threads = 3, .memory_limit = 4096, .eager = true}));
  EXPECT_EQ(read({{"SINTER_EAGER", "0"}, {"SINTER_MEMORY_LIMIT", "none"}}), Settings{.threads = 3});
}

TEST_F(SettingsTest, AFileOfTheFirstVersionIsRead) {
  const std::filesystem::path beside = std::filesystem::path(__FILE__).parent_path();
  EXPECT_EQ(read({{"SINTER_CONFIG", beside / "settings_version_1.toml"}}),
            (Settings{"auto", 4, "avx2", "/var/cache/app", beside / "app.pack", false, true, false,
                      false, 2'000'000'000, true, false, true, true, true, true, beside / "dumps",
                      beside / "trace.json", beside / "sinter.log"}));
}

TEST_F(SettingsTest, BadValuesAreNamed) {
  const std::multimap<std::string, std::string> cases{{"SINTER_THREADS", "0"},
                                                      {"SINTER_THREADS", "-2"},
                                                      {"SINTER_THREADS", "4x"},
                                                      {"SINTER_THREADS", "99999999999"},
                                                      {"SINTER_CPU", "neon"},
                                                      {"SINTER_DEVICE", "tpu"},
                                                      {"SINTER_EAGER", "maybe"},
                                                      {"SINTER_MEMORY_LIMIT", "-1"},
                                                      {"SINTER_MEMORY_LIMIT", "3 bits"},
                                                      {"SINTER_MEMORY_LIMIT", "nan"},
                                                      {"SINTER_MEMORY_LIMIT", "1e30"},
                                                      {"SINTER_MEMORY_LIMIT", "GiB"}};
  for (const auto& each : cases)
    EXPECT_TRUE(fails_with([&] { read({each}); }, {each.first, each.second}));
  EXPECT_TRUE(
      fails_with([&] { read({{"SINTER_CONFIG", folder / "absent.toml"}}); }, {"absent.toml"}));
}

TEST_F(SettingsTest, AMistakeInTheFileIsNamedWithItsLine) {
  const std::map<std::string, std::string> cases{
      {"fusoin = false", "no setting \"fusoin\"; there are device, threads"},
      {"[debug]\neager = true", "no setting \"debug\""},
      {"threads = 2.5", "threads: expected a whole number"},
      {"eager = [true]", "eager: expected true, false"},
      {"cache_dir = 7", "cache_dir: expected a path in quotes, got 7"},
      {"clé = 1", ""},
      {"device = ж", ""},
      {"[=]", ""},
      {"device = cuda", ""}};
  for (const auto& [line, message] : cases) {
    ir::write_file(file, "fusion = true\n" + line);
    EXPECT_TRUE(fails_with([&] { read({}); }, {"sinter.toml:2: ", message}));
  }
}

TEST_F(SettingsTest, AFileThatWasNotChosenNamesNoCodeAndNothingOutsideItsFolder) {
  const TemporaryFolder elsewhere;
  std::filesystem::create_symlink(elsewhere.path(), folder / "link");
  std::filesystem::create_symlink(elsewhere / "absent", folder / "dangling");
  const std::map<std::string, std::string> cases{{"cache_dir = 'cache'", "holds code"},
                                                 {"cache_pack = 'a.pack'", "holds code"},
                                                 {"log_file = '../log'", "outside"},
                                                 {"log_file = 'dangling'", "outside"},
                                                 {"profile = '/trace.json'", "outside"},
                                                 {"dump_dir = 'link/dumps'", "outside"},
                                                 {"dump_dir = 'absent/../link'", "outside"},
                                                 {"tuning_file = 'link/../a.json'", "outside"},
                                                 {"device = 'remote:localhost:1'", "which server"},
                                                 {"tls_authorities = 'a.pem'", "which server"}};
  for (const auto& [line, cause] : cases) {
    ir::write_file(file, line);
    EXPECT_TRUE(fails_with([&] { read({}); }, {"sinter.toml:1: ", cause, "SINTER_CONFIG"})) << line;
    EXPECT_NE(read({{"SINTER_CONFIG", file}}), Settings()) << line;
  }
  ir::write_file(file, "tuning_file = 'new/winners.json'");
  EXPECT_EQ(read({}).tuning_file, folder / "new/winners.json");
}

TEST_F(SettingsTest, AFileThatCannotHoldSettingsIsRefusedUnparsed) {
  std::string dotted;
  for (int i = 0; i < 30'000; ++i) dotted += "a.";
  for (const auto& [contents, cause] :
       std::map<std::string, std::string>{{dotted + "a = 1", "1024 dots"},
                                          {std::string(70'000, '#'), "65536 bytes"},
                                          {"\xFF\xFE#", "UTF-16"}}) {
    ir::write_file(file, contents);
    EXPECT_TRUE(fails_with([&] { read({}); }, {"sinter.toml", cause}));
  }
  std::filesystem::remove(file);
  std::filesystem::create_symlink("/dev/zero", file);
  EXPECT_TRUE(fails_with([&] { read({}); }, {"not a regular file"}));
}

TEST_F(SettingsTest, CodeOverridesBothButCannotUndoWhatADeviceHasUsed) {
  const DefaultDevice used(Device::cpu());
  const Settings& before = settings();
  const auto refuses = [&](const std::function<void(Settings&)>& change, const char* message) {
    EXPECT_TRUE(fails_with([&] { const ChangedSettings changed(change); }, {message}));
    EXPECT_EQ(settings(), before);
  };
  refuses([](Settings& wanted) { wanted.threads = 977; }, "threads cannot change");
  refuses([](Settings& wanted) { wanted.cpu = "neon"; }, "configure: cpu: expected");
  refuses([](Settings& wanted) { wanted.memory_limit = 0; }, "configure: memory_limit: expected");
  refuses([](Settings& wanted) { wanted.device = "cuda:977"; }, "cuda:977");
  const ChangedSettings changed([](Settings& wanted) { wanted.device = "reference"; });
  EXPECT_EQ(default_device(), Device::reference());
}

}  // namespace
}  // namespace sinter::tests
