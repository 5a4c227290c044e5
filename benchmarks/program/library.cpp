#include "library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace bench {
namespace {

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

}  // namespace

Library::Library(const sn::Graph& graph, const Tensor& input,
                 const std::map<std::string, sn::Dim>& dims, sn::WeightsMode mode) {
  static int count = 0;  // The loader tells libraries apart by their paths.
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("sinter-bench-{}-{}", getpid(), count++);
  const sn::LibraryFiles files = sn::write_library(graph, folder, "model", {.weights = mode});
  std::ofstream(folder / "caller.cpp") << caller_source;
  const bool takes_tokens = input.dtype() == sn::i32;
  std::string sizes;
  for (const auto& named : dims) sizes += to_string(named.second) + ",";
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
  input_ = allocate(input.elements().value() * 4);
  const auto fill = [&](const auto& values) {
    std::copy(values.begin(), values.end(),
              static_cast<std::decay_t<decltype(values[0])>*>(input_));
  };
  takes_tokens ? fill(input.to_vector<std::int32_t>()) : fill(input.to_vector<float>());
  const sn::Shape shape = graph.with_dims(dims).outputs()[0].shape;
  output_ = static_cast<float*>(allocate(shape.elements().value() * sizeof(float)));
  result_ = sn::wrap_memory(output_, sn::f32, shape);
  std::filesystem::remove_all(folder);
}

Tensor Library::operator()() const {
  if (call_(weights_, weights_bytes_, input_, output_) != 0) throw sn::Error("a library failed");
  return result_;
}

}  // namespace bench
