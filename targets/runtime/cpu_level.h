#pragma once

#include <stdint.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace sinter::targets::runtime {

/// In rising order. Other processors than x86-64 have only the first.
enum class CpuLevel : uint8_t { baseline, avx2, avx512 };

/// It takes microseconds under a hypervisor.
static inline CpuLevel detect_cpu_level() {
#ifdef __x86_64__
  constexpr uint32_t avx_features = bit_FMA | bit_SSE4_1 | bit_OSXSAVE | bit_AVX | bit_F16C;
  constexpr uint32_t avx2_features = bit_BMI | bit_AVX2 | bit_BMI2;
  constexpr uint32_t avx512_features =
      bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
  // In XCR0: the registers that the operating system saves.
  constexpr uint32_t avx_registers = 0b110;
  constexpr uint32_t avx512_registers = 0b1110'0000;
  const auto has = [](uint32_t present, uint32_t wanted) { return (present & wanted) == wanted; };

  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || !has(ecx, avx_features) ||
      __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) {
    return CpuLevel::baseline;
  }
  uint32_t saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!has(ebx, avx2_features) || !has(saved, avx_registers)) return CpuLevel::baseline;
#ifdef __APPLE__
  // It starts to save them when a thread first uses them.
  saved |= avx512_registers;
#endif
  return has(ebx, avx512_features) && has(saved, avx512_registers) ? CpuLevel::avx512
                                                                   : CpuLevel::avx2;
#else
  return CpuLevel::baseline;
#endif
}

}  // namespace sinter::targets::runtime
