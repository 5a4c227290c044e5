#include "frontend/train/metrics_log.h"

#include <cerrno>
#include <cmath>

#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::frontend {
namespace {

namespace fs = std::filesystem;

/// JSON has no infinities or NaN.
std::string number(double value) {
  return std::isfinite(value) ? text("{:.7g}", value) : "null";
}

std::string member(const char* key, const train::Values& values) {
  std::string list;
  for (const auto& [name, value] : values) {
    list += text("{}\"{}\": {}", list.empty() ? "" : ", ", without_controls(name), number(value));
  }
  return values.empty() ? "" : text(", \"{}\": {{{}}}", key, list);
}

}  // namespace

MetricsLog::MetricsLog(fs::path path, std::optional<std::int64_t> size) : path_(std::move(path)) {
  if (path_.empty()) return;
  std::error_code error;
  // A folder that cannot be made shows when the file is opened.
  if (path_.has_parent_path()) fs::create_directories(path_.parent_path(), error);
  file_.reset(std::fopen(path_.c_str(), "ae"));
  if (file_ == nullptr) fail_to_write(errno);
  if (!fs::is_regular_file(path_, error)) return;
  size_ = static_cast<std::int64_t>(fs::file_size(path_, error));
  if (!error && size && *size < size_) {
    size_ = *size;
    fs::resize_file(path_, size_, error);
  }
  if (error) fail_to_write(error.value());
}

void MetricsLog::write(const char* kind, const train::Report& report, double learning_rate) {
  if (file_ == nullptr) return;
  const std::string line =
      text("{{\"kind\": \"{}\", \"step\": {}, \"epoch\": {}, \"learning_rate\": {}{}{}}}\n", kind,
           report.step, report.epoch, number(learning_rate), member("training", report.training),
           member("validation", report.validation));
  if (std::fputs(line.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
    fail_to_write(errno);
  }
  size_ += std::ssize(line);
}

void MetricsLog::fail_to_write(int code) const {
  fail("cannot write the log '{}': {}", path_.string(), std::generic_category().message(code));
}

}  // namespace sinter::frontend
