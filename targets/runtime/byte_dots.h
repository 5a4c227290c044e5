#pragma once

#include "targets/runtime/cpu_level.h"

namespace sinter::targets::runtime {

/// As `schedulers::ByteDots`. `avx_vnni` goes with AVX2, and the next two with AVX-512.
enum class ByteDots : uint8_t { none, avx_vnni, zen4, sapphire_rapids, neon };
inline constexpr uint32_t byte_dots_count = 5;

#if defined(__aarch64__) && !defined(__APPLE__)
/// Weak, so that a library still links where there is no Linux.
extern "C" [[gnu::weak]] unsigned long getauxval(unsigned long type);
#endif

/// For code of `level`, which the processor has.
static inline ByteDots detect_byte_dots([[maybe_unused]] CpuLevel level) {
#ifdef __x86_64__
  // Not every compiler's header names these.
  constexpr uint32_t avx_vnni = 1U << 4;
  constexpr uint32_t avx512_bf16 = 1U << 5;
  constexpr uint32_t avx512_fp16 = 1U << 23;
  constexpr uint32_t ice_lake = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI |
                                bit_AVX512BITALG | bit_AVX512VPOPCNTDQ;
  if (level == CpuLevel::baseline) return ByteDots::none;
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  if (eax == 0) return ByteDots::none;
  const bool has_wide = (ecx & ice_lake) == ice_lake && (ebx & bit_AVX512IFMA) != 0;
  const bool has_fp16 = (edx & avx512_fp16) != 0;
  __cpuid_count(7, 1, eax, ebx, ecx, edx);
  const bool has_narrow = (eax & avx_vnni) != 0;
  if (level == CpuLevel::avx2) return has_narrow ? ByteDots::avx_vnni : ByteDots::none;
  if (!has_wide || (eax & avx512_bf16) == 0) return ByteDots::none;
  if (has_fp16 && has_narrow) return ByteDots::sapphire_rapids;
  __cpuid(0x80000001, eax, ebx, ecx, edx);
  if ((ecx & bit_SSE4a) != 0) return ByteDots::zen4;
#elif defined(__aarch64__) && defined(__APPLE__)
  return ByteDots::neon;
#elif defined(__aarch64__)
  constexpr unsigned long hardware_capabilities = 16;
  constexpr unsigned long dot_products = 1UL << 20;
  if (getauxval != nullptr && (getauxval(hardware_capabilities) & dot_products) != 0)
    return ByteDots::neon;
#endif
  return ByteDots::none;
}

}  // namespace sinter::targets::runtime
