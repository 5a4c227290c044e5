#include "frontend/train/progress.h"

#include <sinter/memory.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::frontend {
namespace {

constexpr std::chrono::milliseconds redraw_interval{100};
constexpr std::chrono::seconds line_interval{10};

/// The loss first.
std::string listed(const train::Values& values) {
  std::string list;
  for (const auto& [name, value] : values) {
    list.insert(name == "loss" ? 0 : list.size(), text("  {} {:#.4g}", name, value));
  }
  return list;
}

std::string as_clock(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::min(seconds + 0.5, 1e15));
  if (whole < 3600) return text("{}:{:02}", whole / 60, whole % 60);
  return text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

winsize terminal_size() {
  winsize size{};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? size : winsize{.ws_row = 24, .ws_col = 80};
}

std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string as_memory(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? text("{:.1f} MiB", mebibytes) : text("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace

TrainingProgress::TrainingProgress(bool is_shown, std::optional<std::int64_t> epochs,
                                   std::int64_t last_step, Device device)
    : is_shown_(is_shown),
      is_terminal_(is_shown && isatty(STDERR_FILENO) == 1 &&
                   environment_variable("TERM") != "dumb"),
      epochs_(epochs),
      last_step_(last_step),
      device_(device) {}

TrainingProgress::~TrainingProgress() {
  erase();
}

bool TrainingProgress::advance(const Moment& now) {
  now_ = now;
  if (!is_shown_) return false;
  const Clock::time_point time = advanced_at_ = Clock::now();
  if (start_) {
    ++timed_steps_;
    timed_samples_ += now.samples;
  } else {
    start_ = time;
  }
  if (!std::exchange(is_owed_, false) &&
      time - shown_at_ < (is_terminal_ ? redraw_interval : line_interval))
    return false;
  shown_at_ = time;
  return true;
}

std::string TrainingProgress::place() const {
  return text("epoch {}{}  step {}/{}", now_.epoch, epochs_ ? text("/{}", *epochs_) : "", now_.step,
              last_step_);
}

std::string TrainingProgress::speed() const {
  if (timed_steps_ == 0) return "";
  const double seconds = std::chrono::duration<double>(Clock::now() - *start_).count();
  const double rate = static_cast<double>(timed_samples_) / seconds;
  std::string shown = text("  {:.{}f} samples/s", rate, rate < 100 ? 1 : 0);
  if (now_.step >= last_step_) return shown;
  const auto steps_left = static_cast<double>(last_step_ - now_.step);
  return text("{}  {} left", shown,
              as_clock(seconds / static_cast<double>(timed_steps_) * steps_left));
}

std::string TrainingProgress::status(int columns) const {
  const MemoryInfo memory = memory_info(device_);
  std::string line = text("{}{}  memory {}", place(), speed(), as_memory(memory.peak_bytes));
  constexpr std::int64_t longest_bar = 30;
  const std::int64_t bar = std::min((columns - std::ssize(line) - 8) / 10 * 10, longest_bar);
  if (bar <= 0 || last_step_ == 0) return line;
  const std::string done(bar * std::min(now_.step, last_step_) / last_step_, '=');
  return text("[{:<{}}]  {}", done, bar, line);
}

std::size_t TrainingProgress::draw(std::string& output, const train::Values& recent) const {
  const winsize size = terminal_size();
  // Room is left for the last report, the cursor's line, and two lines of figures.
  auto [lines, shows_all] =
      curves_.draw(size.ws_col - 1, size.ws_row - 5, environment_variable("NO_COLOR").empty());
  lines.push_back(status(size.ws_col));
  if (!shows_all && !recent.empty()) lines.push_back(without_controls(listed(recent).substr(2)));
  // Lines that wrapped could not be counted, so wrapping is off while they are written.
  output += "\r\x1b[?7l\x1b[K";
  for (const std::string& line : lines) output += "\r\n\x1b[K" + line;
  output += "\x1b[J\x1b[?7h";
  return lines.size();
}

void TrainingProgress::show(const train::Values& recent) {
  if (!is_terminal_) return note(place() + listed(recent) + speed());
  std::string output;
  const std::size_t lines = draw(output, recent);
  // The cursor waits above the dashboard, so what the program prints is never drawn over.
  std::fputs(text("{}\r\x1b[{}A", output, lines).c_str(), stderr);
  is_drawn_ = true;
}

void TrainingProgress::finish() {
  if (!is_terminal_ || now_.step == 0) return;
  std::string output;
  draw(output, {});
  std::fputs((output + "\n").c_str(), stderr);
  is_drawn_ = false;
}

void TrainingProgress::report(const train::Report& report) {
  if (!is_shown_) return;
  if (start_) *start_ += Clock::now() - advanced_at_;
  const std::string validation =
      report.validation.empty() ? "" : "  validation:" + listed(report.validation).substr(1);
  curves_.add(Curves::Source::validation, report.step, report.validation);
  note(place() + listed(report.training) + validation + speed());
  is_owed_ = is_terminal_;
}

void TrainingProgress::note(const std::string& line) {
  if (!is_shown_) return;
  erase();
  std::fputs((without_controls(line) + "\n").c_str(), stderr);
  shown_at_ = Clock::now();
}

void TrainingProgress::erase() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[J", stderr);
}

}  // namespace sinter::frontend
