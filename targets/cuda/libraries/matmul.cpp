#include "targets/cuda/libraries/matmul.h"

#include <map>
#include <memory>

#include "graph/support/fail.h"
#include "targets/cuda/libraries/gpu_library.h"
#include "targets/program/matmul_terms.h"
#include "targets/runtime/cuda/solution.h"

namespace sinter::targets::cuda {

/// The functions of one major version. GPUs of different ages may each need their own.
struct Cublas {
  explicit Cublas(const std::string& file) : library(toolkit_library("cuBLASLt", file)) {}

  void check(const runtime::cuda::CublasOutcome& outcome) const {
    if (outcome.status != CUBLAS_STATUS_SUCCESS)
      fail("{} failed with {}", outcome.call, cublasLtGetStatusName(outcome.status));
  }

  SharedLibrary library;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define SINTER_FIND(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(#name));
  SINTER_CUBLAS_FUNCTIONS(SINTER_FIND)
  SINTER_FIND(cublasLtCreate)
  SINTER_FIND(cublasLtGetStatusName)
  SINTER_FIND(cublasLtGetVersion)
#undef SINTER_FIND
  // NOLINTEND(bugprone-macro-parentheses)
};

namespace {

const Cublas& cublas_for(const Platform& platform) {
  static auto& mutex = *new std::mutex;
  static auto& opened = *new std::map<int, Cublas>;
  const std::lock_guard lock(mutex);
  return open_suitable(platform, [](int toolkit) -> const Cublas& {
    return opened.try_emplace(toolkit, text("libcublasLt.so.{}", toolkit)).first->second;
  });
}

Hash key_of(const runtime::cuda::Problem& problem) {
  Hasher hasher;
  hasher.add_all(problem.element, problem.batches, problem.has_bias, problem.activation,
                 problem.allows_tf32);
  for (const auto* operand : {&problem.first, &problem.second, &problem.result}) {
    const runtime::cuda::ColumnMajor& layout = operand->layout;
    hasher.add_all(layout.rows, layout.columns, layout.leading, layout.is_transposed,
                   operand->batch_stride, operand->alignment);
  }
  return hasher.finish();
}

}  // namespace

struct MatmulLibrary::Solution {
  Solution(const Cublas& cublas, cublasLtHandle_t library) : found(cublas, library) {}

  std::mutex mutex;
  runtime::cuda::Solution<Cublas> found;
};

std::size_t open_cublas(const Platform& platform) {
  return cublas_for(platform).cublasLtGetVersion();
}

void MatmulLibrary::load() {
  const std::lock_guard lock(mutex_);
  if (handle_ != nullptr) return;
  cublas_ = &cublas_for(platform_);
  cublasLtHandle_t handle = nullptr;
  cublas_->check({cublas_->cublasLtCreate(&handle), "cublasLtCreate"});
  handle_ = handle;
}

std::shared_ptr<MatmulLibrary::Solution> MatmulLibrary::solution_for(const Product& product) {
  return solutions_.get(key_of(runtime::cuda::problem_of(product)), [&] {
    auto solution = std::make_shared<Solution>(*cublas_, handle_);
    cublas_->check(solution->found.find(product));
    return solution;
  });
}

void MatmulLibrary::enqueue(const Product& product, CUstream stream) try {
  const std::shared_ptr<Solution> solution = solution_for(product);
  const std::lock_guard lock(solution->mutex);
  cublas_->check(solution->found.enqueue(product, stream));
} catch (const Error& error) {
  fail("matmul of {}[{}, {}, {}] by [{}, {}, {}]: {}", dtype_of(product.element), product.batches,
       product.rows, product.depth, product.batches, product.depth, product.columns, error.what());
}

}  // namespace sinter::targets::cuda
