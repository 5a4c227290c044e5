#pragma once

#include <cublas_v2.h>

#include <mutex>

#include "targets/cuda/compatibility.h"
#include "targets/cuda/driver/driver.h"

namespace sinter::targets::cuda {

void check_blas(const char* call, cublasStatus_t status);

/// The part of cuBLAS that solves systems, on one GPU, whose context must be current in each call
/// but the constructor. Its handle serves one thread at a time.
class Blas {
 public:
  explicit Blas(int toolkit);

  /// Must come before the next three.
  void start();
  /// Sets the handle's stream, and gives it `workspace_bytes` at `workspace`.
  cublasHandle_t handle_for(CUstream stream, void* workspace) const;
  /// Routines for a batch take the address of each matrix. This writes those to `list`.
  void list_addresses(void* list, const void* first, std::int64_t bytes_apart, int count,
                      CUstream stream) const;
  /// They also leave their row exchanges undone. This does them for `count` lists of labels.
  void exchange_labels(int* labels, const int* exchanges, int rows, int count,
                       CUstream stream) const;

  /// As much as NVIDIA recommends.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

  SharedLibrary library;
  std::mutex mutex;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_BLAS(name) \
  Function<decltype(::name), check_blas> name { library, SINTER_SYMBOL_NAME(name) }
/// A pair for f32 and f64, of which the first argument chooses.
#define SINTER_BLAS_PAIR(name)                                     \
  SINTER_BLAS(cublasS##name);                                      \
  SINTER_BLAS(cublasD##name);                                      \
  const auto& name(float /*kind*/) const { return cublasS##name; } \
  const auto& name(double /*kind*/) const { return cublasD##name; }
  SINTER_BLAS(cublasGetProperty);
  SINTER_BLAS(cublasCreate);
  SINTER_BLAS(cublasSetStream);
  SINTER_BLAS(cublasSetWorkspace);
  SINTER_BLAS_PAIR(trsv)
  SINTER_BLAS_PAIR(trsm)
  SINTER_BLAS_PAIR(trsmBatched)
  SINTER_BLAS_PAIR(getrfBatched)
#undef SINTER_BLAS_PAIR
#undef SINTER_BLAS
  // NOLINTEND(bugprone-macro-parentheses)

 private:
  cublasHandle_t handle_ = nullptr;
  CUfunction list_addresses_ = nullptr;
  CUfunction exchange_labels_ = nullptr;
};

/// Such as "13.1", from a library's function for its properties.
std::string version_from(const auto& get_property) {
  int major = 0;
  int minor = 0;
  get_property(MAJOR_VERSION, &major);
  get_property(MINOR_VERSION, &minor);
  return text("{}.{}", major, minor);
}

}  // namespace sinter::targets::cuda
