#pragma once

#include <sinter/export.h>

#include <cstdint>
#include <optional>
#include <string>

namespace sinter {

/// All that a process can be told. Each member is also a key of `sinter.toml` and, in capitals
/// after SINTER_, a variable of the environment. Later releases may add members at the end.
struct Settings {
  /// The default device: the name of one, or "auto" for the best that is present.
  std::string device = "cpu";

  // These seven cannot change once a device has been used.
  /// For the CPU. If unset, one for each processor.
  std::optional<int> threads = std::nullopt;
  /// The widest vectors that CPU kernels may use: "baseline", "avx2" or "avx512".
  std::string cpu = "avx512";
  /// Where plans and kernels are kept. It starts as `sinter` in the user's cache folder. If it is
  /// empty, none are kept.
  std::string cache_dir = {};
  /// A file from `pack_cache`, or empty.
  std::string cache_pack = {};
  /// Without it, Sinter's own kernels compute every matrix product on CUDA.
  bool cublas = true;
  /// Without it, convolution and attention on CUDA are matrix products and Sinter's own kernels.
  bool cudnn = true;
  /// Lets the CPU use fewer multiplications for convolutions of size 3 with stored weights.
  bool winograd = true;

  /// Lets cuBLASLt and cuDNN round the f32 operands of a product to 11 bits, for tensor cores.
  bool tf32 = false;

  /// The most bytes that may be in use on any one device.
  std::optional<std::int64_t> memory_limit = std::nullopt;

  /// Evaluates each operation as it is recorded, outside traces and transforms.
  bool eager = false;
  /// Without it, each primitive that computes is a kernel of its own.
  bool fusion = true;
  /// Throws at the first operation that gives a NaN or an infinity, naming it and its line.
  bool check_finite = false;
  /// Compares each kernel's results with the reference interpreter's, and logs those that differ.
  bool check_kernels = false;
  /// Logs each plan that is built or loaded, and what made it necessary.
  bool log_compiles = false;
  /// Names CPU kernels for Linux's `perf`, in /tmp/perf-PID.map.
  bool perf_map = false;
  /// A folder to write each graph to after each pass, or empty.
  std::string dump_dir = {};
  /// If not empty, every kernel is timed. At exit the trace goes to this file, and the tables to
  /// the log.
  std::string profile = {};
  /// The file that the log is appended to. If it is empty, the log is standard error.
  std::string log_file = {};

  /// Where `tune` keeps its winners, and plans find them. If empty, it is in the cache folder.
  std::string tuning_file = {};

  /// Without it, Sinter's own kernels sort, transform and factorize, whatever libraries are
  /// installed. It cannot change once a device has been used.
  bool algorithm_libraries = true;

  /// Lets a CPU that multiplies bf16 round the f32 operands of products and convolutions to that
  /// type's 8 bits. It cannot change once a device has been used.
  bool bf16_products = false;

  /// What a remote device's server asks of its clients, and what a client shows. It is never
  /// printed.
  std::string token = {};
  /// A PEM file of the authorities that a client trusts to vouch for servers. With it, connections
  /// to this machine use TLS too. If it is empty, the system's are trusted.
  std::string tls_authorities = {};

  friend bool operator==(const Settings&, const Settings&) = default;
};

/// The present settings. The first call reads `sinter.toml` in the working folder, or the file that
/// SINTER_CONFIG names, and then the environment. It throws, naming an unknown key or a bad value.
/// The reference stays valid, but does not follow `configure`.
SINTER_API const Settings& settings();

/// Replaces them all, for every thread: start from a copy of `settings()`. It also applies to
/// functions that are compiled already. If it throws, nothing has changed.
SINTER_API void configure(const Settings& wanted);

}  // namespace sinter
