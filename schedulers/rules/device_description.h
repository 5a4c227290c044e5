#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "graph/support/hash.h"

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

/// A processor's instruction for sums of products of bytes. On x86, Halide offers the wide one only
/// with all the other instructions of a whole family.
enum class ByteDots : std::uint8_t { none, avx_vnni, zen4, sapphire_rapids, neon };
inline constexpr std::array all_byte_dots{ByteDots::avx_vnni, ByteDots::zen4,
                                          ByteDots::sapphire_rapids, ByteDots::neon};

constexpr Architecture architecture_with(ByteDots dots) {
  if (dots == ByteDots::neon) return Architecture::aarch64;
  return dots == ByteDots::avx_vnni ? Architecture::x86_64_avx2 : Architecture::x86_64_avx512;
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
  ByteDots byte_dots = ByteDots::none;
  /// Those that may take algorithms. A plan's key holds what they take of its graph, and not these.
  std::span<const AlgorithmLibrary* const> algorithm_libraries = {};

  bool is_gpu() const {
    return architecture == Architecture::cuda || architecture == Architecture::vulkan;
  }
};

void hash_into(Hasher& hasher, const DeviceDescription& device);

}  // namespace sinter::schedulers
