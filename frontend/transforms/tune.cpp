#include <sinter/tune.h>

#include <algorithm>
#include <cmath>

#include "frontend/core/context.h"
#include "frontend/debug/observed_run.h"
#include "frontend/viewer/labels.h"
#include "graph/support/fail.h"
#include "targets/host/host_cpu.h"
#include "targets/profile/step_timer.h"
#include "targets/tuner/tuner.h"

namespace sinter {
namespace {

using viewer::seconds_text;

std::vector<targets::CapturedRun> runs_of(const std::function<void()>& work) {
  // What happens only once, such as preparing weights, is then out of the way.
  work();
  targets::RunCapture capture;
  work();
  return capture.take();
}

}  // namespace

TuneReport tune(const std::function<void()>& work, const TuneOptions& options) {
  if (!work) fail("tune: the function is empty");
  if (!std::isfinite(options.seconds) || options.seconds < 0)
    fail("tune: expected a budget of 0 seconds or more, got {}", options.seconds);
  if (frontend::context.is_only_recording()) fail("tune: it cannot run inside a trace");
  if (debug::is_observed())
    fail("tune: it cannot run while a profiler or a debug switch is on, or fusion is off");
  const std::int64_t start = targets::host_time();
  const auto elapsed = [&] { return 1e-9 * static_cast<double>(targets::host_time() - start); };

  std::vector<targets::CapturedRun> runs = runs_of(work);
  if (runs.empty()) {
    fail(
        "tune: the work ran no kernels on this thread; it must evaluate its tensors, on a device "
        "other than reference");
  }
  try {
    const targets::DefaultFloatMode float_mode;
    std::vector<targets::Trial> trials;
    for (targets::CapturedRun& run : runs) {
      auto rules = schedulers::rules_for(run.target->description());
      trials.emplace_back(std::move(run), std::move(rules));
    }
    TuneReport report = targets::tune(trials, options.seconds - elapsed());
    report.seconds_spent = elapsed();
    return report;
  } catch (const Error& error) {
    fail("tune: {}", error.what());
  }
}

TuneReport tune(const Graph& graph, const std::vector<Tensor>& arguments,
                const TuneOptions& options, const std::map<std::string, Dim>& dims) {
  // A copy has state of its own, but would prepare the weights again.
  const Graph called = graph.state().empty() ? graph : graph.with_dims({});
  return tune([&] { eval(called(arguments, dims)); }, options);
}

std::string to_string(const TuneReport& report, std::size_t rows) {
  int candidates = 0;
  int winners = 0;
  for (const TunedKernel& kernel : report.kernels) {
    candidates += kernel.candidates;
    winners += kernel.choices.empty() ? 0 : 1;
  }
  std::string result = text(
      "Kernels take {} a call, and took {}: {:.2f} times as fast.\n"
      "Tried {} candidates in {:.1f} s{}. {} of the {} kernels with choices have winners, in {}.\n",
      seconds_text(report.tuned_seconds), seconds_text(report.default_seconds),
      report.tuned_seconds > 0 ? report.default_seconds / report.tuned_seconds : 1.0, candidates,
      report.seconds_spent, report.is_complete ? "" : ", and more are left", winners,
      report.kernels.size(), report.file.string());
  const std::size_t shown = std::min(rows, report.kernels.size());
  if (shown > 0) result += text("\n{:>10} {:>10} {:>6}  kernel\n", "default", "tuned", "tried");
  for (std::size_t i = 0; i < shown; ++i) {
    const TunedKernel& kernel = report.kernels[i];
    const bool has_winner = !kernel.choices.empty();
    result +=
        text("{:>10} {:>10} {:>6}  {}, {}{}{}\n", seconds_text(kernel.default_seconds),
             has_winner ? seconds_text(kernel.tuned_seconds) : "-", kernel.candidates, kernel.name,
             kernel.loops, has_winner ? ": " : "", targets::describe_choices(kernel.choices));
  }
  if (!report.faults.empty()) result += "\nThese were dropped. Each is a fault of Sinter's:\n";
  for (const std::string& fault : report.faults) result += text("  {}\n", fault);
  return result;
}

}  // namespace sinter
