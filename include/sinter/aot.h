#pragma once

#include <sinter/device.h>
#include <sinter/export.h>
#include <sinter/graph.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sinter {

/// The processor that a library is made for.
enum class Cpu : std::uint8_t {
  x86_64,    ///< Holds the next three, and picks one at run time.
  baseline,  ///< Any x86-64.
  avx2,
  avx512,
  aarch64,
  wasm32,  ///< With 128-bit SIMD.
};

/// Reads "x86-64", "baseline", "avx2", "avx512", "aarch64" or "wasm32". Throws for anything else.
SINTER_API Cpu parse_cpu(std::string_view name);
SINTER_API std::string to_string(Cpu cpu);

/// The operating system that a library for a CPU is made for. Libraries for a GPU are for Linux,
/// and wasm32 needs none.
enum class Os : std::uint8_t {
  gnu_linux,  ///< Or any other that links ELF objects. Compilers define `linux` as a macro.
  windows,    ///< On x86-64.
  macos,
};

/// Reads "linux", "windows" or "macos". Throws for anything else.
SINTER_API Os parse_os(std::string_view name);
SINTER_API std::string to_string(Os os);

enum class WeightsMode : std::uint8_t {
  embed,  ///< In the library.
  file,   ///< In NAME.weights, which the program maps or reads.
};

/// A graph, which becomes the C function NAME_`name`.
struct EntryPoint {
  std::string name;
  Graph graph;
};

struct LibraryOptions {
  /// cpu, cuda or vulkan, whatever the default device is. The device need not be present.
  Device device = Device::cpu();
  /// For a GPU it must be one of the x86-64 kinds, and makes no difference.
  Cpu cpu = Cpu::x86_64;
  /// The most threads that one call can use on a CPU. If unset, it is as many as this process
  /// uses, or 1 for wasm32.
  std::optional<int> threads = std::nullopt;
  WeightsMode weights = WeightsMode::embed;
  Os os = Os::gnu_linux;
  /// As the setting of that name, for `x86_64` and `avx512`. The operands are then rounded on every
  /// processor, but only those that multiply bf16 gain by it.
  bool bf16_products = false;
};

struct LibraryFiles {
  std::filesystem::path header;
  std::filesystem::path archive;
  std::optional<std::filesystem::path> weights;
  /// NAME_ARENA_BYTES and NAME_STATE_BYTES.
  std::int64_t arena_bytes = 0;
  std::int64_t state_bytes = 0;
  /// Embedded, or in the file.
  std::int64_t weights_bytes = 0;
};

/// Compiles `graph` into NAME.h and libNAME.a in `folder`, which is made if need be, for a C
/// program to call as NAME_run. `name` is a C identifier, and every symbolic dimension needs an
/// upper bound, even one that values decide. Needs no compiler or linker. A failure leaves earlier
/// files as they were.
SINTER_API LibraryFiles write_library(const Graph& graph, const std::filesystem::path& folder,
                                      const std::string& name, const LibraryOptions& options = {});

/// The same for several graphs. They share the weights that they have in common, and the state
/// that has the same name. A parameter that has the name of another graph's state reads that state.
SINTER_API LibraryFiles write_library(const std::vector<EntryPoint>& entry_points,
                                      const std::filesystem::path& folder, const std::string& name,
                                      const LibraryOptions& options = {});

}  // namespace sinter
