// Run under mpirun: how much of the time to average gradients is hidden behind the backward pass.
#include <fmt/core.h>
#include <sinter/sinter.h>

#include <algorithm>
#include <chrono>

namespace {

namespace sn = sinter;
namespace dist = sn::distributed;
using Tensors = std::vector<sn::Tensor>;

double least_seconds(const std::function<void()>& call) {
  double least = 1e9;
  for (int round = 0; round < 6; ++round) {
    dist::barrier();
    const auto start = std::chrono::steady_clock::now();
    call();
    dist::barrier();
    least = std::min(
        least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

sn::Tensor loss(const Tensors& weights, sn::Tensor x) {
  for (const sn::Tensor& weight : weights) x = sn::tanh(sn::matmul(x, weight));
  return sn::mean(sn::square(x));
}

}  // namespace

int main() try {
  constexpr std::int64_t width = 1024;
  Tensors weights(8);
  for (sn::Tensor& weight : weights) weight = sn::random::normal({width, width}) / 32;
  const sn::Tensor batch = sn::random::normal({512, width});
  const dist::AverageOptions buckets{.bucket_bytes = width * width * 4};
  const auto time = [&](const auto& function) {
    const auto compiled = sn::compile(function);
    return least_seconds([&] { compiled(weights, batch); });
  };
  const double computing =
      time([](const Tensors& all, const sn::Tensor& x) { return sn::grad(loss)(all, x); });
  const double sending = time(
      [&](const Tensors& all, const sn::Tensor&) { return dist::average_gradients(all, buckets); });
  const double both = time([&](const Tensors& all, const sn::Tensor& x) {
    return dist::average_gradients(sn::grad(loss)(all, x), buckets);
  });
  if (dist::rank() != 0) return 0;
  fmt::print(
      "computing {:.0f} ms, sending {:.0f} ms, both {:.0f} ms: {:.0f}% of the sending is hidden\n",
      computing * 1e3, sending * 1e3, both * 1e3, 100 * (computing + sending - both) / sending);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
