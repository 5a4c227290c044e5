// Checks seeded random programs against the reference. See README.md.

#include <fmt/core.h>
#include <sinter/runtime.h>
#include <sinter/stats.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <sstream>

#include "graph/support/fail.h"
#include "tests/random/roads.h"

namespace sinter::tests {
namespace {

constexpr const char* usage =
    "usage: random_programs DEVICE FIRST_SEED COUNT [ROADS [SECONDS]]\n"
    "ROADS is `all`, or some of fused,lazy,json,aot,cache. The default is fused,json,cache.\n";
constexpr int wrong_usage = 2;
constexpr int no_device = 77;
/// Few enough that the disk cache still holds them, and enough to pay for a new process.
constexpr std::size_t programs_per_warm_start = 200;

std::vector<Road> parse_roads(const std::string& list) {
  std::vector<Road> roads;
  std::istringstream names(list == "all" ? "fused,lazy,json,aot,cache" : list);
  for (std::string name; std::getline(names, name, ',');) {
    const auto* found = std::ranges::find(road_names, name);
    if (found == road_names.end()) throw std::invalid_argument(name);
    roads.push_back(static_cast<Road>(found - road_names.begin()));
  }
  return roads;
}

/// What a crash prints.
std::string last_words;

void report_crash(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, last_words.data(), last_words.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::optional<Failure> failure_on(Road road, const Recipe& recipe) {
  const Verdict verdict = check(recipe, {road});
  if (verdict.failure || road != Road::cache) return verdict.failure;
  return check_warm({{recipe, verdict.digest}})[0];
}

class Run {
 public:
  explicit Run(std::vector<Road> roads) : roads_(std::move(roads)) {}

  void check_seed(std::uint64_t seed) {
    last_words = text("seed {} crashed\n", seed);
    const Recipe recipe = random_recipe(seed);
    const Verdict verdict = check(recipe, roads_);
    ++programs_;
    for (const auto part :
         {&Tightness::exact, &Tightness::nan, &Tightness::bounded, &Tightness::open})
      elements_.*part += verdict.tightness.*part;
    if (verdict.failure) return report(seed, *verdict.failure);
    if (std::ranges::count(roads_, Road::cache) == 0) return;
    waiting_.push_back({recipe, verdict.digest});
    waiting_seeds_.push_back(seed);
    if (waiting_.size() == programs_per_warm_start) check_waiting();
  }

  void check_waiting() {
    if (waiting_.empty()) return;
    for (std::size_t i = 0; const std::optional<Failure>& failure : check_warm(waiting_)) {
      if (failure) report(waiting_seeds_[i], *failure);
      ++i;
    }
    waiting_.clear();
    waiting_seeds_.clear();
  }

  int failures() const { return failures_; }

  std::string total() const {
    const double percent =
        100.0 / std::max<std::int64_t>(elements_.exact + elements_.bounded + elements_.open, 1);
    return text(
        "{} programs, {} failed, {} kernels compiled; of the elements {:.1f}% exact ({:.1f}% NaN), "
        "{:.1f}% bounded, {:.1f}% open",
        programs_, failures_, stats().kernels_compiled, elements_.exact * percent,
        elements_.nan * percent, elements_.bounded * percent, elements_.open * percent);
  }

 private:
  void report(std::uint64_t seed, Failure failure) {
    ++failures_;
    const char* road = road_names[static_cast<int>(failure.road)];
    // It is said at once, since a shrunk program may crash.
    std::cout << text("seed {} fails on the {} road: {}\n", seed, road, failure.message)
              << std::flush;
    const Recipe small = shrink(random_recipe(seed), [&](const Recipe& simpler) {
      const std::optional<Failure> found = failure_on(failure.road, simpler);
      if (!found || found->road != failure.road) return false;
      failure = *found;
      return true;
    });
    std::cout << text("seed {}, shrunk: {}\n{}\n", seed, failure.message, check(small, {}).listing)
              << std::flush;
  }

  std::vector<Road> roads_;
  std::vector<Checked> waiting_;
  std::vector<std::uint64_t> waiting_seeds_;
  Tightness elements_;
  std::int64_t programs_ = 0;
  int failures_ = 0;
};

int run_command(const std::vector<std::string>& arguments) {
  const Device device(arguments.at(0));
  const std::uint64_t first = std::stoull(arguments.at(1));
  const std::uint64_t count = std::stoull(arguments.at(2));
  const std::string roads = arguments.size() > 3 ? arguments[3] : "fused,json,cache";
  const std::chrono::duration<double> allowed(arguments.size() > 4 ? std::stod(arguments[4]) : 1e9);
  const auto start = std::chrono::steady_clock::now();
  Run run(parse_roads(roads));
  if (!is_available(device)) {
    std::cerr << text("{} is not available\n", device);
    return no_device;
  }
  set_default_device(device);
  for (const int signal : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL})
    std::signal(signal, report_crash);

  std::uint64_t seed = first;
  while (seed - first < count && std::chrono::steady_clock::now() - start < allowed)
    run.check_seed(seed++);
  run.check_waiting();
  std::cout << text("{}, {}, from seed {}: {}\n", device, roads, first, run.total());
  return run.failures() == 0 ? 0 : 1;
}

}  // namespace
}  // namespace sinter::tests

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 1 || arguments[0] != sinter::tests::replay_option)
    return sinter::tests::run_command(arguments);
  sinter::tests::replay(std::cin, std::cout);
  return 0;
} catch (const std::logic_error&) {
  std::cerr << sinter::tests::usage;
  return sinter::tests::wrong_usage;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
