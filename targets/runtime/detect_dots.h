#pragma once

#include "schedulers/rules/dots.h"
#include "targets/runtime/cpu_level.h"

namespace sinter::targets::runtime {

using schedulers::Dots;
using schedulers::dots_count;

#if defined(__aarch64__) && !defined(__APPLE__)
/// Weak, so that a library still links where there is no Linux.
extern "C" [[gnu::weak]] unsigned long getauxval(unsigned long type);
#endif

/// Whether the system lets this process use AMX's tiles from now on. Linux must be asked, because
/// they make the frames of signals larger.
static inline bool ask_for_tiles() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr long arch_prctl = 158;
  constexpr long request_permission = 0x1023;
  constexpr long tile_data = 18;
  long result = arch_prctl;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(request_permission), "S"(tile_data)
                   : "rcx", "r11", "memory");
  return result == 0;
#else
  return false;
#endif
}

/// For code of `level`, which the processor has. It makes a system call only if `wants_tiles`.
static inline Dots detect_dots([[maybe_unused]] CpuLevel level, [[maybe_unused]] bool wants_tiles) {
#ifdef __x86_64__
  // Not every compiler's header names these.
  constexpr uint32_t avx_vnni = 1U << 4;
  constexpr uint32_t avx512_bf16 = 1U << 5;
  constexpr uint32_t avx512_fp16 = 1U << 23;
  constexpr uint32_t amx = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr uint32_t ice_lake = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI |
                                bit_AVX512BITALG | bit_AVX512VPOPCNTDQ;
  if (level == CpuLevel::baseline) return Dots::none;
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  if (eax == 0) return Dots::none;
  const bool has_wide = (ecx & ice_lake) == ice_lake && (ebx & bit_AVX512IFMA) != 0;
  const bool has_fp16 = (edx & avx512_fp16) != 0;
  const bool has_tiles = (edx & amx) == amx;
  __cpuid_count(7, 1, eax, ebx, ecx, edx);
  const bool has_narrow = (eax & avx_vnni) != 0;
  if (level == CpuLevel::avx2) return has_narrow ? Dots::avx_vnni : Dots::none;
  if (!has_wide || (eax & avx512_bf16) == 0) return Dots::none;
  if (has_fp16 && has_narrow)
    return wants_tiles && has_tiles && ask_for_tiles() ? Dots::amx : Dots::sapphire_rapids;
  __cpuid(0x80000001, eax, ebx, ecx, edx);
  if ((ecx & bit_SSE4a) != 0) return Dots::zen4;
#elif defined(__aarch64__) && defined(__APPLE__)
  return Dots::neon;
#elif defined(__aarch64__)
  constexpr unsigned long hardware_capabilities = 16;
  constexpr unsigned long dot_products = 1UL << 20;
  if (getauxval != nullptr && (getauxval(hardware_capabilities) & dot_products) != 0)
    return Dots::neon;
#endif
  return Dots::none;
}

}  // namespace sinter::targets::runtime
