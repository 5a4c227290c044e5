#pragma once

#include <cublasLt.h>

#include "targets/runtime/cuda/product.h"

/// Those that a `Solution` calls.
#define SINTER_CUBLAS_FUNCTIONS(X)        \
  X(cublasLtMatmul)                       \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)

namespace sinter::targets::runtime::cuda {

/// Success, or the first call that has failed.
struct CublasOutcome {
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  const char* call = "";
};

/// How cuBLASLt does the products that have one `Problem`. `Api` has its functions as members. It
/// serves one thread at a time, because its operation holds the address of the bias.
template <class Api>
class Solution {
 public:
  Solution(const Api& api, cublasLtHandle_t library) : api_(api), library_(library) {}
  Solution(const Solution&) = delete;
  Solution& operator=(const Solution&) = delete;
  ~Solution() {
    if (preference_ != nullptr) api_.cublasLtMatmulPreferenceDestroy(preference_);
    if (operation_ != nullptr) api_.cublasLtMatmulDescDestroy(operation_);
    for (cublasLtMatrixLayout_t layout : layouts_) {
      if (layout != nullptr) api_.cublasLtMatrixLayoutDestroy(layout);
    }
  }

  /// Must succeed, once, before `enqueue`. Only the alignment of the sample's addresses counts.
  CublasOutcome find(const Product& sample) {
    const Problem problem = problem_of(sample);
    make_layout(problem, problem.first, layouts_[first]);
    make_layout(problem, problem.second, layouts_[second]);
    make_layout(problem, problem.result, layouts_[result]);
    make_operation(problem);
    set_bias(sample);
    choose_algorithm(problem);
    return outcome_;
  }

  CublasOutcome enqueue(const Product& product, cudaStream_t stream) {
    // A capture reads them when the call is made.
    const float floats[]{0, 1};
    const double doubles[]{0, 1};
    const auto factor = [&](int value) -> const void* {
      if (product.element == Matmul::Element::f64) return &doubles[value];
      return &floats[value];
    };
    const bool adds = product.addend != 0;
    outcome_ = {};
    set_bias(product);
    call("cublasLtMatmul", api_.cublasLtMatmul, library_, operation_, factor(1),
         pointer_to(product.right.address), layouts_[first], pointer_to(product.left.address),
         layouts_[second], factor(adds ? 1 : 0), pointer_to(adds ? product.addend : product.result),
         layouts_[result], pointer_to(product.result), layouts_[result], &algorithm_,
         pointer_to(product.workspace), matmul_workspace_bytes, stream);
    return outcome_;
  }

 private:
  enum Place : uint8_t { first, second, result, places };

  /// Does nothing after a failure.
  template <class Function, class... Arguments>
  void call(const char* name, const Function& function, Arguments... arguments) {
    if (outcome_.status == CUBLAS_STATUS_SUCCESS) outcome_ = {function(arguments...), name};
  }

  static cudaDataType_t type_of(Matmul::Element element) {
    switch (element) {
      case Matmul::Element::f16: return CUDA_R_16F;
      case Matmul::Element::bf16: return CUDA_R_16BF;
      case Matmul::Element::f64: return CUDA_R_64F;
      case Matmul::Element::f32: break;
    }
    return CUDA_R_32F;
  }

  static cublasLtEpilogue_t epilogue_of(const Problem& problem) {
    switch (problem.activation) {
      case Matmul::Activation::relu:
        return problem.has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
      case Matmul::Activation::gelu:
        return problem.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
      case Matmul::Activation::none: break;
    }
    return problem.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }

  void make_layout(const Problem& problem, const Problem::Operand& operand,
                   cublasLtMatrixLayout_t& layout) {
    call("cublasLtMatrixLayoutCreate", api_.cublasLtMatrixLayoutCreate, &layout,
         type_of(problem.element), operand.layout.rows, operand.layout.columns,
         operand.layout.leading);
    if (problem.batches == 1) return;
    const auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      call("cublasLtMatrixLayoutSetAttribute", api_.cublasLtMatrixLayoutSetAttribute, layout, name,
           &value, sizeof value);
    };
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, problem.batches);
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, operand.batch_stride);
  }

  template <class Value>
  void describe(cublasLtMatmulDescAttributes_t name, Value value) {
    call("cublasLtMatmulDescSetAttribute", api_.cublasLtMatmulDescSetAttribute, operation_, name,
         &value, sizeof value);
  }

  void make_operation(const Problem& problem) {
    const bool is_double = problem.element == Matmul::Element::f64;
    const cublasComputeType_t single =
        problem.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    call("cublasLtMatmulDescCreate", api_.cublasLtMatmulDescCreate, &operation_,
         is_double ? CUBLAS_COMPUTE_64F : single, is_double ? CUDA_R_64F : CUDA_R_32F);
    const auto order_of = [](const Problem::Operand& operand) -> int32_t {
      return operand.layout.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    describe(CUBLASLT_MATMUL_DESC_TRANSA, order_of(problem.first));
    describe(CUBLASLT_MATMUL_DESC_TRANSB, order_of(problem.second));
    describe(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(problem));
  }

  void set_bias(const Product& product) {
    if (product.bias != 0) describe(CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  }

  void choose_algorithm(const Problem& problem) {
    call("cublasLtMatmulPreferenceCreate", api_.cublasLtMatmulPreferenceCreate, &preference_);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      call("cublasLtMatmulPreferenceSetAttribute", api_.cublasLtMatmulPreferenceSetAttribute,
           preference_, name, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, matmul_workspace_bytes);
    // The other ways to split the depth round partial sums to the result's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.first.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.second.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.result.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.result.alignment);

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    call("cublasLtMatmulAlgoGetHeuristic", api_.cublasLtMatmulAlgoGetHeuristic, library_,
         operation_, layouts_[first], layouts_[second], layouts_[result], layouts_[result],
         preference_, 1, &best, &found);
    if (outcome_.status == CUBLAS_STATUS_SUCCESS && found == 0)
      outcome_.status = CUBLAS_STATUS_NOT_SUPPORTED;
    algorithm_ = best.algo;
  }

  const Api& api_;
  cublasLtHandle_t library_;
  cublasLtMatrixLayout_t layouts_[places]{};
  cublasLtMatmulDesc_t operation_ = nullptr;
  cublasLtMatmulPreference_t preference_ = nullptr;
  cublasLtMatmulAlgo_t algorithm_{};
  CublasOutcome outcome_;
};

}  // namespace sinter::targets::runtime::cuda
