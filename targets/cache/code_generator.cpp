#include "targets/cache/code_generator.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <shared_mutex>
#include <vector>

#include "graph/support/fail.h"
#include "targets/cache/modules.h"
#include "targets/host/host_cpu.h"

namespace sinter::targets {
namespace {

constexpr std::size_t stack_bytes = std::size_t{64} << 20;
constexpr std::size_t room_bytes = std::size_t{256} << 20;

std::string find_module(const std::filesystem::path& folder) {
  for (const char* relative : {".", "../lib", "../../lib"}) {
    const auto path = (folder / relative / schedulers::codegen_module_name).lexically_normal();
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) return path;
  }
  fail(
      "cannot find {}, Sinter's code generator, in {} or in ../lib or ../../lib from there; "
      "install it beside the library",
      schedulers::codegen_module_name, folder.string());
}

/// For a thread that compiles: the one that it works for.
constinit thread_local pid_t client = 0;

/// At exit Halide destroys its statics, and would crash if it were running or were used again.
class ExitGuard {
 public:
  ExitGuard() : lock_(mutex()) {
    const pid_t exiting = exiting_thread_;
    if (has_exited_ || (exiting != 0 && exiting != client)) {
      fail("cannot compile a kernel while the program exits: evaluate tensors before main returns");
    }
  }
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  /// Handlers run in reverse order, and any compilation may make new statics, so each adds one.
  ~ExitGuard() {
    std::atexit([] {
      has_exited_ = true;
      const std::unique_lock wait_for_compilations(mutex());
    });
  }

  /// A compilation under way has made statics that no handler of ours comes before. Only the main
  /// thread's own destructors do, so they wait for it, and stop other threads from starting more.
  static bool watch_main_thread() {
    struct Watch {
      ~Watch() {
        exiting_thread_ = gettid();
        const std::unique_lock wait_for_compilations(mutex());
      }
    };
    if (gettid() != getpid()) return false;
    static thread_local const Watch watch;
    return true;
  }

 private:
  static std::shared_mutex& mutex() {
    static auto& instance = *new std::shared_mutex;
    return instance;
  }

  static inline std::atomic<pid_t> exiting_thread_ = 0;
  static inline std::atomic<bool> has_exited_ = false;
  std::shared_lock<std::shared_mutex> lock_;
};

[[maybe_unused]] const bool is_main_thread_watched = ExitGuard::watch_main_thread();

/// LLVM ends the process when an allocation fails, so it is not started without room to work in.
void check_room_to_compile() {
  void* room =
      mmap(nullptr, room_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    fail("out of host memory: compiling a kernel needs {} bytes to be free", room_bytes);
  munmap(room, room_bytes);
}

struct Tasks {
  std::size_t count;
  const std::function<void(std::size_t)>& task;
  pid_t client = gettid();
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure = nullptr;
};

void* do_tasks(void* state) {
  Tasks& tasks = *static_cast<Tasks*>(state);
  client = tasks.client;
  // A new thread inherits its maker's mode, which would change how constants are folded.
  const DefaultFloatMode float_mode;
  try {
    for (std::size_t i = tasks.next++; i < tasks.count && !tasks.has_failed; i = tasks.next++) {
      tasks.task(i);
    }
  } catch (...) {
    if (!tasks.has_failed.exchange(true)) tasks.failure = std::current_exception();
  }
  return nullptr;
}

}  // namespace

CodeGenerator::CodeGenerator(const std::string& folder)
    : path_(find_module(folder)), build_(build_of_file(path_)) {}

schedulers::Generate CodeGenerator::load() {
  const std::lock_guard lock(mutex_);
  if (generate_ != nullptr) return generate_;
  void* module = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, schedulers::generate_symbol);
  if (entry == nullptr) {
    const char* cause = dlerror();
    fail("cannot load Sinter's code generator: {}", cause == nullptr ? path_.c_str() : cause);
  }
  // Its kernels would be cached under the old build's name.
  if (loaded_build(entry).value_or(build_) != build_) {
    fail("{} was replaced while this program was running; start the program again", path_);
  }
  generate_ = reinterpret_cast<schedulers::Generate>(entry);
  return generate_;
}

std::string CodeGenerator::generate(const schedulers::CodeSource& source) {
  const ForkGuard fork_guard;  // LLVM has locks of its own.
  const ExitGuard guard;
  check_room_to_compile();
  const schedulers::Generate generate = load();
  // Again, because loading has taken some of it.
  check_room_to_compile();
  std::string output;
  if (generate(&source, &output)) return output;
  const auto* kernel = std::get_if<const schedulers::KernelSource*>(&source);
  if (kernel != nullptr && !(*kernel)->user.code.empty()) {
    fail("Halide cannot compile the kernel {}: {}", (*kernel)->user.name, output);
  }
  fail_internal("cannot compile a kernel: {}", output);
}

CodeGenerator& code_generator() {
  static auto& generator = *new CodeGenerator(own_folder());
  return generator;
}

void run_on_large_stacks(std::size_t count, const std::function<void(std::size_t)>& task) {
  if (count == 0) return;
  const std::size_t wanted = std::min<std::size_t>(count, describe_host().workers);
  Tasks tasks{count, task};
  std::vector<pthread_t> threads;
  threads.reserve(wanted);

  // std::thread cannot choose its stack, and oneTBB only for the whole process.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  int error = pthread_attr_setstacksize(&attributes, stack_bytes);
  while (error == 0 && threads.size() < wanted) {
    pthread_t thread{};
    error = pthread_create(&thread, &attributes, do_tasks, &tasks);
    if (error == 0) threads.push_back(thread);
  }
  pthread_attr_destroy(&attributes);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);

  if (threads.empty()) {
    fail("out of host memory or threads: cannot start one to compile kernels: {}",
         std::generic_category().message(error));
  }
  if (tasks.failure) std::rethrow_exception(tasks.failure);
}

}  // namespace sinter::targets
