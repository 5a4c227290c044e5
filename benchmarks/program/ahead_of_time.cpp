// Times ahead-of-time libraries beside the same graphs in this process, with the same threads.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "data.h"
#include "library.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
using sn::Tensor;

struct Workload {
  std::string name;
  sn::Graph graph;
  Tensor input;
  std::map<std::string, sn::Dim> dims = {};
};

/// The median microseconds of each side. They take turns, so that a noisy neighbour slows all.
std::vector<double> time_in_turn(const std::vector<std::function<void()>>& sides) {
  constexpr int rounds = 12;
  constexpr std::chrono::milliseconds turn{100};
  std::vector<std::vector<double>> times(sides.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t side = 0; side < sides.size(); ++side) {
      sides[side]();
      for (auto start = Clock::now(), end = start + turn; start < end; start = Clock::now()) {
        sides[side]();
        times[side].push_back(
            std::chrono::duration<double, std::micro>(Clock::now() - start).count());
      }
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

void measure(const Workload& workload) {
  const Library embedded(workload.graph, workload.input, workload.dims, sn::WeightsMode::embed);
  const Library from_file(workload.graph, workload.input, workload.dims, sn::WeightsMode::file);
  const auto in_process = [&] { return workload.graph({workload.input}, workload.dims)[0]; };
  const std::vector<double> times = time_in_turn({in_process, embedded, from_file});
  const std::vector<float> expected = in_process().to_vector<float>();
  // A file keeps its matrices plain, so that library adds in another order.
  const Tensor gap = sn::max(sn::abs(from_file() - sn::tensor(expected)));
  const bool is_near = (gap <= sn::max(sn::abs(sn::tensor(expected))) * 1e-5).item<bool>();
  if (embedded().to_vector<float>() != expected || !is_near) {
    throw sn::Error(workload.name + ": a library's result differs");
  }
  fmt::print("| {} | {:.1f} | {:.2f} | {:.2f} |\n", workload.name, times[0], times[1] / times[0],
             times[2] / times[0]);
  std::fflush(stdout);
}

Tensor tokens(const sn::Shape& shape) {
  Tensor values = sn::astype(uniform(shape, 1, 0, 32768), sn::i32);
  sn::eval({values});
  return values;
}

void measure_all() {
  fmt::print(
      "| Workload | In process, µs | Embedded weights | Weights from a file "
      "|\n|---|--:|--:|--:|\n");
  const std::vector w{uniform({784, 128}, 1, -1, 2), uniform({128}, 2, -1, 2),
                      uniform({128, 10}, 3, -1, 2), uniform({10}, 4, -1, 2)};
  const auto perceptron = [&](const Tensor& x) {
    return sn::matmul(sn::relu(sn::matmul(x, w[0]) + w[1]), w[2]) + w[3];
  };
  const auto measure_at = [&](const std::string& name, const auto& f, const Tensor& input) {
    measure({name, sn::trace(f, {{"x", input.dtype(), input.shape()}}), input});
  };
  for (const int batch : {1, 256}) {
    measure_at(fmt::format("MLP 784-128-10, batch {}", batch), perceptron,
               uniform({batch, 784}, 5, 0, 1));
  }
  measure_at(
      "softmax of 1,024 rows of 4,096", [](const Tensor& x) { return sn::softmax(x); },
      uniform({1024, 4096}, 6, -2, 4));

  const gpt2::Model model = seeded_gpt2(sn::f32);
  measure_at(
      "GPT-2 forward, 128 tokens", [&](const Tensor& x) { return gpt2::forward(model, x); },
      tokens({1, 128}));
  gpt2::Cache cache = gpt2::empty_cache(model);
  const sn::Dim filled("filled", 0, model.config.positions - 1);
  const sn::Graph step =
      sn::trace([&](const Tensor& x) { return gpt2::extend(model, cache, x, filled); },
                {{"x", sn::i32, {1}}}, {.state = sn::State(cache)});
  measure({"GPT-2 decode, after 128 tokens", step, tokens({1}), {{"filled", 128}}});
}

}  // namespace
}  // namespace bench

int main() try {
  sinter::set_default_device(sinter::Device::cpu());
  bench::measure_all();
} catch (const std::exception& error) {
  std::fprintf(stderr, "ahead_of_time: %s\n", error.what());
  return 1;
}
