#pragma once

#include <stdlib.h>

#include <new>

#include "targets/runtime/library/functions.h"

/// What the runtimes for GPUs share. `Loaded` is what `NAME_load` makes: a `LoadedOnGpu` with
///
///     int open(const Context&, const void* weights);   // Even if it fails, the destructor
///     follows.
namespace sinter::targets::runtime::library {
namespace {

class LoadedOnGpu {
 public:
  /// The word that holds the address `block` of some state, or else the one to put it in.
  Address* place_of_state(Address block) {
    constexpr int probes = 16;
    // The modulus is odd, so aligned addresses spread out.
    Address* first = known_state_ + block % (known_state_words - probes - 1);
    for (Address* place = first; place < first + probes; ++place) {
      if (*place == block || *place == 0) return place;
    }
    return first;
  }
  void forget_state() { __builtin_memset(known_state_, 0, sizeof known_state_); }

  Address weights = 0;

 private:
  static constexpr int known_state_words = 4096;
  Address known_state_[known_state_words]{};
};

inline const StoredKernel& stored_kernel(uint64_t number) {
  return stored_at<StoredKernel>(description().kernels)[number];
}

template <class Loaded>
int unload(Address given) {
  auto* context = pointer_to<Context>(given);
  if (context == nullptr) return status_of(Failure::null_pointer);
  if (context->loaded == nullptr) return 0;
  static_cast<Loaded*>(context->loaded)->~Loaded();
  free(context->loaded);
  context->loaded = nullptr;
  return 0;
}

template <class Loaded>
int load(Address given) {
  auto* context = pointer_to<Context>(given);
  if (context == nullptr) return status_of(Failure::null_pointer);
  if (context->loaded != nullptr) return 0;
  const Ending checked = run_on_host(description().check_weights, context, &given);
  SINTER_TRY(checked.status);
  void* room = calloc(1, sizeof(Loaded));
  if (room == nullptr) return status_of(Failure::out_of_memory);
  auto* loaded = new (room) Loaded;
  context->loaded = loaded;
  const int status = loaded->open(*context, pointer_to(checked.weights));
  if (status != 0) unload<Loaded>(given);
  return status;
}

/// A base for the device of one call.
template <class Loaded>
class GpuCall {
 public:
  explicit GpuCall(const Context& context) : loaded_(*static_cast<Loaded*>(context.loaded)) {}

  void fill(uint64_t* slots) const {
    slots[device_weights] = loaded_.weights;
    slots[has_lost_any_state] = __atomic_load_n(&has_lost_, __ATOMIC_RELAXED);
    slots[known_state] = reinterpret_cast<uintptr_t>(loaded_.place_of_state(slots[state]));
  }
  static void note_lost_state() { __atomic_store_n(&has_lost_, 1, __ATOMIC_RELAXED); }
  static void reach(uint32_t /*step*/) {}

 protected:
  Loaded& loaded_;

 private:
  static inline uint8_t has_lost_ = 0;
};

template <class Loaded, class Device>
int call_on_gpu(int number, const uint64_t* given) {
  SINTER_TRY(load<Loaded>(given[0]));
  const Context& context = *pointer_to<const Context>(given[0]);
  Device gpu(context);
  return run_function(program_of(number), context, given + 1, gpu);
}

}  // namespace
}  // namespace sinter::targets::runtime::library

/// Those that every runtime for a GPU has.
#define SINTER_GPU_FUNCTIONS(Loaded, Device)                       \
  SINTER_RUNTIME_FUNCTION(call) {                                  \
    return call_on_gpu<Loaded, Device>(number, given);             \
  }                                                                \
  SINTER_RUNTIME_FUNCTION(measure) {                               \
    return run_on_host(program_of(number), nullptr, given).status; \
  }                                                                \
  SINTER_RUNTIME_FUNCTION(load) {                                  \
    return load<Loaded>(given[0]);                                 \
  }                                                                \
  SINTER_RUNTIME_FUNCTION(unload) {                                \
    return unload<Loaded>(given[0]);                               \
  }
