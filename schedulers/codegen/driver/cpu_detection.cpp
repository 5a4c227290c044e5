#include "schedulers/codegen/driver/parts.h"

namespace sinter::codegen::driver {
namespace {

using schedulers::Architecture;

constexpr std::int64_t bits(std::initializer_list<int> positions) {
  std::int64_t mask = 0;
  for (const int position : positions) mask |= std::int64_t{1} << position;
  return mask;
}

/// In ECX of leaf 1: FMA, SSE4.1, OSXSAVE, AVX and F16C.
constexpr std::int64_t avx_features = bits({12, 19, 27, 28, 29});
/// In EBX of leaf 7: BMI1, AVX2 and BMI2; and AVX-512's F, DQ, CD, BW and VL.
constexpr std::int64_t avx2_features = bits({3, 5, 8});
constexpr std::int64_t avx512_features = bits({16, 17, 28, 30, 31});
/// In XCR0: the registers that the operating system saves.
constexpr std::int64_t avx_registers = bits({1, 2});
constexpr std::int64_t avx512_registers = bits({5, 6, 7});

}  // namespace

void define_cpu_detection(Routines& routines) {
  routines.define_internal("detect_cpu", 0, [](Routine& code, const std::vector<Value>&) {
    const Value registers = code.stack(2);
    const auto cpuid = [&](int leaf, int number) {
      code.call_internal(support::cpuid, {code.integer(leaf), as_pointer(registers)});
      return code.peek(registers + 4 * number, 4);
    };
    const auto lacks = [](const Value& present, std::int64_t wanted) {
      return ~equal(present & wanted, wanted);
    };
    const auto level = [&](Architecture one) { return code.index(static_cast<int>(one)); };
    code.leave_if((cpuid(0, 0) < 7) | lacks(cpuid(1, 2), avx_features),
                  level(Architecture::x86_64));
    const Value features = cpuid(7, 1);
    const Value saved = code.call_internal(support::xgetbv, {});
    code.leave_if(lacks(features, avx2_features) | lacks(saved, avx_registers),
                  level(Architecture::x86_64));
    code.leave_if(lacks(features, avx512_features) | lacks(saved, avx512_registers),
                  level(Architecture::x86_64_avx2));
    code.leave(level(Architecture::x86_64_avx512));
  });
}

Value detected_cpu(Routine& code) {
  // CPUID takes microseconds under a hypervisor. Threads that race here store the same byte.
  const Value known = code.call_internal(support::static_byte, {}, pointer_type());
  code.when(equal(code.peek(known, 1), 0),
            [&] { code.poke(known, code.call_internal("detect_cpu", {}) + 1, 1); });
  return code.peek(known, 1) - 1;
}

}  // namespace sinter::codegen::driver
