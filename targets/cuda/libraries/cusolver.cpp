#include "targets/cuda/libraries/cusolver.h"

#include <cusolverDn.h>

#include <map>

#include "targets/cuda/libraries/blas.h"
#include "targets/run/matrix_sizes.h"

namespace sinter::targets::cuda {
namespace {

using MatrixRoutine = ir::MatrixParameters::Routine;

void check_cusolver(const char* call, cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail("{} failed with status {}", call, static_cast<int>(status));
}

/// The functions of one major version, and their handles on one GPU.
struct Cusolver {
  /// Its own version is one behind CUDA's.
  explicit Cusolver(int toolkit)
      : blas(toolkit),
        library(toolkit_library("cuSOLVER", text("libcusolver.so.{}", toolkit - 1))) {}

  /// A handle has memory of its own on the GPU, so streams cannot share one. It needs `mutex`.
  cusolverDnHandle_t handle_for(CUstream stream) {
    blas.start();
    cusolverDnHandle_t& handle = handles[stream];
    if (handle == nullptr) cusolverDnCreate(&handle);
    cusolverDnSetStream(handle, stream);
    if (svd_settings == nullptr) cusolverDnCreateGesvdjInfo(&svd_settings);
    if (eigh_settings == nullptr) cusolverDnCreateSyevjInfo(&eigh_settings);
    return handle;
  }

  Blas blas;
  SharedLibrary library;
  std::mutex mutex;
  std::map<CUstream, cusolverDnHandle_t> handles;
  gesvdjInfo_t svd_settings = nullptr;
  syevjInfo_t eigh_settings = nullptr;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_SOLVER(name) \
  Function<decltype(::name), check_cusolver> name { library, #name }
/// A pair for f32 and f64, of which the first argument chooses.
#define SINTER_SOLVERS(name)                                           \
  SINTER_SOLVER(cusolverDnS##name);                                    \
  SINTER_SOLVER(cusolverDnD##name);                                    \
  const auto& name(float /*kind*/) const { return cusolverDnS##name; } \
  const auto& name(double /*kind*/) const { return cusolverDnD##name; }
#define SINTER_SOLVERS_WITH_WORK(name) SINTER_SOLVERS(name) SINTER_SOLVERS(name##_bufferSize)
  SINTER_SOLVER(cusolverGetProperty);
  SINTER_SOLVER(cusolverDnCreate);
  SINTER_SOLVER(cusolverDnSetStream);
  SINTER_SOLVER(cusolverDnCreateGesvdjInfo);
  SINTER_SOLVER(cusolverDnCreateSyevjInfo);
  SINTER_SOLVER(cusolverDnSlaswp);
  SINTER_SOLVERS(potrfBatched)
  SINTER_SOLVERS_WITH_WORK(getrf)
  SINTER_SOLVERS_WITH_WORK(potrf)
  SINTER_SOLVERS_WITH_WORK(geqrf)
  SINTER_SOLVERS_WITH_WORK(orgqr)
  SINTER_SOLVERS_WITH_WORK(syevd)
  SINTER_SOLVERS_WITH_WORK(syevjBatched)
  SINTER_SOLVERS_WITH_WORK(gesvdj)
  SINTER_SOLVERS_WITH_WORK(gesvdjBatched)
#undef SINTER_SOLVERS_WITH_WORK
#undef SINTER_SOLVERS
#undef SINTER_SOLVER
  // NOLINTEND(bugprone-macro-parentheses)
};

/// Whether one call takes the whole batch, and is faster than one for each matrix.
bool takes_together(const ir::MatrixParameters& how, std::int64_t batch, std::int64_t rows,
                    std::int64_t columns) {
  constexpr std::int64_t longest_for_jacobi = 32;
  // One block of threads factorizes each matrix.
  constexpr std::int64_t rows_for_a_matrix = 32;
  constexpr std::int64_t longest_for_a_block = 512;
  switch (how.routine) {
    case MatrixRoutine::lu:
      return rows == columns && rows <= std::min(batch * rows_for_a_matrix, longest_for_a_block);
    case MatrixRoutine::cholesky: return batch > 2;
    case MatrixRoutine::qr: return false;
    default: return rows <= longest_for_jacobi && (rows == columns || how.is_complete);
  }
}

template <class T>
class SolverRoutine final : public GpuRoutine {
 public:
  SolverRoutine(Cusolver& solver, const SizedAlgorithm& algorithm) : f_(solver), s_(algorithm) {
    if (takes_together(s_.how, s_.batch, s_.m, s_.n)) together_ = s_.batch;
    for (const auto& [number, result] : algorithm.results)
      wants_vectors_ = wants_vectors_ || number > 0;
    // A run that only asks for sizes finds out what the real ones need.
    run({}, nullptr, nullptr);
  }

  std::size_t workspace_bytes() const override { return bytes_; }
  bool can_be_recorded() const override { return false; }
  void enqueue(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) override {
    run(addresses, workspace, stream);
  }

 private:
  static constexpr T kind = 0;
  static constexpr cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
  static constexpr int not_a_result = -1;

  void run(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) {
    const std::lock_guard lock(f_.mutex);
    addresses_ = &addresses;
    workspace_ = device_pointer(workspace);
    stream_ = stream;
    handle_ =
        is_sizing() && !f_.handles.empty() ? f_.handles.begin()->second : f_.handle_for(stream);
    for (matrix_ = 0; matrix_ < (is_sizing() ? 1 : s_.batch); matrix_ += together_) {
      used_ = 0;
      switch (s_.how.routine) {
        case MatrixRoutine::lu: lu(); break;
        case MatrixRoutine::cholesky: cholesky(); break;
        case MatrixRoutine::qr: qr(); break;
        case MatrixRoutine::eigh: eigh(); break;
        default: svd();
      }
    }
    if (is_sizing()) bytes_ = used_;
  }

  bool is_sizing() const { return addresses_->operands.empty(); }

  template <class Element = T>
  Element* room(std::int64_t count) {
    constexpr std::size_t alignment = 256;
    const std::size_t bytes = (count * sizeof(Element) / alignment + 1) * alignment;
    return static_cast<Element*>(address_of(workspace_ + std::exchange(used_, used_ + bytes)));
  }
  /// The part of a result for the present matrices, or room for it if it is not wanted.
  template <class Element = T>
  Element* result(int number, std::int64_t count) {
    if (!addresses_->results.contains(number)) return room<Element>(count * together_);
    return addresses_->result<Element>(number) + matrix_ * count;
  }
  void copy(void* destination, const void* source, std::size_t bytes) const {
    if (!is_sizing() && bytes > 0)
      driver().cuMemcpyDtoDAsync(device_pointer(destination), device_pointer(source), bytes,
                                 stream_);
  }
  template <class Element = T>
  Element* copied(int operand, int number, std::int64_t count) {
    auto* own = result<Element>(number, count);
    if (!is_sizing())
      copy(own, addresses_->operand<Element>(operand) + matrix_ * count,
           count * together_ * sizeof(Element));
    return own;
  }

  /// The address of each matrix from `first` on.
  T** listed(const T* first) {
    T** list = room<T*>(together_);
    if (!is_sizing())
      f_.blas.list_addresses(static_cast<void*>(list), first, s_.elements() * sizeof(T), together_,
                             stream_);
    return list;
  }

  /// `size` takes where to put the length of the work, and `call` the work and its length.
  void with_work(const auto& size, const auto& call) {
    int length = 0;
    size(&length);
    T* work = room(length);
    if (!is_sizing()) call(work, length);
  }
  cusolverEigMode_t job() const {
    return wants_vectors_ ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  }

  void lu() {
    T* a = copied(0, 0, s_.elements());
    int* labels = copied<int>(1, 1, s_.m);
    int* exchanges = room<int>(std::int64_t{s_.k} * together_);
    int* info = room<int>(together_);
    if (s_.k == 0) return;
    if (together_ > 1) {
      T** each = listed(a);
      void* work = room<std::byte>(Blas::workspace_bytes);
      if (is_sizing()) return;
      f_.blas.getrfBatched(kind)(f_.blas.handle_for(stream_, work), s_.n, each, s_.n, exchanges,
                                 info, together_);
      return f_.blas.exchange_labels(labels, exchanges, s_.n, together_, stream_);
    }
    with_work([&](int* length) { f_.getrf_bufferSize(kind)(handle_, s_.m, s_.n, a, s_.m, length); },
              [&](T* work, int /*length*/) {
                f_.getrf(kind)(handle_, s_.m, s_.n, a, s_.m, work, exchanges, info);
                // It only moves them, so they may pass for floats.
                f_.cusolverDnSlaswp(handle_, 1, reinterpret_cast<float*>(labels), s_.m, 1, s_.k,
                                    exchanges, 1);
              });
  }

  void cholesky() {
    T* a = copied(0, 0, s_.elements());
    int* info = result<int>(1, 1);
    if (s_.n == 0) {
      if (!is_sizing())
        driver().cuMemsetD8Async(device_pointer(info), 0, together_ * sizeof(int), stream_);
      return;
    }
    if (together_ > 1) {
      T** each = listed(a);
      if (!is_sizing())
        f_.potrfBatched(kind)(handle_, lower, s_.n, each, s_.leading, info, together_);
      return;
    }
    with_work(
        [&](int* length) {
          f_.potrf_bufferSize(kind)(handle_, lower, s_.n, a, s_.leading, length);
        },
        [&](T* work, int length) {
          f_.potrf(kind)(handle_, lower, s_.n, a, s_.leading, work, length, info);
        });
  }

  void qr() {
    T* r = copied(0, 0, s_.elements());
    T* strengths = room(s_.k);
    int* info = room<int>(1);
    if (s_.k > 0) {
      with_work(
          [&](int* length) { f_.geqrf_bufferSize(kind)(handle_, s_.m, s_.n, r, s_.m, length); },
          [&](T* work, int length) {
            f_.geqrf(kind)(handle_, s_.m, s_.n, r, s_.m, strengths, work, length, info);
          });
    }
    if (!wants_vectors_) return;
    T* q = result(1, s_.wide_elements());
    copy(q, r, std::int64_t{s_.m} * s_.k * sizeof(T));
    form_q(q, strengths, info);
  }

  void form_q(T* q, const T* strengths, int* info) {
    with_work(
        [&](int* length) {
          f_.orgqr_bufferSize(kind)(handle_, s_.m, s_.wide, s_.k, q, s_.m, strengths, length);
        },
        [&](T* work, int length) {
          f_.orgqr(kind)(handle_, s_.m, s_.wide, s_.k, q, s_.m, strengths, work, length, info);
        });
  }

  void eigh() {
    T* a = copied(0, 1, s_.elements());
    T* values = result(0, s_.n);
    int* info = room<int>(together_);
    if (together_ == 1) {
      return with_work(
          [&](int* length) {
            f_.syevd_bufferSize(kind)(handle_, job(), lower, s_.n, a, s_.n, values, length);
          },
          [&](T* work, int length) {
            f_.syevd(kind)(handle_, job(), lower, s_.n, a, s_.n, values, work, length, info);
          });
    }
    with_work(
        [&](int* length) {
          f_.syevjBatched_bufferSize(kind)(handle_, job(), lower, s_.n, a, s_.n, values, length,
                                           f_.eigh_settings, together_);
        },
        [&](T* work, int length) {
          f_.syevjBatched(kind)(handle_, job(), lower, s_.n, a, s_.n, values, work, length, info,
                                f_.eigh_settings, together_);
        });
  }

  void svd() {
    T* a = copied(0, not_a_result, s_.elements());
    T* values = result(0, s_.n);
    T* u = result(1, s_.wide_elements());
    T* v = result(2, std::int64_t{s_.n} * s_.n);
    int* info = room<int>(together_);
    const int is_reduced = s_.how.is_complete ? 0 : 1;
    if (s_.n == 0) {
      // The product of no reflections is the identity.
      for (int i = 0; i < together_; ++i, u += s_.wide_elements()) form_q(u, values, info);
    } else if (together_ == 1) {
      with_work(
          [&](int* length) {
            f_.gesvdj_bufferSize(kind)(handle_, job(), is_reduced, s_.m, s_.n, a, s_.m, values, u,
                                       s_.m, v, s_.n, length, f_.svd_settings);
          },
          [&](T* work, int length) {
            f_.gesvdj(kind)(handle_, job(), is_reduced, s_.m, s_.n, a, s_.m, values, u, s_.m, v,
                            s_.n, work, length, info, f_.svd_settings);
          });
    } else {
      with_work(
          [&](int* length) {
            f_.gesvdjBatched_bufferSize(kind)(handle_, job(), s_.m, s_.n, a, s_.m, values, u, s_.m,
                                              v, s_.n, length, f_.svd_settings, together_);
          },
          [&](T* work, int length) {
            f_.gesvdjBatched(kind)(handle_, job(), s_.m, s_.n, a, s_.m, values, u, s_.m, v, s_.n,
                                   work, length, info, f_.svd_settings, together_);
          });
    }
  }

  Cusolver& f_;
  MatrixSizes s_;
  int together_ = 1;
  bool wants_vectors_ = false;
  std::size_t bytes_ = 0;

  // Of the run in progress.
  const AlgorithmAddresses* addresses_ = nullptr;
  CUdeviceptr workspace_ = 0;
  CUstream stream_ = nullptr;
  cusolverDnHandle_t handle_ = nullptr;
  std::int64_t matrix_ = 0;
  std::size_t used_ = 0;
};

class CusolverLibrary final : public GpuLibrary {
 public:
  explicit CusolverLibrary(const Platform& platform) : platform_(platform) {}

  const char* name() const override { return "cuSOLVER"; }
  bool knows(const ir::Parameters& parameters) const override {
    const auto* how = std::get_if<ir::MatrixParameters>(&parameters);
    return how != nullptr && how->routine != MatrixRoutine::substitute;
  }
  Objection objection_to(const ir::Parameters& parameters,
                         std::span<const ir::TensorType> operands) const override {
    const MatrixGuess guess(operands);
    const auto& how = std::get<ir::MatrixParameters>(parameters);
    // With more, a few launches for each column are less than a call for each matrix.
    constexpr std::int64_t most_one_by_one = 8;
    if (guess.batch > most_one_by_one &&
        !takes_together(how, guess.batch, guess.longer, guess.shorter))
      return "would go through the matrices one by one";
    const bool iterates = how.routine == MatrixRoutine::eigh || how.routine == MatrixRoutine::svd;
    return guess.objection_up_to(iterates ? 0 : 4);
  }
  std::unique_ptr<GpuRoutine> prepare(const SizedAlgorithm& algorithm) const override {
    if (algorithm.operands[0].dtype == f32)
      return std::make_unique<SolverRoutine<float>>(*solver_, algorithm);
    return std::make_unique<SolverRoutine<double>>(*solver_, algorithm);
  }

 private:
  std::string open() const override {
    solver_ =
        open_suitable(platform_, [](int toolkit) { return std::make_unique<Cusolver>(toolkit); });
    return version_from(solver_->cusolverGetProperty);
  }

  Platform platform_;
  mutable std::unique_ptr<Cusolver> solver_;
};

}  // namespace

GpuLibrary* new_cusolver(const Platform& platform) {
  return new CusolverLibrary(platform);
}

}  // namespace sinter::targets::cuda
