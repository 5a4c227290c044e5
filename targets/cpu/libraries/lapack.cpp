#include "targets/cpu/libraries/lapack.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "graph/support/fail.h"
#include "targets/cpu/libraries/openblas.h"
#include "targets/host/host_memory.h"
#include "targets/run/matrix_sizes.h"

namespace sinter::targets {
namespace {

using Routine = ir::MatrixParameters::Routine;

/// Fortran takes every argument by its address, and after them the length of each string.
template <class T>
struct LapackFunctions {
  using In = const int*;
  using Letter = const char*;
  using Length = std::size_t;

  static const LapackFunctions& get() {
    static const LapackFunctions functions;
    return functions;
  }
  template <class Pointer>
  static Pointer find(const char* name) {
    return reinterpret_cast<Pointer>(OpenBlas::get().library().symbol(
        text("{}{}_", std::is_same_v<T, float> ? 's' : 'd', name).c_str()));
  }

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_LAPACK(name, ...) void (*name)(__VA_ARGS__) = find<void (*)(__VA_ARGS__)>(#name)
  SINTER_LAPACK(getrf, In, In, T*, In, int*, int*);
  SINTER_LAPACK(potrf, Letter, In, T*, In, int*, Length);
  SINTER_LAPACK(geqrf, In, In, T*, In, T*, T*, In, int*);
  SINTER_LAPACK(orgqr, In, In, In, T*, In, const T*, T*, In, int*);
  SINTER_LAPACK(trsv, Letter, Letter, Letter, In, const T*, In, T*, In, Length, Length, Length);
  SINTER_LAPACK(trsm, Letter, Letter, Letter, Letter, In, In, const T*, const T*, In, T*, In,
                Length, Length, Length, Length);
  SINTER_LAPACK(syevd, Letter, Letter, In, T*, In, T*, T*, In, int*, In, int*, Length, Length);
  SINTER_LAPACK(gesdd, Letter, In, In, T*, In, T*, T*, In, T*, In, T*, In, int*, int*, Length);
#undef SINTER_LAPACK
  // NOLINTEND(bugprone-macro-parentheses)
};

/// Memory that grows to what is asked of it. Its contents are lost then.
template <class T>
class Room {
 public:
  T* with(std::int64_t count) {
    if (!block_ || count > count_) block_.emplace(host_pool(), ((count_ = count) + 1) * sizeof(T));
    return static_cast<T*>(block_->address());
  }

 private:
  std::optional<HostPool::Block> block_;
  std::int64_t count_ = 0;
};

/// Goes through matrices of the batch on one thread.
template <class T>
class LapackWorker {
 public:
  LapackWorker(const MatrixSizes& sizes, const AlgorithmAddresses& addresses)
      : s_(sizes), addresses_(addresses) {}

  void run(std::int64_t matrix) {
    matrix_ = matrix;
    switch (s_.how.routine) {
      case Routine::lu: return lu();
      case Routine::cholesky: return cholesky();
      case Routine::qr: return qr();
      case Routine::substitute: return substitute();
      case Routine::eigh: return eigh();
      case Routine::svd: return svd();
    }
  }

 private:
  static constexpr int not_a_result = 3;

  bool wants(int number) const { return addresses_.results.contains(number); }
  /// This matrix's part of a result, or room of that size if it is not wanted.
  template <class Element = T>
  Element* result(int number, std::int64_t count) {
    if (wants(number)) return addresses_.result<Element>(number) + matrix_ * count;
    return reinterpret_cast<Element*>(spares_[number].with(count));
  }
  template <class Element = T>
  Element* copied(int operand, int number, std::int64_t count) {
    auto* copy = result<Element>(number, count);
    std::copy_n(addresses_.operand<Element>(operand) + matrix_ * count, count, copy);
    return copy;
  }

  /// `call(work, length)` says how much room it wants if the length is -1.
  void with_work(const auto& call) {
    T wanted = 0;
    int length = -1;
    call(&wanted, &length);
    // An f32 may have rounded it down.
    const double enough = std::ceil(wanted * (1.0 + std::numeric_limits<T>::epsilon()));
    if (wanted < 0 || enough > std::numeric_limits<int>::max())
      fail("{}: the matrix is too large for OpenBLAS", ir::to_string(s_.how.routine));
    length = std::max(static_cast<int>(enough), 1);
    call(work_.with(length), &length);
    if (info_ != 0) fail("{}: OpenBLAS failed with code {}", ir::to_string(s_.how.routine), info_);
  }

  void lu() {
    int* exchanges = integers_.with(s_.k);
    f_.getrf(&s_.m, &s_.n, copied(0, 0, s_.elements()), &s_.leading, exchanges, &info_);
    int* labels = copied<int>(1, 1, s_.m);
    for (int row = 0; row < s_.k; ++row) std::swap(labels[row], labels[exchanges[row] - 1]);
  }

  void cholesky() {
    f_.potrf("L", &s_.n, copied(0, 0, s_.elements()), &s_.leading, result<int>(1, 1), 1);
  }

  void qr() {
    T* r = copied(0, 0, s_.elements());
    T* strengths = result(not_a_result, s_.k);
    with_work([&](T* work, const int* length) {
      if (s_.k > 0) f_.geqrf(&s_.m, &s_.n, r, &s_.leading, strengths, work, length, &info_);
    });
    if (!wants(1)) return;
    T* q = result(1, s_.wide_elements());
    std::copy_n(r, std::int64_t{s_.m} * s_.k, q);
    with_work([&](T* work, const int* length) {
      f_.orgqr(&s_.m, &s_.wide, &s_.k, q, &s_.leading, strengths, work, length, &info_);
    });
  }

  /// To Fortran the right side is transposed, and so is the matrix unless it is by columns.
  void substitute() {
    const T* t = addresses_.operand<T>(0) + matrix_ * s_.elements();
    T* x = copied(1, 0, s_.wide_elements());
    const bool by_columns = s_.how.is_transposed;
    const char* triangle = s_.how.is_upper == by_columns ? "U" : "L";
    const char* diagonal = s_.how.unit_diagonal ? "U" : "N";
    const T one = 1;
    if (s_.wide == 1)
      return f_.trsv(triangle, by_columns ? "N" : "T", diagonal, &s_.n, t, &s_.n, x, &s_.wide, 1, 1,
                     1);
    f_.trsm("R", triangle, by_columns ? "T" : "N", diagonal, &s_.wide, &s_.n, &one, t, &s_.n, x,
            &s_.wide, 1, 1, 1, 1);
  }

  void eigh() {
    T* vectors = copied(0, 1, s_.elements());
    T* values = result(0, s_.n);
    const int integers = 5 * s_.n + 3;
    with_work([&](T* work, const int* length) {
      f_.syevd(wants(1) ? "V" : "N", "L", &s_.n, vectors, &s_.leading, values, work, length,
               integers_.with(integers), &integers, &info_, 1, 1);
    });
  }

  void svd() {
    const char* job = !wants(1) && !wants(2) ? "N" : s_.how.is_complete ? "A" : "S";
    T* a = copied(0, not_a_result, s_.elements());
    T* values = result(0, s_.n);
    T* u = result(1, *job == 'N' ? 0 : s_.wide_elements());
    T* v = result(2, *job == 'N' ? 0 : std::int64_t{s_.n} * s_.n);
    if (s_.n == 0) {
      // LAPACK leaves U as it is.
      for (std::int64_t i = 0; i < s_.wide_elements(); ++i) u[i] = i % (s_.m + 1) == 0 ? 1 : 0;
      return;
    }
    with_work([&](T* work, const int* length) {
      f_.gesdd(job, &s_.m, &s_.n, a, &s_.m, values, u, &s_.m, v, &s_.n, work, length,
               integers_.with(8 * std::int64_t{s_.n}), &info_, 1);
    });
    for (std::int64_t row = 0; wants(2) && row < s_.n; ++row) {
      for (std::int64_t column = 0; column < row; ++column)
        std::swap(v[row * s_.n + column], v[column * s_.n + row]);
    }
  }

  const LapackFunctions<T>& f_ = LapackFunctions<T>::get();
  const MatrixSizes& s_;
  const AlgorithmAddresses& addresses_;
  std::int64_t matrix_ = 0;
  int info_ = 0;
  std::array<Room<T>, not_a_result + 1> spares_;
  Room<T> work_;
  Room<int> integers_;
};

}  // namespace

Lapack::Objection Lapack::objection_to(const ir::Parameters& parameters,
                                       std::span<const ir::TensorType> operands) const {
  const MatrixGuess guess(operands);
  const Routine routine = std::get<ir::MatrixParameters>(parameters).routine;
  const bool iterates = routine == Routine::eigh || routine == Routine::svd;
  constexpr std::int64_t large_for_qr = 768;
  if (routine == Routine::qr && guess.shorter >= large_for_qr)
    return "is slower for matrices this large";
  // Our kernels have many such matrices in their vector lanes.
  constexpr std::int64_t many = 8;
  const std::int64_t longest_in_lanes = iterates ? 12 : routine == Routine::qr ? 24 : 16;
  const std::int64_t longest_alone = iterates ? 0 : 4;
  return guess.objection_up_to(guess.batch >= many ? longest_in_lanes : longest_alone);
}

std::string Lapack::open() const {
  LapackFunctions<float>::get();
  LapackFunctions<double>::get();
  return OpenBlas::get().version();
}

void Lapack::run(const SizedAlgorithm& algorithm, const AlgorithmAddresses& addresses,
                 Team& team) const {
  const MatrixSizes sizes(algorithm);
  const auto work = [&](std::int64_t begin, std::int64_t end, std::byte* /*scratch*/) {
    const auto go_through = [&](auto worker) {
      for (std::int64_t matrix = begin; matrix < end; ++matrix) worker.run(matrix);
    };
    if (algorithm.operands[0].dtype == f32)
      return go_through(LapackWorker<float>(sizes, addresses));
    go_through(LapackWorker<double>(sizes, addresses));
  };
  constexpr double worth_a_thread = 1 << 17;
  // Its threads wait for each other at each panel, for a whole time slice if a core is busy.
  constexpr double worth_its_threads = 1 << 30;
  // It has memory for only so many callers at once.
  constexpr std::int64_t most_callers = 64;
  const double steps = static_cast<double>(sizes.elements()) * (sizes.wide + 16) + 1024;
  if (2 * sizes.batch <= team.workers() && steps >= worth_its_threads) {
    const OpenBlas::Turn turn(team.workers());
    return work(0, sizes.batch, nullptr);
  }
  const OpenBlas::Turn turn(1);
  team.for_each(
      sizes.batch,
      std::max(static_cast<std::int64_t>(worth_a_thread / steps) + 1, sizes.batch / most_callers),
      0, work);
}

}  // namespace sinter::targets
