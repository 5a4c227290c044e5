#include "tests/targets/aot/c_program.h"

#include <cstring>

#include "frontend/core/graph_access.h"
#include "frontend/core/record.h"
#include "graph/found_sizes.h"
#include "graph/io/stored_tensor.h"
#include "graph/support/fail.h"

namespace sinter::tests {
namespace {

constexpr const char* wasi_launcher = R"(
const wasi = new (require('wasi').WASI)({version: 'preview1', returnOnExit: true});
const code = new WebAssembly.Module(require('fs').readFileSync(process.argv[1]));
process.exitCode = wasi.start(
    new WebAssembly.Instance(code, {wasi_snapshot_preview1: wasi.wasiImport}));
)";

constexpr const char* host_memory = R"(
static void* allocate(size_t bytes, size_t alignment) {
  char* block = malloc(bytes + alignment + 256);
  block += -(uintptr_t)block % 256;
  return bytes == 0 ? NULL : memset(block + alignment % 256, 0xff, bytes);
}
typedef void* Place;
#define fetch copy
static void copy(void* to, const void* from, size_t bytes) { if (bytes) memcpy(to, from, bytes); }
/* Backwards, to show that the order does not matter. */
static int in_turn(void* user, int count, model_task task, void* closure) {
  (void)user;
  while (count-- > 0) task(closure, count);
  return 0;
}
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif
static void start(model_context* context) {
#ifdef _WIN32
  for (int stream = 0; stream < 3; ++stream) _setmode(stream, _O_BINARY);
#endif
  context->parallel_for = in_turn;
}
static void finish(model_context* context) { (void)context; }
)";

constexpr const char* cuda_memory = R"(
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*),
    cuMemAlloc_v2(char**, size_t), cuMemsetD8_v2(void*, unsigned char, size_t),
    cuMemcpy(void*, const void*, size_t), cuCtxSynchronize(void), cuStreamCreate(void**, unsigned);
typedef void* Place;
#define fetch copy
static void need(int result) { if (result != 0) { fprintf(stderr, "CUDA: %d", result); exit(3); } }
static void* allocate(size_t bytes, size_t alignment) {
  char* block = NULL;
  if (bytes == 0) return NULL;
  need(cuMemAlloc_v2(&block, bytes + 16));
  need(cuMemsetD8_v2(block, 0xff, bytes + 16));
  need(cuCtxSynchronize());
  return block + (alignment < 64 ? 16 : 0);
}
static void copy(void* to, const void* from, size_t bytes) {
  need(cuCtxSynchronize());
  if (bytes) need(cuMemcpy(to, from, bytes));
  need(cuCtxSynchronize());
}
static void start(model_context* context) {
  void* primary = NULL;
  need(cuInit(0));
  need(cuDevicePrimaryCtxRetain(&primary, 0));
  need(cuCtxSetCurrent(primary));
  need(cuStreamCreate(&context->stream, /* apart from the default stream */ 1));
}
static void finish(model_context* context) { need(model_unload(context)); }
)";

constexpr const char* vulkan_memory = R"(
typedef model_address Place;
static model_context* shared;
static void need(int status) { if (status != 0) { fputs(model_message(status), stderr); exit(3); } }
static void copy(Place to, const void* from, size_t bytes) { need(model_upload(shared, to, from, bytes)); }
static void fetch(void* to, Place from, size_t bytes) { need(model_download(shared, to, from, bytes)); }
static Place allocate(size_t bytes, size_t alignment) {
  Place block = 0;
  (void)alignment;
  if (bytes == 0) return 0;
  void* ones = memset(malloc(bytes), 0xff, bytes);
  need(model_allocate(shared, bytes + 16, &block));
  copy(block + 16, ones, bytes);
  free(ones);
  return block + 16;
}
static void start(model_context* context) { shared = context; }
static void finish(model_context* context) { need(model_unload(context)); }
)";

constexpr const char* transfers = R"(
Place take(size_t bytes, size_t alignment) {
  Place tensor = allocate(bytes, alignment);
  void* staged = malloc(bytes + 1);
  if (fread(staged, 1, bytes, stdin) != bytes) exit(4);
  copy(tensor, staged, bytes);
  free(staged);
  return tensor;
}
void give(Place tensor, size_t bytes) {
  void* staged = malloc(bytes + 1);
  fetch(staged, tensor, bytes);
  fwrite(staged, 1, bytes, stdout);
  free(staged);
}
static void check(int status) {
  if (status != 0) { fputs(model_message(status), stderr); exit(1); }
}
enum { guard_bytes = 64 };
Place after(Place start, size_t bytes) { return (Place)((uintptr_t)start + bytes); }
/* `allocate` has filled it with ones. */
void check_guard(Place start, size_t bytes) {
  unsigned char guard[guard_bytes];
  fetch(guard, after(start, bytes), guard_bytes);
  for (int i = 0; i < guard_bytes; ++i) if (guard[i] != 0xff) { fputs("overrun", stderr); exit(5); }
}
int main(void) {
  model_context context = {0};
  start(&context);
  const Place arena = context.arena = allocate(model_ARENA_BYTES + guard_bytes, ARENA_ALIGNMENT);
  context.state = allocate(model_STATE_BYTES, 8);
  check(model_state_init(&context));
)";

bool succeeds(const std::string& command) {
  return run_in(TemporaryFolder().path(), command).status == 0;
}

std::int64_t bytes_of(const TensorSpec& spec) {
  return ir::TensorType{spec.dtype, spec.shape}.bytes().value();
}

bool has_found_extents(const TensorSpec& spec) {
  return std::ranges::any_of(spec.shape,
                             [](const Dim& each) { return ir::has_found_symbol(each); });
}

}  // namespace

Platform Platform::native(Cpu cpu) {
  return {.name = "native", .options = {.cpu = cpu}};
}

Platform Platform::aarch64() {
  return {.name = "aarch64",
          .options = {.cpu = Cpu::aarch64, .threads = 3},
          .compiler = "clang --target=aarch64-linux-gnu -fuse-ld=lld -static",
          .launcher = "qemu-aarch64"};
}

Platform Platform::wasm32() {
  return {
      .name = "wasm32",
      .options = {.cpu = Cpu::wasm32, .threads = 3},
      .compiler = "clang --target=wasm32-wasi",
      // Without the first flag, Node.js 20 can crash when a WASI program's memory grows.
      .launcher = text("node --no-turbo-fast-api-calls --no-warnings -e \"{}\"", wasi_launcher)};
}

Platform Platform::windows() {
  const std::string wine = "env WINEPREFIX='" SINTER_WINE_PREFIX
                           "' WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= wine";
  return {.name = "windows",
          .options = {.cpu = Cpu::baseline, .threads = 3, .os = Os::windows},
          .compiler = "x86_64-w64-mingw32-gcc",
          .launcher = wine,
          // Wine talks while it makes its folder, and other tests may be waiting for that too.
          .preparation = text("flock -o '{0}.lock' sh -c \"test -e '{0}.made' || "
                              "({1} wineboot --init && touch '{0}.made')\"",
                              SINTER_WINE_PREFIX, wine),
          .program = "main.exe"};
}

Platform Platform::cuda() {
  return {.name = "cuda",
          .options = {.device = Device::cuda()},
          .libraries = "-L" SINTER_CUDA_LIBRARIES " -L" SINTER_CUDA_LIBRARIES
                       "/stubs -Wl,-rpath," SINTER_CUDA_LIBRARIES " -lcuda -lcublasLt"};
}

Platform Platform::vulkan() {
  return {.name = "vulkan", .options = {.device = Device::vulkan()}, .libraries = "-lvulkan"};
}

std::string Platform::missing() const {
  if (is_gpu()) return is_available(options.device) ? "" : name + " is not available";
  for (const std::string& command : {compiler, launcher}) {
    const std::string first = command.substr(0, command.find(' '));
    if (!first.empty() && !succeeds("command -v " + first)) return first + " is not installed";
  }
  if (!preparation.empty() && !succeeds(preparation)) return "this has failed: " + preparation;
  return "";
}

Outcome build_and_run(const Platform& platform, const TemporaryFolder& folder,
                      const std::string& source, const std::string& arguments) {
  ir::write_file(folder / "main.c", source + "\n", ir::Durability::unflushed);
  const Outcome built = run_in(
      folder.path(), text("{} -std=c11 -Wall -Wextra -Wpedantic -Werror main.c lib*.a {} -o {}",
                          platform.compiler, platform.libraries, platform.program));
  if (built.status != 0 || !built.errors.empty())
    fail("cannot build a C program: {}", built.errors);
  return run_in(folder.path(), text("{} ./{} {}", platform.launcher, platform.program, arguments));
}

CProgram::CProgram(Platform platform, const std::vector<EntryPoint>& entry_points)
    : platform_(std::move(platform)),
      files_(write_library(entry_points, folder_.path(), "model", platform_.options)) {
  for (const EntryPoint& entry : entry_points) graphs_.emplace(entry.name, entry.graph);
}

CProgram::CallText CProgram::text_of_call(const std::string& function, const Sizes& sizes,
                                          const Tensors& inputs) {
  const Graph& graph = graphs_.at(function);
  std::string numbers;
  ir::Bindings bindings;
  for (const auto& [name, size] : sizes) {
    numbers += text("{}, ", size);
    for (const Dim& symbol : graph.symbols()) {
      if (to_string(symbol) == name) bindings.bind(symbol, size);
    }
  }
  // The arena ends where the whole one does.
  CallText call{
      text("int64_t needed; check(model_{}_arena_bytes({}&needed)); "
           "context.arena = after(arena, model_ARENA_BYTES - needed); ",
           function, numbers)};
  std::string arguments = "&context, " + numbers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ir::StoredTensor stored{{inputs[i].dtype(), inputs[i].shape()},
                                  frontend::storage_of(inputs[i].to(Device::cpu()))};
    inputs_ += stored.bytes();
    call.before +=
        text("Place in{} = take({}, {}); ", i, stored.bytes().size(), size_of(inputs[i].dtype()));
    arguments += text("in{}, ", i);
  }
  const ir::SizeLimits limits(frontend::GraphAccess::get(graph));
  for (TensorSpec spec : graph.outputs()) {
    const std::string out = text("out{}", call.outputs.size());
    const std::size_t element = size_of(spec.dtype);
    arguments += out + ", ";
    if (!has_found_extents(spec)) {
      spec.shape = bindings.evaluate(spec.shape);
      call.before += text("Place {} = allocate({}, {}); ", out, bytes_of(spec), element);
      call.giving += text("give({}, {}); ", out, bytes_of(spec));
    } else {
      const std::int64_t room =
          bindings.evaluate(limits.greatest(spec.shape.elements() * element).value());
      call.before += text("Place {0} = allocate({1} + guard_bytes, {2}); int64_t {0}_shape[{3}]; ",
                          out, room, element, spec.shape.size());
      arguments += out + "_shape, ";
      call.checking += text("check_guard({}, {}); ", out, room);
      call.giving +=
          text("fwrite({0}_shape, sizeof {0}_shape, 1, stdout); give({0}, {1}", out, element);
      for (std::size_t axis = 0; axis < spec.shape.size(); ++axis)
        call.giving += text(" * {}_shape[{}]", out, axis);
      call.giving += "); ";
    }
    call.outputs.push_back(spec);
  }
  call.status = text("model_{}({})", function, arguments.substr(0, arguments.size() - 2));
  return call;
}

void CProgram::call(const std::string& function, const Sizes& sizes, const Tensors& inputs) {
  const CallText call = text_of_call(function, sizes, inputs);
  outputs_.push_back(call.outputs);
  statements_ +=
      text("  {{ {}check({}); {}{}}}\n", call.before, call.status, call.checking, call.giving);
}

void CProgram::call_in_vain(const std::string& function, const Tensors& inputs) {
  const CallText call = text_of_call(function, {}, inputs);
  statements_ += text(
      "  {{ {}char why[500]; fprintf(stderr, \"%s\\n\", model_explain(&context, {}, why, sizeof "
      "why)); {}}}\n",
      call.before, call.status, call.checking);
}

void CProgram::reset_state() {
  statements_ += "  check(model_state_init(&context));\n";
}

std::vector<Tensors> CProgram::run() const {
  ir::write_file(folder_ / "inputs", inputs_, ir::Durability::unflushed);
  const std::string source = text(
      "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"model.h\"\n"
      "#define ARENA_ALIGNMENT {}\n{}{}{}  check_guard(arena, model_ARENA_BYTES);\n  "
      "finish(&context);\n}}\n",
      platform_.is_gpu() ? 256 : 64,
      platform_.name == "vulkan" ? vulkan_memory
      : platform_.is_gpu()       ? cuda_memory
                                 : host_memory,
      transfers, statements_);
  const Outcome outcome = build_and_run(platform_, folder_, source, "<inputs");
  if (outcome.status != 0) fail("the C program ended with {}: {}", outcome.status, outcome.errors);
  failures_ = outcome.errors;

  if (outcome.output.find("Validation Error") != std::string::npos) fail("{}", outcome.output);
  std::vector<Tensors> results;
  std::size_t position = 0;
  for (const std::vector<TensorSpec>& specs : outputs_) {
    Tensors& outputs = results.emplace_back();
    for (TensorSpec spec : specs) {
      for (std::size_t axis = 0, rank = has_found_extents(spec) ? spec.shape.size() : 0;
           axis < rank; ++axis) {
        std::int64_t extent = 0;
        position += outcome.output.copy(reinterpret_cast<char*>(&extent), sizeof extent, position);
        spec.shape[axis] = extent;
      }
      const ir::StoragePtr storage = ir::allocate_host(bytes_of(spec));
      position +=
          outcome.output.copy(static_cast<char*>(storage->address()), storage->bytes(), position);
      outputs.push_back(
          frontend::from_storage({spec.dtype, spec.shape}, storage, Device::reference()));
    }
  }
  return results;
}

void PlatformTest::expect_same(const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  // SINTER_CPU can keep this process from the instructions that the library picks.
  const bool has_same_kernels = GetParam().name == "native" && std::getenv("SINTER_CPU") == nullptr;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(
        is_close(actual[i], expected[i], has_same_kernels ? Tolerance{} : Tolerance{1e-5, 1e-5}))
        << "output " << i;
  }
}

}  // namespace sinter::tests
