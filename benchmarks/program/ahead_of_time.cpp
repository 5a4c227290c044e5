// Times ahead-of-time libraries beside the same graphs in this process, with the same threads.

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "data.h"

namespace bench {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using sn::Tensor;

/// What a user would write around a library. It is loaded into this process so that the two sides
/// can take turns.
constexpr const char* caller_source = R"(
#include <sys/mman.h>
#include <cstdlib>
#define model_USE_TBB
#include "model.h"
extern "C" void* allocate(size_t bytes) {
  const size_t huge_page = 2 << 20;
  bytes = (bytes + huge_page) / huge_page * huge_page;
  void* block = std::aligned_alloc(huge_page, bytes);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}
extern "C" int call(const void* weights, size_t bytes, const void* input, void* output) {
  static model_context context = {allocate(model_ARENA_BYTES), allocate(model_STATE_BYTES), weights,
                                  bytes, model_tbb_parallel_for};
  static int status = model_state_init(&context);
  return status + model_run(&context, SIZES static_cast<const INPUT*>(input),
                            static_cast<float*>(output));
}
)";

struct Workload {
  std::string name;
  sn::Graph graph;
  Tensor input;
  std::map<std::string, sn::Dim> dims = {};
};

/// A library and its buffers, in huge pages as this process's own are.
class Library {
 public:
  Library(const Workload& workload, const fs::path& folder, sn::WeightsMode mode) {
    const sn::LibraryFiles files =
        sn::write_library(workload.graph, folder, "model", {.weights = mode});
    std::ofstream(folder / "caller.cpp") << caller_source;
    const bool takes_tokens = workload.input.dtype() == sn::i32;
    std::string sizes;
    for (const auto& named : workload.dims) sizes += to_string(named.second) + ",";
    const std::string command = fmt::format(
        "cd '{}' && c++ -O2 -shared -fPIC -DSIZES={} -DINPUT={} caller.cpp libmodel.a -ltbb "
        "-Wl,-Bsymbolic -o caller.so",
        folder.string(), sizes, takes_tokens ? "int32_t" : "float");
    // NOLINTNEXTLINE(bugprone-command-processor)
    if (std::system(command.c_str()) != 0) throw sn::Error("cannot link a library");
    void* module = dlopen((folder / "caller.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    if (module == nullptr) throw sn::Error(dlerror());
    call_ = reinterpret_cast<decltype(call_)>(dlsym(module, "call"));
    const auto allocate = reinterpret_cast<void* (*)(std::size_t)>(dlsym(module, "allocate"));

    if (files.weights) {
      weights_bytes_ = files.weights_bytes;
      weights_ = allocate(weights_bytes_);
      std::ifstream(*files.weights, std::ios::binary)
          .read(static_cast<char*>(weights_), weights_bytes_);
    }
    input_ = allocate(workload.input.elements().value() * 4);
    const auto fill = [&](const auto& values) {
      std::copy(values.begin(), values.end(),
                static_cast<std::decay_t<decltype(values[0])>*>(input_));
    };
    takes_tokens ? fill(workload.input.to_vector<std::int32_t>())
                 : fill(workload.input.to_vector<float>());
    output_elements_ =
        workload.graph.with_dims(workload.dims).outputs()[0].shape.elements().value();
    output_ = static_cast<float*>(allocate(output_elements_ * sizeof(float)));
    fs::remove_all(folder);
  }

  void operator()() const {
    if (call_(weights_, weights_bytes_, input_, output_) != 0) throw sn::Error("a library failed");
  }
  std::vector<float> output() const { return {output_, output_ + output_elements_}; }

 private:
  int (*call_)(const void*, std::size_t, const void*, void*) = nullptr;
  void* weights_ = nullptr;
  std::int64_t weights_bytes_ = 0;
  void* input_ = nullptr;
  float* output_ = nullptr;
  std::int64_t output_elements_ = 0;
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

void measure(const Workload& workload, const fs::path& folder) {
  static int count = 0;  // The loader tells libraries apart by their paths.
  const Library embedded(workload, folder / std::to_string(count++), sn::WeightsMode::embed);
  const Library from_file(workload, folder / std::to_string(count++), sn::WeightsMode::file);
  const auto in_process = [&] { return workload.graph({workload.input}, workload.dims)[0]; };
  const std::vector<double> times = time_in_turn({in_process, embedded, from_file});
  const std::vector<float> expected = in_process().to_vector<float>();
  // A file keeps its matrices plain, so that library adds in another order.
  const Tensor gap = sn::max(sn::abs(sn::tensor(from_file.output()) - sn::tensor(expected)));
  const bool is_near = (gap <= sn::max(sn::abs(sn::tensor(expected))) * 1e-5).item<bool>();
  if (embedded.output() != expected || !is_near) {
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

void measure_all(const fs::path& folder) {
  fmt::print(
      "| Workload | In process, µs | Embedded weights | Weights from a file "
      "|\n|---|--:|--:|--:|\n");
  const std::vector w{uniform({784, 128}, 1, -1, 2), uniform({128}, 2, -1, 2),
                      uniform({128, 10}, 3, -1, 2), uniform({10}, 4, -1, 2)};
  const auto perceptron = [&](const Tensor& x) {
    return sn::matmul(sn::relu(sn::matmul(x, w[0]) + w[1]), w[2]) + w[3];
  };
  const auto measure_at = [&](const std::string& name, const auto& f, const Tensor& input) {
    measure({name, sn::trace(f, {{"x", input.dtype(), input.shape()}}), input}, folder);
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
  measure({"GPT-2 decode, after 128 tokens", step, tokens({1}), {{"filled", 128}}}, folder);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: ahead_of_time SCRATCH_FOLDER\n", stderr);
    return 2;
  }
  sinter::set_default_device(sinter::Device::cpu());
  bench::measure_all(std::filesystem::absolute(argv[1]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "ahead_of_time: %s\n", error.what());
  return 1;
}
