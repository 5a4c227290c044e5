#include "frontend/viewer/timing.h"

#include <sinter/ops.h>

#include <algorithm>
#include <chrono>

#include "frontend/core/graph_access.h"
#include "frontend/debug/recording.h"
#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/target.h"

namespace sinter::viewer {
namespace {

constexpr int fewest_calls = 5;
constexpr int most_calls = 50;
constexpr std::chrono::milliseconds time_for_more_calls(300);

/// For each call after the first, which compiles, the time of each kernel by its number.
std::vector<std::vector<KernelTiming>> time_calls(std::size_t kernels,
                                                  const std::function<void()>& call) {
  const debug::Recording::ThisThread only;
  {
    const debug::Recording warming(only);
    call();
  }
  std::vector<std::vector<KernelTiming>> calls;
  const auto end = std::chrono::steady_clock::now() + time_for_more_calls;
  while (calls.size() < fewest_calls ||
         (calls.size() < most_calls && std::chrono::steady_clock::now() < end)) {
    debug::Recording recording(only);
    call();
    std::vector<KernelTiming>& timings = calls.emplace_back(kernels);
    for (const KernelTime& time : recording.stop().kernels) {
      if (static_cast<std::size_t>(time.number) >= kernels) continue;
      timings[time.number].seconds += time.seconds;
      timings[time.number].runs += time.calls;
    }
  }
  return calls;
}

double best_seconds(const std::function<Tensor()>& record) {
  constexpr std::size_t most_kernels = 8;
  double best = std::numeric_limits<double>::infinity();
  for (const std::vector<KernelTiming>& call :
       time_calls(most_kernels, [&] { eval({record()}); })) {
    double seconds = 0;
    for (const KernelTiming& kernel : call) seconds += kernel.seconds;
    best = std::min(best, seconds);
  }
  return best;
}

Tensor stored_ones(const Shape& shape, DType dtype, Device device) {
  Tensor values = astype(ones(shape).to(device), dtype);
  eval({values});
  return values;
}

/// Of adding 1 to more numbers than a cache holds.
double measure_bandwidth(Device device) {
  const std::int64_t count = targets::is_accelerator(device) ? 1 << 26 : 1 << 25;
  const Tensor values = stored_ones({count}, f32, device);
  return 2.0 * sizeof(float) * static_cast<double>(count) /
         best_seconds([&] { return values + 1; });
}

/// Of a product of large square matrices.
double measure_arithmetic(Device device, DType dtype) {
  const std::int64_t side = targets::is_accelerator(device) ? 4096 : 768;
  const Tensor matrix = stored_ones({side, side}, dtype, device);
  return 2.0 * static_cast<double>(side * side * side) /
         best_seconds([&] { return matmul(matrix, matrix); });
}

}  // namespace

Timing time_kernels(const Graph& graph, const std::vector<Tensor>& arguments,
                    const Inspection& inspection) {
  if (settings().check_finite)
    fail("cannot time kernels while check_finite is set, which changes them");
  const Device device = inspection.device;
  std::map<std::string, Dim> dims;
  for (const Dim& symbol : graph.symbols())
    dims[to_string(symbol)] = inspection.bindings.evaluate(symbol);
  std::vector<Tensor> placed;
  placed.reserve(arguments.size());
  for (const Tensor& argument : arguments) placed.push_back(argument.to(device));
  eval(placed);

  const Graph copy = frontend::GraphAccess::make(frontend::GraphAccess::get(graph), device);
  const std::vector<std::vector<KernelTiming>> calls = time_calls(inspection.kernels.size(), [&] {
    copy.reset_state();
    copy(placed, dims);
  });

  std::map<DType, double> rates{{f32, measure_arithmetic(device, f32)}};
  Timing timing{static_cast<int>(calls.size()), measure_bandwidth(device), rates[f32], {}};
  for (const KernelFacts& kernel : inspection.kernels) {
    std::vector<KernelTiming> timings;
    timings.reserve(calls.size());
    for (const std::vector<KernelTiming>& call : calls)
      timings.push_back(call[timing.kernels.size()]);
    std::ranges::sort(timings, {}, &KernelTiming::seconds);
    const KernelTiming& median = timings[timings.size() / 2];

    // A GPU multiplies matrices of halves many times faster.
    const ir::Node& main = kernel.main_operation();
    const DType dtype =
        main.op == ir::Op::matmul && is_floating(main.type.dtype) ? main.type.dtype : f32;
    if (!rates.contains(dtype)) rates[dtype] = measure_arithmetic(device, dtype);
    const double moving = static_cast<double>(kernel.work.bytes()) / timing.bytes_per_second;
    const double computing = static_cast<double>(kernel.work.operations) / rates[dtype];
    timing.kernels.push_back({median.seconds, median.runs,
                              static_cast<double>(median.runs) * std::max(moving, computing),
                              moving >= computing});
  }
  return timing;
}

}  // namespace sinter::viewer
