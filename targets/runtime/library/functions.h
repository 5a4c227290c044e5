#pragma once

#include "targets/runtime/detect_dots.h"
#include "targets/runtime/interpreter.h"
#include "targets/runtime/library/format.h"

/// The runtime of a C library is one source file of this folder, compiled when Sinter is built. It
/// must export nothing but `SINTER_RUNTIME_SYMBOL`s, so all else has internal linkage.

#ifdef _WIN32
#define SINTER_WITHIN_LIBRARY extern "C"
#else
#define SINTER_WITHIN_LIBRARY extern "C" [[gnu::visibility("hidden")]]
#endif

SINTER_WITHIN_LIBRARY const sinter::targets::runtime::library::Description SINTER_RUNTIME_SYMBOL(
    data);

/// Each of a library's C functions hands its parameters, as words, to one of these.
#define SINTER_RUNTIME_FUNCTION(name)                                                \
  SINTER_WITHIN_LIBRARY int SINTER_RUNTIME_SYMBOL(name)([[maybe_unused]] int number, \
                                                        const uint64_t* given)

#define SINTER_TRY(call) \
  if (const int failure = (call)) return failure

namespace sinter::targets::runtime::library {

static inline const Description& description() {
  return SINTER_RUNTIME_SYMBOL(data);
}

template <class T>
static const T* stored_at(uint64_t place) {
  // Through a number, because the data reach far beyond the description.
  return pointer_to<const T>(reinterpret_cast<uintptr_t>(&description()) + place);
}

static inline const StoredProgram& program_of(int function, uint32_t variant = 0) {
  return stored_at<StoredProgram>(
      description().programs)[function * description().levels * dots_count + variant];
}

/// The C context, member by member.
struct Context {
  uintptr_t members[uint32_t{user} - uint32_t{arena} + 1];
  void* loaded;  ///< Only for a GPU.

  uintptr_t operator[](uint32_t slot) const { return members[slot - arena]; }
};

/// What is read from a frame after its program.
struct Ending {
  int status = 0;
  bool has_written_state = false;
  Address weights = 0;
};

/// `context` may be null for a program that needs none. `fill` may set more slots.
template <class Device, class Fill>
static Ending run_program(const StoredProgram& program, const Context* context,
                          const uint64_t* arguments, Device& device, const Fill& fill) {
  auto* slots = static_cast<uint64_t*>(
      __builtin_alloca((program.slots + program.most_operands) * sizeof(uint64_t)));
  uint64_t spare = 0;
  for (uint32_t slot = 0; slot < first_argument; ++slot) slots[slot] = 0;
  for (uint32_t slot = arena; context != nullptr && slot <= user; ++slot)
    slots[slot] = (*context)[slot];
  slots[embedded_weights] =
      reinterpret_cast<uintptr_t>(stored_at<char>(description().embedded_weights));
  slots[spare_word] = reinterpret_cast<uintptr_t>(&spare);
  for (uint64_t i = 0; i < program.arguments; ++i) slots[first_argument + i] = arguments[i];
  fill(slots);
  const int status = Interpreter(device, slots, slots + program.slots)
                         .run({stored_at<Instruction>(program.instructions),
                               stored_at<Operand>(program.operands)});
  return {status, slots[has_written_state] != 0, slots[weights]};
}

/// For a program that asks nothing of a device.
static inline Ending run_on_host(const StoredProgram& program, const Context* context,
                                 const uint64_t* arguments) {
  struct Host : IdleDevice {
  } host;
  return run_program(program, context, arguments, host, [](uint64_t* /*slots*/) {});
}

/// Beside what the interpreter asks for, `Device` has
///
///     void fill(uint64_t* slots) const;   // Its own slots.
///     int finish();                       // After the last step.
///     void note_lost_state();
template <class Device>
static int run_function(const StoredProgram& program, const Context& context,
                        const uint64_t* arguments, Device& device) {
  const auto fill = [&](uint64_t* slots) { device.fill(slots); };
  const Ending ending = run_program(program, &context, arguments, device, fill);
  const int finished = device.finish();
  const int status = finished != 0 ? finished : ending.status;
  if (status != 0 && ending.has_written_state) {
    device.note_lost_state();
    run_program(description().mark_state_lost, &context, arguments, device, fill);
  }
  return status;
}

}  // namespace sinter::targets::runtime::library
