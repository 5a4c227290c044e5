// The runtime of a C library for any processor. It needs only memcpy and memset.

#include "targets/runtime/library/functions.h"
#include "targets/runtime/shared_tasks.h"

/// Runs the tasks from `begin` up to `end` of one of the library's kernels.
SINTER_WITHIN_LIBRARY int SINTER_RUNTIME_SYMBOL(kernel)(int number, const uint64_t* arguments,
                                                        int64_t scratch, int64_t begin,
                                                        int64_t end);

namespace sinter::targets::runtime::library {
namespace {

struct alignas(64) Seat : TaskRange {};

struct Job {
  Launch launch;
  SharedTasks<Seat> tasks;

  void run(int worker, int64_t begin, int64_t end) const {
    const Address scratch = launch.scratch() + worker * launch.scratch_bytes();
    SINTER_RUNTIME_SYMBOL(kernel)
    (static_cast<int>(launch.kernel()), launch.arguments(), static_cast<int64_t>(scratch), begin,
     end);
  }

  static int work(void* closure, int worker) {
    const Job& job = *static_cast<const Job*>(closure);
    if (worker < 0 || worker >= job.tasks.workers()) return status_of(Failure::hook_failed);
    job.tasks.work(worker, [&](int64_t begin, int64_t end) { job.run(worker, begin, end); });
    return 0;
  }
};

class Processor : public HostTransfers {
 public:
  explicit Processor(const Context& context) : context_(context) {}

  int launch(const Launch& launch) const {
    const auto most = static_cast<int64_t>(description().workers);
    if (most > 1 && context_[hook] != 0 && launch.tasks() / 2 >= launch.grain()) {
      const int64_t worthwhile = launch.tasks() / launch.grain();
      return share(launch, static_cast<int>(worthwhile < most ? worthwhile : most));
    }
    if (launch.tasks() > 0) Job{launch}.run(0, 0, launch.tasks());
    return 0;
  }
  static int multiply(const Matmul& /*matmul*/) { __builtin_trap(); }
  static int call(const uint64_t* upload) {
    return upload[2] == 0 ? 0 : copy(upload[0], upload[1], upload[2]);
  }
  static void reach(uint32_t /*step*/) {}

  static void fill(uint64_t* /*slots*/) {}
  static int finish() { return 0; }
  static void note_lost_state() {}

 private:
  using ParallelFor = int (*)(void* user, int count, int (*task)(void*, int), void* closure);

  /// Not inlined, so that its seats do not pile up on the stack.
  [[gnu::noinline]] int share(const Launch& launch, int workers) const {
    auto* seats =
        static_cast<Seat*>(__builtin_alloca_with_align(workers * sizeof(Seat), 8 * alignof(Seat)));
    Job job{launch, {seats, workers, launch.tasks()}};
    const int status = reinterpret_cast<ParallelFor>(context_[hook])(pointer_to(context_[user]),
                                                                     workers, Job::work, &job);
    return status == 0 && job.tasks.is_done() ? 0 : status_of(Failure::hook_failed);
  }

  const Context& context_;
};

constexpr uint8_t unsupported = 254;

uint8_t choose_variant() {
  const uint32_t first = description().first_level;
  const uint32_t last = first + description().levels - 1;
  const uint32_t present = last == 0 ? 0 : static_cast<uint32_t>(detect_cpu_level());
  if (present < first) return unsupported;
  const uint32_t level = present < last ? present : last;
  const Dots dots = detect_dots(static_cast<CpuLevel>(level), description().uses_tiles != 0);
  return static_cast<uint8_t>((level - first) * dots_count + static_cast<uint32_t>(dots));
}

/// Which of a function's programs suits this processor.
uint8_t variant() {
  // One more than that. Threads that race here store the same.
  static uint8_t known = 0;
  uint8_t seen = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (seen == 0) {
    seen = choose_variant() + 1;
    __atomic_store_n(&known, seen, __ATOMIC_RELAXED);
  }
  return seen - 1;
}

}  // namespace

SINTER_RUNTIME_FUNCTION(call) {
  const auto* context = pointer_to<const Context>(given[0]);
  if (context == nullptr) return status_of(Failure::null_pointer);
  if (variant() == unsupported) return status_of(Failure::unsupported_cpu);
  Processor processor(*context);
  return run_function(program_of(number, variant()), *context, given + 1, processor);
}

SINTER_RUNTIME_FUNCTION(measure) {
  return run_on_host(program_of(number), nullptr, given).status;
}

}  // namespace sinter::targets::runtime::library

#ifdef _WIN64
// Windows grows a stack a page at a time, so a function with a larger frame first calls this with
// its size in rax, and finds every register as it was. The two toolchains name their own apart.
extern "C" [[gnu::naked]] void SINTER_RUNTIME_SYMBOL(probe_stack)() {
  __asm__(R"(
      push %rax
      push %rcx
      lea 24(%rsp), %rcx
  1:  cmp $4096, %rax
      jb 2f
      sub $4096, %rcx
      test %eax, (%rcx)
      sub $4096, %rax
      jmp 1b
  2:  sub %rax, %rcx
      test %eax, (%rcx)
      pop %rcx
      pop %rax
      ret)");
}
#endif
