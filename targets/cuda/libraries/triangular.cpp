#include "targets/cuda/libraries/triangular.h"

#include "targets/cuda/libraries/blas.h"
#include "targets/run/matrix_sizes.h"

namespace sinter::targets::cuda {
namespace {

template <class T>
class TriangularRoutine final : public GpuRoutine {
 public:
  TriangularRoutine(Blas& blas, const SizedAlgorithm& algorithm) : blas_(blas), s_(algorithm) {
    const std::lock_guard lock(blas.mutex);
    blas.start();
  }

  /// The library's own, and then two lists of addresses.
  std::size_t workspace_bytes() const override {
    return Blas::workspace_bytes + 2 * s_.batch * sizeof(T*);
  }

  /// To cuBLAS the right side is transposed, and so is the matrix unless it is by columns.
  void enqueue(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) override {
    const T* t = addresses.operand<T>(0);
    T* x = addresses.result<T>(0);
    driver().cuMemcpyDtoDAsync(device_pointer(x), device_pointer(addresses.operands[1]),
                               s_.batch * s_.wide_elements() * sizeof(T), stream);
    const bool by_columns = s_.how.is_transposed;
    const auto triangle =
        s_.how.is_upper == by_columns ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    const auto diagonal = s_.how.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const auto on_the_left = by_columns ? CUBLAS_OP_N : CUBLAS_OP_T;
    const auto on_the_right = by_columns ? CUBLAS_OP_T : CUBLAS_OP_N;
    const T one = 1;
    const std::lock_guard lock(blas_.mutex);
    cublasHandle_t handle = blas_.handle_for(stream, workspace);
    if (s_.batch == 1 && s_.wide == 1)
      return blas_.trsv(one)(handle, triangle, on_the_left, diagonal, s_.n, t, s_.n, x, 1);
    if (s_.batch == 1) {
      return blas_.trsm(one)(handle, CUBLAS_SIDE_RIGHT, triangle, on_the_right, diagonal, s_.wide,
                             s_.n, &one, t, s_.n, x, s_.wide);
    }
    auto** matrices =
        static_cast<T**>(address_of(device_pointer(workspace) + Blas::workspace_bytes));
    T** sides = matrices + s_.batch;
    blas_.list_addresses(static_cast<void*>(matrices), t, s_.elements() * sizeof(T), s_.batch,
                         stream);
    blas_.list_addresses(static_cast<void*>(sides), x, s_.wide_elements() * sizeof(T), s_.batch,
                         stream);
    if (s_.wide == 1) {
      return blas_.trsmBatched(one)(handle, CUBLAS_SIDE_LEFT, triangle, on_the_left, diagonal, s_.n,
                                    1, &one, matrices, s_.n, sides, s_.n, s_.batch);
    }
    blas_.trsmBatched(one)(handle, CUBLAS_SIDE_RIGHT, triangle, on_the_right, diagonal, s_.wide,
                           s_.n, &one, matrices, s_.n, sides, s_.wide, s_.batch);
  }

 private:
  Blas& blas_;
  MatrixSizes s_;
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
    return MatrixGuess(operands).objection_up_to(4);
  }
  std::unique_ptr<GpuRoutine> prepare(const SizedAlgorithm& algorithm) const override {
    if (algorithm.operands[0].dtype == f32)
      return std::make_unique<TriangularRoutine<float>>(*blas_, algorithm);
    return std::make_unique<TriangularRoutine<double>>(*blas_, algorithm);
  }

 private:
  std::string open() const override {
    blas_ = open_suitable(platform_, [](int toolkit) { return std::make_unique<Blas>(toolkit); });
    return version_from(blas_->cublasGetProperty);
  }

  Platform platform_;
  mutable std::unique_ptr<Blas> blas_;
};

}  // namespace

GpuLibrary* new_triangular_solver(const Platform& platform) {
  return new TriangularSolver(platform);
}

}  // namespace sinter::targets::cuda
