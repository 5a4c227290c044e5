// Traces a filter that smooths a stream of samples, and saves it as a graph file.

#include <sinter/sinter.h>

#include <cstdio>
#include <exception>
#include <numbers>

namespace sn = sinter;

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: trace_model GRAPH_FILE\n", stderr);
    return 2;
  }
  constexpr int taps = 9;
  const sn::Tensor window = sn::square(sn::sin(sn::arange(1, taps + 1) * (std::numbers::pi / 10)));
  const sn::Tensor weights = window / sn::sum(window);

  sn::Tensor history = sn::zeros({taps - 1});
  const auto smooth = [&](const sn::Tensor& samples) {
    const sn::Dim length = samples.shape(0);
    const sn::Tensor recent = sn::concatenate({history, samples}, 0);
    history = recent[sn::Slice{length, length + (taps - 1)}];
    sn::Tensor smoothed = sn::zeros_like(samples);
    for (int tap = 0; tap < taps; ++tap) {
      smoothed += weights[tap] * recent[sn::Slice{tap, length + tap}];
    }
    return smoothed;
  };
  sn::save_graph(sn::trace(smooth, {{"samples", sn::f32, {sn::Dim("length", 1, 256)}}},
                           {.state = sn::State(history), .output_names = {"smoothed"}}),
                 argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "trace_model: %s\n", error.what());
  return 1;
}
