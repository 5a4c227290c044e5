#include "targets/cuda/libraries/triangular.h"

#include <cublas_v2.h>

#include "targets/run/matrix_sizes.h"

namespace sinter::targets::cuda {
namespace {

void check_blas(const char* call, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("{} failed with status {}", call, static_cast<int>(status));
}

/// The functions of one major version, and their handle on one GPU.
struct Blas {
  explicit Blas(const std::string& file)
      : library("cuBLAS", {file.c_str(), ("/usr/local/cuda/lib64/" + file).c_str()}) {}

  SharedLibrary library;
  std::mutex mutex;
  cublasHandle_t handle = nullptr;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_BLAS(name) \
  Function<decltype(::name), check_blas> name { library, SINTER_SYMBOL_NAME(name) }
  SINTER_BLAS(cublasGetProperty);
  SINTER_BLAS(cublasCreate);
  SINTER_BLAS(cublasSetStream);
  SINTER_BLAS(cublasSetWorkspace);
  SINTER_BLAS(cublasStrsm);
  SINTER_BLAS(cublasDtrsm);
  SINTER_BLAS(cublasStrsv);
  SINTER_BLAS(cublasDtrsv);
#undef SINTER_BLAS
  // NOLINTEND(bugprone-macro-parentheses)
};

class TriangularRoutine final : public GpuRoutine {
 public:
  TriangularRoutine(Blas& blas, const SizedAlgorithm& algorithm)
      : blas_(blas), s_(algorithm), dtype_(algorithm.operands[0].dtype) {
    const std::lock_guard lock(blas.mutex);
    if (blas.handle == nullptr) blas.cublasCreate(&blas.handle);
  }

  /// As much as NVIDIA recommends.
  std::size_t workspace_bytes() const override { return std::size_t{32} << 20; }

  void enqueue(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) override {
    driver().cuMemcpyDtoDAsync(device_pointer(addresses.result<void>(0)),
                               device_pointer(addresses.operands[1]),
                               s_.batch * s_.wide_elements() * size_of(dtype_), stream);
    const std::lock_guard lock(blas_.mutex);
    blas_.cublasSetStream(blas_.handle, stream);
    blas_.cublasSetWorkspace(blas_.handle, workspace, workspace_bytes());
    if (dtype_ == f32) return solve<float>(addresses, blas_.cublasStrsv, blas_.cublasStrsm);
    solve<double>(addresses, blas_.cublasDtrsv, blas_.cublasDtrsm);
  }

 private:
  /// To cuBLAS the right side is transposed, and so is the matrix unless it is by columns.
  template <class T>
  void solve(const AlgorithmAddresses& addresses, const auto& for_vector,
             const auto& for_matrix) const {
    const bool by_columns = s_.how.is_transposed;
    const auto triangle =
        s_.how.is_upper == by_columns ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const auto diagonal = s_.how.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const T one = 1;
    for (std::int64_t matrix = 0; matrix < s_.batch; ++matrix) {
      const T* t = addresses.operand<T>(0) + matrix * s_.elements();
      T* x = addresses.result<T>(0) + matrix * s_.wide_elements();
      if (s_.wide == 1) {
        for_vector(blas_.handle, triangle, by_columns ? CUBLAS_OP_N : CUBLAS_OP_T, diagonal, s_.n,
                   t, s_.n, x, 1);
      } else {
        for_matrix(blas_.handle, CUBLAS_SIDE_RIGHT, triangle,
                   by_columns ? CUBLAS_OP_T : CUBLAS_OP_N, diagonal, s_.wide, s_.n, &one, t, s_.n,
                   x, s_.wide);
      }
    }
  }

  Blas& blas_;
  MatrixSizes s_;
  DType dtype_;
};

class TriangularSolver final : public GpuLibrary {
 public:
  explicit TriangularSolver(const Platform& platform) : platform_(platform) {}

  const char* name() const override { return "cuBLAS"; }
  bool knows(const ir::Parameters& parameters) const override {
    const auto* how = std::get_if<ir::MatrixParameters>(&parameters);
    return how != nullptr && how->routine == ir::MatrixParameters::Routine::substitute;
  }
  Objection objection_to(const ir::Parameters& /*parameters*/,
                         std::span<const ir::TensorType> operands) const override {
    if (MatrixGuess(operands).batch > 8) return "would go through the matrices one by one";
    return std::nullopt;
  }
  std::unique_ptr<GpuRoutine> prepare(const SizedAlgorithm& algorithm) const override {
    return std::make_unique<TriangularRoutine>(*blas_, algorithm);
  }

 private:
  std::string open() const override {
    blas_ = open_suitable(platform_, [](int toolkit) {
      return std::make_unique<Blas>(text("libcublas.so.{}", toolkit));
    });
    int major = 0;
    int minor = 0;
    blas_->cublasGetProperty(MAJOR_VERSION, &major);
    blas_->cublasGetProperty(MINOR_VERSION, &minor);
    return text("{}.{}", major, minor);
  }

  Platform platform_;
  mutable std::unique_ptr<Blas> blas_;
};

}  // namespace

GpuLibrary* new_triangular_solver(const Platform& platform) {
  return new TriangularSolver(platform);
}

}  // namespace sinter::targets::cuda
