// Times the Vulkan device beside the CUDA one, on one GPU and in one process, and prints a Markdown
// table.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "data.h"
#include "kernels.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
using sn::Shape;

struct Workload {
  std::string name;
  std::vector<Shape> inputs;
  /// If there is none, it is the kernel workload of that name.
  std::function<Call(const Tensors&)> make = nullptr;
};

template <class F>
auto compiled(F f) {
  return [f](const Tensors& inputs) -> Call {
    return [inputs, call = sn::compile(f)] { return call(inputs); };
  };
}

std::vector<Workload> memory_bound() {
  const Shape wide{16384, 4096};
  const Shape row{4096};
  return {{"bias_gelu_add", {wide, row, wide}},
          {"softmax_4096", {wide}},
          {"softmax_64", {{64 * 16384, 64}}},
          {"layernorm", {wide, row, row}},
          {"layernorm_bwd", {wide, row, row, wide}},
          {"logsumexp_grad", {{4096, 50257}}},
          {"adam", {wide, wide, wide, wide}},
          {"sum_columns", {wide}},
          {"sum_all", {wide}},
          {"transpose_add", {wide, {4096, 16384}}}};
}

constexpr int tiny_kernels = 100;

/// Each running sum needs the one before it, and nothing can be fused across one.
Tensors tiny_steps(const Tensors& in) {
  Tensor x = in[0];
  for (int i = 0; i < tiny_kernels; ++i) x = sn::cumsum(x * 0.5, i % 2);
  return {x};
}

std::vector<Workload> others() {
  const auto product =
      compiled([](const Tensors& in) { return Tensors{sn::matmul(in[0], in[1])}; });
  const auto layer = compiled(
      [](const Tensors& in) { return Tensors{sn::relu(sn::matmul(in[0], in[1]) + in[2])}; });
  const Shape heads{8, 12, 1024, 64};
  return {
      {"matmul 4096³", {{4096, 4096}, {4096, 4096}}, product},
      {"linear and ReLU, 1024³", {{1024, 1024}, {1024, 1024}, {1024}}, layer},
      {"linear and ReLU, 256³", {{256, 256}, {256, 256}, {256}}, layer},
      {"linear and ReLU, 64³", {{64, 64}, {64, 64}, {64}}, layer},
      {"convolution 3×3 of [32, 64, 56, 56]",
       {{32, 64, 56, 56}, {64, 64, 3, 3}, {64}},
       compiled([](const Tensors& in) {
         return Tensors{sn::relu(sn::conv2d(in[0], in[1], in[2], {.padding = 1}))};
       })},
      {"causal attention of [8, 12, 1024, 64]",
       {heads, heads, heads},
       compiled([](const Tensors& in) {
         return Tensors{sn::scaled_dot_product_attention(in[0], in[1], in[2], {.causal = true})};
       })},
      {"GPT-2 forward, 8 × 1,024 tokens",
       {{8, 1024}},
       [](const Tensors& in) -> Call {
         const Tensor tokens = sn::astype(in[0] * 10000, sn::i32);
         sn::eval({tokens});
         return [tokens, forward = sn::compile([model = seeded_gpt2(sn::f32)](const Tensor& x) {
                           return gpt2::forward(model, x);
                         })] { return Tensors{forward(tokens)}; };
       }},
      {fmt::format("{} tiny kernels", tiny_kernels), {{2, 2}}, compiled(tiny_steps)}};
}

struct Result {
  double microseconds = 0;
  std::int64_t kernels = 0;
  std::vector<std::vector<double>> samples;
};

/// The median of calls that are each finished on the device.
Result measure(const Workload& workload, sn::Device device) {
  sn::set_default_device(device);
  Tensors inputs;
  for (const Shape& shape : workload.inputs) {
    const bool is_positive =
        workload.name.starts_with("GPT") || (workload.name == "adam" && inputs.size() == 3);
    inputs.push_back(uniform(shape, inputs.size() + 1, is_positive ? 0 : -2, 4));
  }
  const Call call = workload.make ? workload.make(inputs) : kernel_call(workload.name, {inputs});
  Result result;
  for (const Tensor& output : call()) result.samples.push_back(samples_of(output));
  std::vector<double> times;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(300);
  while (times.size() < 9 || Clock::now() < end) {
    const std::int64_t launched = sn::stats().kernels_launched;
    const Clock::time_point start = Clock::now();
    sn::eval(call());
    sn::synchronize();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    result.kernels = sn::stats().kernels_launched - launched;
  }
  std::ranges::sort(times);
  result.microseconds = times[times.size() / 2];
  return result;
}

/// Prints a row, and gives Vulkan's speed as a share of CUDA's.
double compare(const Workload& workload) {
  const Result cuda = measure(workload, sn::Device::cuda());
  const Result vulkan = measure(workload, sn::Device::vulkan());
  double error = 0;
  for (std::size_t output = 0; output < cuda.samples.size(); ++output) {
    const double largest = std::fabs(
        std::ranges::max(cuda.samples[output], {}, [](double x) { return std::fabs(x); }));
    for (std::size_t i = 0; i < cuda.samples[output].size(); ++i) {
      const double difference =
          std::fabs(vulkan.samples[output][i] - cuda.samples[output][i]) / largest;
      if (!(difference <= 1e-4))
        throw sn::Error(fmt::format("{} differs by {:.1e}", workload.name, difference));
      error = std::max(error, difference);
    }
  }
  const double share = cuda.microseconds / vulkan.microseconds;
  fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} | {} | {:.0e} |\n", workload.name, cuda.microseconds,
             vulkan.microseconds, share, vulkan.kernels, error);
  std::fflush(stdout);
  return share;
}

}  // namespace
}  // namespace bench

int main() try {
  for (const sinter::DeviceInfo& each : sinter::list_devices())
    fmt::print("{}: {}\n", to_string(each.device), each.description);
  fmt::print(
      "\n| Workload | CUDA, µs | Vulkan, µs | Ratio | Kernels | Difference "
      "|\n|---|--:|--:|--:|--:|--:|\n");
  const std::vector<bench::Workload> ten = bench::memory_bound();
  double logarithms = 0;
  for (const bench::Workload& workload : ten) logarithms += std::log(bench::compare(workload));
  for (const bench::Workload& workload : bench::others()) bench::compare(workload);
  fmt::print("\nThe geometric mean of the first {} ratios is {:.2f}.\n", ten.size(),
             std::exp(logarithms / static_cast<double>(ten.size())));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
