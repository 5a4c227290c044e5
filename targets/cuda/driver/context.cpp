#include "targets/cuda/driver/context.h"

#include <algorithm>
#include <array>

#include "graph/support/fail.h"

namespace sinter::targets::cuda {
namespace {

constexpr int max_gpus = 64;

/// It has no destructor, so that those of a program's statics can use it.
constinit thread_local std::array<Queue*, max_gpus> current_queues{};
constinit thread_local bool is_thread_ending = false;

struct OwnQueues {
  std::vector<std::shared_ptr<Queue>> leases;
  ~OwnQueues() {
    current_queues = {};
    is_thread_ending = true;
  }
};

void keep_for_this_thread(std::shared_ptr<Queue> lease) {
  if (is_thread_ending) {
    static auto& late = *new std::vector<std::shared_ptr<Queue>>;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    late.push_back(std::move(lease));
    return;
  }
  thread_local OwnQueues own;
  own.leases.push_back(std::move(lease));
}

/// Gives the GPU `wanted`, unless it has a context already, and returns the one that it has.
CUcontext settle_context(CUdevice device, CUcontext wanted) {
  static std::mutex mutex;
  static std::array<CUcontext, max_gpus> contexts{};
  const std::lock_guard lock(mutex);
  CUcontext& context = contexts.at(device);
  if (context == nullptr) context = wanted;
  if (context == nullptr) driver().cuDevicePrimaryCtxRetain(&context, device);
  return context;
}

}  // namespace

void adopt_context(void* context) {
  if (context == nullptr) fail("expected a context, got null");
  count_devices();
  auto* wanted = static_cast<CUcontext>(context);
  CUdevice device = 0;
  driver().cuCtxPushCurrent(wanted);
  const CUresult found = driver().cuCtxGetDevice.unchecked(&device);
  driver().cuCtxPopCurrent(&wanted);
  check_driver("cuCtxGetDevice", found);
  if (settle_context(device, wanted) != wanted)
    fail("{} is in use already, with another context", Device::cuda(device));
}

int count_devices() {
  driver().cuInit(0);
  int count = 0;
  driver().cuDeviceGetCount(&count);
  return std::min(count, max_gpus);
}

int attribute(CUdevice device, CUdevice_attribute name) {
  int value = 0;
  driver().cuDeviceGetAttribute(&value, name, device);
  return value;
}

int capability_of(CUdevice device) {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Platform platform_of(CUdevice device) {
  Platform platform{.capability = capability_of(device)};
  driver().cuDriverGetVersion(&platform.driver);
  return platform;
}

std::string name_of(CUdevice device) {
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size() - 1, device);
  return name.data();
}

CUdevice usable_device(int index) {
  const int count = count_devices();
  if (index < 0 || index >= count) {
    fail("this machine has {} NVIDIA GPU{}", count, count == 1 ? "" : "s");
  }
  CUdevice device = 0;
  driver().cuDeviceGet(&device, index);
  const int major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  if (major < 7) {
    fail("expected compute capability 7.0 or later, got {}.{}", major,
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  }
  return device;
}

Context::Context(int index)
    : index_(index), handle_(usable_device(index)), context_(settle_context(handle_, nullptr)) {}

Queue& Context::queue() const {
  Queue*& current = current_queues[index_];
  if (current == nullptr) {
    const std::shared_ptr<Queue> lease = lease_queue();
    keep_for_this_thread(lease);
    current = lease.get();
  }
  return *current;
}

void Context::set_queue(Queue& queue) const noexcept {
  current_queues[index_] = &queue;
}

std::shared_ptr<Queue> Context::lease_queue() const {
  const Scope scope(*this);
  std::unique_lock lock(mutex_);
  // What is left on a queue would hold up its next user.
  auto found = std::ranges::find_if(unused_, &Queue::is_idle);
  if (found == unused_.end()) {
    unused_.reserve(queues_.size() + 1);
    found = unused_.insert(unused_.end(),
                           &queues_.emplace_back(*this, static_cast<int>(queues_.size())));
  }
  Queue* queue = *found;
  unused_.erase(found);
  lock.unlock();
  std::shared_ptr<Queue> lease(queue, [this](Queue* done) {
    clean_up([&] { done->give_back(); });
    const std::lock_guard relock(mutex_);
    unused_.push_back(done);
  });
  queue->lease = lease;
  return lease;
}

std::shared_ptr<Queue> Context::lease_queue(CUstream borrowed) const {
  if (borrowed == CU_STREAM_PER_THREAD)
    fail("cudaStreamPerThread means another stream on each thread; pass one that you have created");
  const Scope scope(*this);
  CUcontext owner = nullptr;
  driver().cuStreamGetCtx(borrowed, &owner);
  if (owner != context_)
    fail("the stream is not of the context that {} uses; see use_cuda_context", device());
  std::shared_ptr<Queue> lease = lease_queue();
  lease->move_to(borrowed);
  return lease;
}

void Context::wait_for_all_queues() const {
  const Scope scope(*this);
  std::vector<std::shared_ptr<const Event>> ends;
  {
    const std::lock_guard lock(mutex_);
    for (const Queue& queue : queues_) ends.push_back(queue.mark());
  }
  for (const auto& end : ends) end->wait();
}

Context::Scope::Scope(const Context& context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  if (current == context.context_) return;
  driver().cuCtxPushCurrent(context.context_);
  is_pushed_ = true;
}

Context::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (is_pushed_) driver().cuCtxPopCurrent.unchecked(&popped);
}

}  // namespace sinter::targets::cuda
