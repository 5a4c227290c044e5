#include "targets/winners/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "graph/io/file.h"
#include "graph/io/graph_json/field.h"

namespace sinter::targets {
namespace {

namespace fs = std::filesystem;
using ir::graph_json::Field;

constexpr const char* format_name = "sinter-tuning";
constexpr int format_version = 1;
/// In the order of `Architecture`.
constexpr std::array architecture_names{"baseline", "avx2",   "avx512", "cuda",
                                        "aarch64",  "wasm32", "vulkan"};

WinnerTable parse(const std::string& contents) {
  const ir::graph_json::Json json = ir::graph_json::parse_without_nodes(contents);
  const Field root(json, "the file");
  if (root.string_or_empty("format") != format_name) fail("it is not a tuning file");
  const int version = root["version"].integer<int>();
  if (version < 1) root["version"].reject("1 or more");
  if (version > format_version) {
    fail("it has format version {}, and this Sinter reads up to version {}; use a newer Sinter",
         version, format_version);
  }
  WinnerTable table;
  for (const Field& entry : root["winners"].items()) {
    Winner& winner = table[{entry["device"].choice<schedulers::Architecture>(architecture_names),
                            entry["workers"].integer<int>(), entry["kernel"].string()}];
    winner.note = entry.string_or_empty("note");
    const Field choices = entry["choices"];
    if (!choices.json().is_object()) choices.reject("an object");
    for (const auto& item : choices.json().items())
      winner.choices[item.key()] = Field(item.value(), item.key()).integer<std::int64_t>();
  }
  return table;
}

/// A line for each winner, so that a file under version control changes little.
std::string to_text(const WinnerTable& table) {
  std::string lines;
  for (const auto& [key, winner] : table) {
    const nlohmann::ordered_json entry{
        {"device", architecture_names.at(static_cast<std::size_t>(key.architecture))},
        {"workers", key.workers},
        {"kernel", key.kernel},
        {"choices", winner.choices},
        {"note", winner.note}};
    lines += lines.empty() ? "\n  " : ",\n  ";
    lines += entry.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  }
  return text("{{\"format\": \"{}\", \"version\": {}, \"winners\": [{}\n]}}\n", format_name,
              format_version, lines);
}

/// It is on a file of its own, because the tuning file is replaced and not written to.
class WriterLock {
 public:
  explicit WriterLock(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) {
    while (descriptor_ < 0 || flock(descriptor_, LOCK_EX) != 0) {
      const int cause = errno;
      if (descriptor_ >= 0 && cause == EINTR) continue;
      if (descriptor_ >= 0) close(descriptor_);
      fail("cannot lock '{}': {}", path, std::generic_category().message(cause));
    }
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock() { close(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

WinnerTable read_tuning_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return {};
  const std::string contents = ir::read_file(path);
  try {
    return contents.empty() ? WinnerTable() : parse(contents);
  } catch (const Error& error) {
    fail("cannot use the tuning file '{}': {}", path.string(), error.what());
  }
}

void update_tuning_file(const fs::path& path, const WinnerTable& changes) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error))
    fail("cannot keep winners in '{}': it is not a regular file", path.string());
  if (!fs::create_directories(path.parent_path(), error) && error)
    fail("cannot make the folder '{}': {}", path.parent_path().string(), error.message());
  // Those who reach the file through links must meet at one lock.
  const fs::path real = fs::weakly_canonical(path, error);
  const WriterLock lock((error ? path : real).string() + ".lock");
  WinnerTable table = read_tuning_file(path);
  for (const auto& [key, winner] : changes) {
    table.erase(key);
    if (!winner.choices.empty()) table.emplace(key, winner);
  }
  ir::write_file(path, to_text(table));
}

}  // namespace sinter::targets
