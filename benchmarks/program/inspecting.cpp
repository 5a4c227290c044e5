// Times a small compiled call with the profiler off and on, and writes the viewer's pages for three
// graphs of 10,000 nodes, which tests/frontend/viewer/drive_page.py then opens.

#include <fmt/core.h>
#include <sinter/sinter.h>

#include <algorithm>
#include <chrono>

#include "tangle.h"

namespace {

namespace sn = sinter;
using sn::Tensor;
using Clock = std::chrono::steady_clock;

constexpr int nodes = 10'000;

/// The least over several rounds.
double nanoseconds_a_call(const std::function<void()>& call) {
  constexpr int calls = 5'000;
  double best = INFINITY;
  for (int round = 0; round < 20; ++round) {
    const auto start = Clock::now();
    for (int i = 0; i < calls; ++i) call();
    best = std::min(best,
                    std::chrono::duration<double, std::nano>(Clock::now() - start).count() / calls);
  }
  return best;
}

void time_profiler() {
  const auto f = sn::compile([](const Tensor& v) { return v * v + v; });
  const Tensor x = sn::tensor(std::vector<float>(16, 1));
  const auto call = [&] { f(x); };
  const double before = nanoseconds_a_call(call);
  sn::Profiler profiler;
  const double during = nanoseconds_a_call(call);
  profiler.stop();
  fmt::print(
      "a call of one small kernel: {:.0f} ns before profiling, {:.0f} during, {:.0f} after\n",
      before, during, nanoseconds_a_call(call));
}

Tensor chain(Tensor x) {
  for (int i = 0; i < nodes / 2; ++i) x = sn::tanh(x) + x;
  return x;
}

Tensor layers(Tensor x) {
  for (int block = 0; block < 50; ++block) {
    const sn::Scope outer("block" + std::to_string(block));
    for (int layer = 0; layer < nodes / 50 / 4; ++layer) {
      const sn::Scope inner("layer" + std::to_string(layer));
      x = x + sn::tanh(sn::matmul(sn::softmax(x), x));
    }
  }
  return x;
}

/// Many edges to lay out.
Tensor tangle(const Tensor& x) {
  return bench::tangled_chain(x, nodes);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: inspecting FOLDER");
  time_profiler();
  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  const std::map<std::string, std::function<Tensor(Tensor)>> models{
      {"chain", chain}, {"layers", layers}, {"tangle", tangle}};
  for (const auto& [name, model] : models) {
    sn::save_view(sn::trace(model, {{"x", sn::f32, {8, 8}}}), folder / (name + ".html"));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "inspecting: %s\n", error.what());
  return 1;
}
