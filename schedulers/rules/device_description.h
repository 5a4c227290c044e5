#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "graph/support/hash.h"
#include "passes/bf16/products.h"
#include "schedulers/rules/dots.h"

namespace sinter::schedulers {

/// What kernels are compiled for.
enum class Architecture : std::uint8_t {
  x86_64,         ///< SSE2 only.
  x86_64_avx2,    ///< With FMA and F16C.
  x86_64_avx512,  ///< F, CD, BW, DQ and VL.
  cuda,           ///< PTX for compute capability 7.0 and up.
  aarch64,        ///< Ahead of time only, as is the next.
  wasm32,         ///< With 128-bit SIMD.
  vulkan,         ///< SPIR-V for Vulkan 1.2.
};

/// Whose conventions for calls and for object files a processor's code follows.
enum class System : std::uint8_t { gnu_linux, windows, macos };

inline constexpr std::array all_dots{Dots::avx_vnni, Dots::zen4, Dots::sapphire_rapids, Dots::amx,
                                     Dots::neon};
static_assert(all_dots.size() + 1 == dots_count);

constexpr Architecture architecture_with(Dots dots) {
  if (dots == Dots::neon) return Architecture::aarch64;
  return dots == Dots::avx_vnni ? Architecture::x86_64_avx2 : Architecture::x86_64_avx512;
}

class AlgorithmLibrary;
class Libraries;

/// All that the schedulers know of a device.
struct DeviceDescription {
  Architecture architecture = Architecture::x86_64;
  /// Threads on a CPU; multiprocessors on a GPU.
  int workers = 1;

  /// On a GPU: the shared memory that a block may have. All but the smallest Vulkan devices have
  /// the default.
  int shared_bytes = 32 << 10;
  /// On CUDA: whether there is a cuBLASLt.
  bool has_matmul_library = true;
  /// On a CPU: the size of the last cache, if whoever calls a kernel also fences its stores.
  /// Otherwise 0, and no results are written past the caches.
  std::int64_t cache_bytes = 0;
  /// On a CPU: the setting of that name.
  bool winograd = true;
  /// On CUDA: the compute capability, times ten.
  int capability = 70;
  /// On CUDA: whether there is a cuDNN.
  bool has_cudnn = false;
  /// Whether whoever runs the plan joins launches in an `ArgumentTable`.
  bool joins_launches = false;
  /// Whether a run can get memory once a value has decided a size. A C library cannot, so its plan
  /// has room for the greatest sizes.
  bool allocates = true;
  /// On CUDA: whom to ask whether a library takes an operation. Where the GPU is not known it is
  /// null, and they are taken to.
  const Libraries* libraries = nullptr;
  Dots dots = Dots::none;
  passes::Bf16Products bf16_products = passes::Bf16Products::none;
  /// Those that may take algorithms. A plan's key holds what they take of its graph, and not these.
  std::span<const AlgorithmLibrary* const> algorithm_libraries = {};

  bool is_gpu() const {
    return architecture == Architecture::cuda || architecture == Architecture::vulkan;
  }
};

void hash_into(Hasher& hasher, const DeviceDescription& device);

}  // namespace sinter::schedulers
