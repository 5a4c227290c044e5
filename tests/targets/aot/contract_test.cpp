#include <gmock/gmock.h>

#include <sstream>

#include "graph/support/fail.h"
#include "tests/targets/aot/c_program.h"

// What a library promises to the program that links it.
namespace sinter::tests {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* prelude = R"(
#define _GNU_SOURCE
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
enum { most = 256 };
alignas(64) char arena[model_ARENA_BYTES + 64];
alignas(64) char state[model_STATE_BYTES];
float x[most * 784], y[most * 10];
void fill(void) { for (int i = 0; i < most * 784; ++i) x[i] = (float)(i % 7 - 3); }
void show(int status) { printf("%d %s\n", model_KIND(status), model_message(status)); }
)";

std::vector<std::string> lines_of(const std::string& contents) {
  std::vector<std::string> lines;
  std::istringstream stream(contents);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

class Library : public ::testing::Test {
 protected:
  /// Whole numbers make its results exact.
  static Graph perceptron(unsigned seed = 1, int hidden = 128) {
    const Tensors w{small_integers({784, hidden}, f32, seed), small_integers({hidden}, f32, seed),
                    small_integers({hidden, 10}, f32, seed), small_integers({10}, f32, seed)};
    return trace([&](const Tensor& x) { return matmul(relu(matmul(x, w[0]) + w[1]), w[2]) + w[3]; },
                 {{"x", f32, {Dim("batch", 1, 256), 784}}});
  }
  /// What the prelude's x gives as the first element.
  static std::string first_result(const Graph& graph) {
    return text(
        "{}", graph({reshape(astype(arange(784) % 7 - 3, f32), {1, 784})})[0][{0, 0}].item<int>());
  }

  LibraryFiles write(const Graph& graph, LibraryOptions options = {}) const {
    options.threads = options.threads.value_or(4);
    return write_library(graph, folder.path(), "model", options);
  }
  std::vector<std::string> run(const std::string& source,
                               const Platform& platform = Platform::native()) const {
    const Outcome outcome = build_and_run(platform, folder, prelude + source);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return lines_of(outcome.output);
  }
  std::string output_of(const std::string& command) const {
    const Outcome outcome = run_in(folder.path(), command);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.output;
  }

  TemporaryFolder folder;

 private:
  DefaultDevice device_{Device::cpu()};
};

TEST_F(Library, AllocatesNothingAndMakesNoSystemCallFromItsFirstCall) {
  const Graph graph = perceptron();
  write(graph);
  // A system call other than write or exit kills the process.
  EXPECT_THAT(run(R"(
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    void* malloc(size_t bytes) { (void)bytes; _exit(10); }
    void* calloc(size_t count, size_t bytes) { return malloc(count * bytes); }
    void* realloc(void* old, size_t bytes) { (void)old; return malloc(bytes); }
    void* aligned_alloc(size_t alignment, size_t bytes) { return malloc(alignment + bytes); }
    int main(void) {
      struct sock_filter rules[] = {
          BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
      struct sock_fprog filter = {5, rules};
      if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        return 11;
      }
      model_context context = {0};
      context.arena = arena;
      fill();
      const int status = model_run(&context, most, x, y);
      char line[32];
      _exit(write(1, line, snprintf(line, sizeof line, "%d %d", status, (int)y[0])) < 0);
    })"),
              ElementsAre("0 " + first_result(graph)));
}

TEST_F(Library, IsSmallImportsLittleAndPrefixesEverySymbol) {
  const LibraryFiles files = write(perceptron());
  for (const std::string& symbol : lines_of(output_of("nm -gj --defined-only libmodel.a"))) {
    if (!symbol.empty() && !symbol.ends_with(':')) {
      EXPECT_THAT(symbol, ::testing::StartsWith("model_"));
    }
  }
  output_of("cc -shared -nostdlib -Wl,--whole-archive libmodel.a -Wl,-z,text -o model.so");
  EXPECT_THAT(lines_of(output_of("nm -uj model.so")), ::testing::IsSubsetOf({"memcpy", "memset"}));
  const std::int64_t linked = std::stoll(output_of("size model.so | awk 'NR == 2 {print $4}'"));
  RecordProperty("code_bytes", std::to_string(linked - files.weights_bytes));
  EXPECT_LT(linked - files.weights_bytes, 100'000);
}

TEST_F(Library, LinksBesideAnother) {
  const Graph one = perceptron(1);
  const Graph other = perceptron(2);
  write(one, {.cpu = Cpu::baseline});
  write_library(other, folder.path(), "other", {.cpu = Cpu::baseline, .threads = 1});
  EXPECT_THAT(run(R"(
    #include "other.h"
    int main(void) {
      model_context first = {0};
      other_context second = {0};
      first.arena = second.arena = arena;
      fill();
      if (model_run(&first, 1, x, y) || other_run(&second, 1, x, y + 10)) return 1;
      printf("%d\n%d\n", (int)y[0], (int)y[10]);
    })"),
              ElementsAre(first_result(one), first_result(other)));
}

TEST_F(Library, AnswersEachMistakeWithAMessage) {
  write(perceptron());
  EXPECT_THAT(
      run(R"(
    int refuse(void* user, int count, model_task task, void* closure) {
      (void)count, (void)task, (void)closure;
      return user != NULL;
    }
    int main(void) {
      model_context context = {0};
      show(model_run(NULL, 1, x, y));
      show(model_run(&context, 1, x, y));
      context.arena = arena + 32;
      show(model_run(&context, 1, x, y));
      context.arena = arena;
      show(model_run(&context, 0, x, y));
      show(model_run(&context, most + 1, x, y));
      show(model_run(&context, INT64_MIN, x, y));
      show(model_run(&context, 1, NULL, y));
      show(model_run(&context, 1, x, (float*)((char*)y + 2)));
      show(model_run(&context, 1, x, x + 783));
      show(model_run(&context, 1, x, x + 784));
      context.parallel_for = refuse;
      show(model_run(&context, most, x, y));
      context.user = x;
      show(model_run(&context, most, x, y));
      puts(model_message(-5));
    })"),
      ElementsAre("1 the context is a null pointer", "1 the context's arena is a null pointer",
                  "2 the context's arena is not aligned to 64 bytes",
                  "4 batch is not from 1 to 256", "4 batch is not from 1 to 256",
                  "4 batch is not from 1 to 256", "1 the input x is a null pointer",
                  "2 the output output is not aligned to 4 bytes", HasSubstr("3 an output"),
                  "0 success", HasSubstr("9 parallel_for"), HasSubstr("9 parallel_for"),
                  "not a status of this library"));
}

TEST_F(Library, TellsTheArenaThatACallNeedsAndUsesNoMore) {
  const Graph graph = perceptron();
  write(graph, {.threads = 1});
  EXPECT_THAT(run(R"(
    int main(void) {
      int64_t least = 0, greatest = 0;
      if (model_run_arena_bytes(1, &least) || model_run_arena_bytes(most, &greatest)) return 1;
      printf("%d %d\n", least < greatest, greatest <= model_ARENA_BYTES);
      show(model_run_arena_bytes(most + 1, &least));
      show(model_run_arena_bytes(1, NULL));
      /* What lies behind so small an arena is the caller's. */
      const model_context context = {.arena = arena};
      float* behind = (float*)(arena + least);
      fill();
      show(model_run(&context, 1, x, behind));
      printf("%d\n", (int)behind[0]);
      show(model_run(&context, most, x, behind));
    })"),
              ElementsAre("1 1", "4 batch is not from 1 to 256",
                          "1 the place for the bytes is a null pointer", "0 success",
                          first_result(graph), HasSubstr("3 an output")));
}

TEST_F(Library, ChecksItsStateAndTheSizesThatAnOperationNeeds) {
  Tensor total = ones({2});
  const Dim start("start", 0, 10);
  const auto add = [&](const Tensor& values) {
    Tensor padded = zeros({4});
    padded.set(Slice{start, start + 2}, values);
    total += values;
    return padded;
  };
  State state;
  state.add("total", total);
  write(trace(add, {{"values", f32, {2}}}, {.state = state}));
  EXPECT_THAT(
      run(R"(
    int main(void) {
      static char saved[model_STATE_BYTES];
      const float* total = (const float*)(state + model_OFFSET_total);
      model_context context = {0};
      context.arena = arena;
      x[0] = 2;
      show(model_state_init(&context));
      context.state = state;
      show(model_run(&context, 0, x, y));
      model_state_init(&context);
      show(model_run(&context, 3, x, y));
      model_run(&context, 2, x, y);
      memcpy(saved, state, sizeof saved);
      model_run(&context, 2, x, y);
      printf("%g\n", total[0]);
      memcpy(state, saved, sizeof saved);
      model_run(&context, 2, x, y);
      printf("%g\n", total[0]);
    })"),
      ElementsAre("1 the context's state is a null pointer",
                  "7 the state was not set up by model_state_init",
                  ::testing::AllOf(HasSubstr("4 "), HasSubstr("contract_test.cpp")), "5", "5"));
}

TEST_F(Library, TakesAnyMappedWeightsFileThatFitsAndRefusesTheRest) {
  const LibraryOptions options{.cpu = Cpu::baseline, .weights = WeightsMode::file};
  const Graph retrained = perceptron(2);
  write_library(retrained, folder / "retrained", "model", options);
  write_library(perceptron(1, 127), folder / "narrower", "model", options);
  const Graph graph = perceptron();
  const LibraryFiles files = write(graph, options);
  EXPECT_LT(std::filesystem::file_size(files.archive), 100'000);
  output_of(
      "head -c -1 model.weights >short; (printf 'SINTERWT\\2'; tail -c +10 model.weights) >later");
  EXPECT_THAT(run(R"(
    #include <fcntl.h>
    #include <sys/mman.h>
    #include <unistd.h>
    void run_with(const char* path) {
      model_context context = {0};
      context.arena = arena;
      if (path != NULL) {
        const int file = open(path, O_RDONLY);
        context.weights_bytes = lseek(file, 0, SEEK_END);
        context.weights = mmap(NULL, context.weights_bytes, PROT_READ, MAP_SHARED, file, 0);
      }
      const int status = model_run(&context, 1, x, y);
      status == 0 ? (void)printf("%d\n", (int)y[0]) : show(status);
    }
    int main(void) {
      const char* paths[] = {"model.weights", "retrained/model.weights", "narrower/model.weights",
                             "short", "later", "model.h", NULL};
      fill();
      for (int i = 0; i < 7; ++i) run_with(paths[i]);
    })"),
              ElementsAre(first_result(graph), first_result(retrained),
                          HasSubstr("6 the weights are for another model"),
                          HasSubstr("6 the weights are cut off"), HasSubstr("format version 1"),
                          HasSubstr("not a file that Sinter wrote"),
                          "1 the context's weights is a null pointer"));
}

constexpr const char* concurrent_callers = R"(
  #include <pthread.h>
  typedef struct { model_task task; void* closure; int index; pthread_t thread; } Share;
  void* do_share(void* given) { Share* share = given; share->task(share->closure, share->index); return NULL; }
  int on_new_threads(void* user, int count, model_task task, void* closure) {
    Share shares[model_THREADS];
    if (count > *(int*)user) *(int*)user = count;
    for (int i = 0; i < count; ++i) {
      shares[i] = (Share){task, closure, i, 0};
      pthread_create(&shares[i].thread, NULL, do_share, &shares[i]);
    }
    for (int i = 0; i < count; ++i) pthread_join(shares[i].thread, NULL);
    return 0;
  }
  void* call(void* most_shares) {
    float* result = malloc(sizeof y);
    model_context context = {0};
    context.arena = aligned_alloc(64, model_ARENA_BYTES);
    context.parallel_for = on_new_threads;
    context.user = most_shares;
    if (model_run(&context, 48, x, result) || memcmp(result, y, 480 * sizeof(float))) exit(1);
    return NULL;
  }
  int main(void) {
    pthread_t callers[3];
    int most_shares[3] = {0};
    model_context context = {0};
    context.arena = arena;
    fill();
    if (model_run(&context, 48, x, y)) return 2;
    for (int i = 0; i < 3; ++i) pthread_create(&callers[i], NULL, call, &most_shares[i]);
    for (int i = 0; i < 3; ++i) pthread_join(callers[i], NULL);
    printf("%d %d\n", (int)y[0], most_shares[0] > 1);
  })";

TEST_F(Library, ServesSeveralCallersThatEachHaveThreads) {
  const Graph graph = perceptron();
  for (const Platform& platform : {Platform::native(), Platform::aarch64()}) {
    if (!platform.missing().empty()) GTEST_SKIP() << platform.missing();
    write(graph, {.cpu = platform.options.cpu});
    EXPECT_THAT(run(concurrent_callers, platform), ElementsAre(first_result(graph) + " 1"));
  }
}

TEST_F(Library, FollowsTheCallersRoundingOnTheThreadsOfOneTbb) {
  write(trace([](const Tensor& x) { return x + 1e-10; }, {{"x", f32, {1 << 22}}}),
        {.cpu = Cpu::baseline});
  ir::write_file(folder / "main.cpp", R"(
    #include <algorithm>
    #include <cfenv>
    #include <cstdio>
    #include <vector>
    #define model_USE_TBB
    #include "model.h"
    int main() {
      alignas(64) static char arena[model_ARENA_BYTES];
      std::vector<float> x(1 << 22, 1), y(x.size());
      model_context context = {};
      context.arena = arena;
      context.parallel_for = model_tbb_parallel_for;
      for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
        std::fesetround(mode);
        if (model_run(&context, x.data(), y.data()) != 0 || std::fegetround() != mode) return 1;
        std::printf("%ld ", std::count(y.begin(), y.end(), 1.0F));
      }
    })");
  EXPECT_EQ(output_of("c++ -Wall -Wextra -Werror main.cpp libmodel.a -ltbb -o main && ./main"),
            "4194304 0 4194304 ");
}

TEST_F(Library, PicksTheCodeThatTheProcessorCanRun) {
  const std::string source = R"(
    int main(void) {
      model_context context = {0};
      context.arena = arena;
      fill();
      show(model_run(&context, 1, x, y));
      printf("%d\n", (int)y[0]);
    })";
  const Graph graph = perceptron();
  Platform older = Platform::native();
  write(graph);
  // The first has nothing after AVX2, and the second nothing after SSE3.
  for (const std::string processor : {"Haswell", "qemu64"}) {
    older.launcher = "qemu-x86_64 -cpu " + processor;
    if (!older.missing().empty()) GTEST_SKIP() << older.missing();
    EXPECT_THAT(run(source, older), ElementsAre("0 success", first_result(graph)));
  }
  write(graph, {.cpu = Cpu::avx2});
  EXPECT_THAT(run(source, older), ElementsAre(HasSubstr("8 this processor lacks"), "0"));
}

TEST_F(Library, KeepsAModelsNamesOutOfTheCode) {
  const std::string hostile = "*/ \"\\\n#error ?\?/ /* é @";
  Tensor count = zeros({});
  State state;
  state.add(hostile, count);
  const auto f = [&](const Tensors& inputs) {
    count += 1;
    return inputs[0] + inputs[1] + inputs[2];
  };
  write(trace(f, {{"a.b", f32, {Dim("int", 1, 2)}}, {"a_b", f32, {1}}, {hostile + "!", f32, {1}}},
              {.state = state, .output_names = {"return"}}),
        {.cpu = Cpu::baseline});
  const Outcome outcome = build_and_run(Platform::native(), folder, prelude + std::string(R"(
    int main(void) {
      model_context context = {0};
      context.arena = arena;
      context.state = state;
      model_state_init(&context);
      fputs(model_message(model_run(&context, 1, x, x, NULL, y)), stdout);
    })"));
  EXPECT_EQ(outcome.output, "the input " + hostile + "! is a null pointer");
}

TEST_F(Library, IsRefusedWithTheCauseAndLeavesEarlierFiles) {
  const auto twice = [](const Tensor& x) { return x * 2; };
  const Graph graph = trace(twice, {{"x", f32, {3}}});
  const std::string header = ir::read_file(write(graph, {.cpu = Cpu::baseline}).header);
  const auto refuses = [&](const std::vector<EntryPoint>& entries, const LibraryOptions& options,
                           const std::string& cause, const std::string& name = "model") {
    return fails_with([&] { write_library(entries, folder.path(), name, options); }, {cause});
  };
  const auto counter = [](const Tensor& initial) {
    Tensor count = initial;
    return trace([&] { count += 1; }, {}, {.state = State(count)});
  };
  EXPECT_TRUE(refuses({{"run", graph}}, {}, "not \"../model\"", "../model"));
  EXPECT_TRUE(refuses({}, {}, "at least one entry point"));
  EXPECT_TRUE(refuses({{"context", graph}}, {}, "cannot be named context"));
  EXPECT_TRUE(refuses({{"a", graph}, {"a", graph}}, {}, "more than one entry point is named a"));
  EXPECT_TRUE(refuses({{"a_arena_bytes", graph}, {"a", graph}}, {}, "tells the arena of a"));
  EXPECT_TRUE(refuses({{"run", graph}}, {.threads = 0}, "threads"));
  EXPECT_TRUE(
      refuses({{"run", graph}}, {.device = Device::reference()}, "choose cpu, cuda or vulkan"));
  EXPECT_TRUE(
      refuses({{"run", trace(twice, {{"x", f32, {Dim("n")}}})}}, {}, "n has no upper bound"));
  EXPECT_TRUE(refuses({{"run", trace(twice, {{"x", f32, {Dim("n", 0, 1 << 30)}}})}},
                      {.cpu = Cpu::wasm32}, "more memory than wasm32 has"));
  EXPECT_TRUE(refuses({{"a", counter(zeros({2}))}, {"b", counter(zeros({3}))}}, {}, "f32[3] in b"));
  EXPECT_TRUE(refuses({{"a", counter(zeros({2}))}, {"b", counter(ones({2}))}}, {}, "other values"));
  std::filesystem::create_directory(folder / "model.weights");
  EXPECT_TRUE(refuses({{"other", graph}}, {.cpu = Cpu::baseline, .weights = WeightsMode::file},
                      "a folder"));
  EXPECT_EQ(ir::read_file(folder / "model.h"), header);
  EXPECT_EQ(output_of("ls -A | grep -c tmp; true"), "0\n");
}

TEST_F(Library, ForCudaNeedsOnlyTheDriverAndCublasLt) {
  if (!SINTER_HAS_CUDA) GTEST_SKIP() << "built without CUDA";
  write(perceptron(), {.device = Device::cuda()});
  output_of("cc -shared -nostdlib -Wl,--whole-archive libmodel.a -o model.so");
  EXPECT_THAT(lines_of(output_of("nm -uj model.so | grep -v '^cu[A-Z]\\|^cublasLt'")),
              ::testing::IsSubsetOf({"calloc", "free", "memcpy", "memset"}));
}

TEST_F(Library, ForCudaLinksWithNothingLeftUndefined) {
  if (!SINTER_HAS_CUDA) GTEST_SKIP() << "built without CUDA";
  write(perceptron(), {.device = Device::cuda()});
  output_of("cc -shared -Wl,--whole-archive libmodel.a -Wl,--no-whole-archive,--no-undefined " +
            Platform::cuda().libraries);
}

TEST_F(Library, ForVulkanTakesTheCallersDeviceAndReportsMistakes) {
  if (!is_available(Device::vulkan())) GTEST_SKIP() << "vulkan is not available";
  const Tensor table = tensor({10.0F, 20.0F, 30.0F});
  write(trace([&](const Tensor& at) { return take(table, at, 0); }, {{"at", i32, {1}}}),
        {.device = Device::vulkan()});
  output_of("cc -shared -nostdlib -Wl,--whole-archive libmodel.a -o model.so");
  EXPECT_THAT(lines_of(output_of("nm -uj model.so | grep -v '^vk[A-Z]\\|^__stack_chk'")),
              ::testing::IsSubsetOf({"calloc", "malloc", "free", "memcpy", "memset"}));
  EXPECT_THAT(run(R"(
    #include <vulkan/vulkan_core.h>
    int main(void) {
      VkApplicationInfo application = {.apiVersion = VK_API_VERSION_1_2};
      VkInstanceCreateInfo start = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
      VkPhysicalDeviceVulkan12Features newer = {
          .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .bufferDeviceAddress = 1};
      VkDeviceQueueCreateInfo one = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1, .pQueuePriorities = &(float){1}};
      VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .pNext = &newer,
          .queueCreateInfoCount = 1, .pQueueCreateInfos = &one,
          .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = 1}};
      VkInstance instance;
      VkPhysicalDevice physical;
      VkDevice device;
      VkQueue queue;
      vkCreateInstance(&start, NULL, &instance);
      vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical);
      vkCreateDevice(physical, &info, NULL, &device);
      vkGetDeviceQueue(device, 0, 0, &queue);

      model_context context = {.device = &(model_device){physical, device, queue, 0}};
      model_address block;
      char letters[] = "abcdefgh";
      show(model_allocate(&context, (size_t)1 << 50, &block));
      model_allocate(&context, 64 + model_ARENA_BYTES, &block);
      context.arena = block + 64;
      model_upload(&context, block, letters, 8);
      model_upload(&context, block + 3, "XYZ", 3);
      model_download(&context, letters, block + 1, 6);
      puts(letters);
      for (int32_t at = 2; at < 4; ++at) {
        float found = 0;
        model_upload(&context, block, &at, 4);
        const int status = model_run(&context, block, block + 16);
        model_download(&context, &found, block + 16, 4);
        if (status == 0) printf("%g\n", found); else show(status);
      }
      show(model_free(&context, block + 1));
      show(model_unload(&context));
      vkDestroyDevice(device, NULL);
      vkDestroyInstance(instance, NULL);
    })",
                  Platform::vulkan()),
              ElementsAre("13 the Vulkan device is out of memory", "bcXYZggh", "30",
                          HasSubstr("an index is out of range"),
                          HasSubstr("not one that was allocated"), "0 success"));
}

TEST_F(Library, ForCudaReportsMistakesAndCanLeaveIndicesToTheCaller) {
  if (!is_available(Device::cuda())) GTEST_SKIP() << "cuda is not available";
  const Tensor table = small_integers({4, 3});
  write(trace([&](const Tensor& row) { return take(table, row, 0); }, {{"row", i32, {1}}}),
        {.device = Device::cuda()});
  EXPECT_THAT(run(R"(
    int cuInit(unsigned), cuDevicePrimaryCtxRetain(void**, int), cuCtxSetCurrent(void*),
        cuMemAllocManaged(void**, size_t, unsigned), cuCtxSynchronize(void);
    int main(void) {
      model_context context = {0};
      void *primary, *block;
      show(model_load(&context));
      cuInit(0);
      cuDevicePrimaryCtxRetain(&primary, 0);
      cuCtxSetCurrent(primary);
      cuMemAllocManaged(&block, 256 + model_ARENA_BYTES, 1);
      int32_t* words = memset(block, 0, 256);
      context.arena = words + 64;
      show(model_run(&context, words + 1, (float*)words + 8));
      context.index_error = words + 4;
      for (words[0] = 3; words[0] < 5; ++words[0]) {
        const int status = model_run(&context, words, (float*)words + 8);
        cuCtxSynchronize();
        printf("%d %d\n", status, *context.index_error != 0);
      }
      show(model_unload(&context));
      show(model_unload(&context));
    })",
                  Platform::cuda()),
              ElementsAre(HasSubstr("11 CUDA is not initialized"),
                          "2 the input row is not aligned to 16 bytes", "0 0", "0 1", "0 success",
                          "0 success"));
}

}  // namespace
}  // namespace sinter::tests
