#pragma once

#include <algorithm>
#include <array>

#include "graph/support/fail.h"
#include "schedulers/rules/gpu/library_matmul.h"
#include "targets/runtime/steps.h"

/// Between a plan's words for a matmul and the runtime's, which knows no dtypes.
namespace sinter::targets {

/// In the order of `Matmul::Element`.
inline constexpr std::array matmul_dtypes{f16, bf16, f32, f64};

inline DType dtype_of(runtime::Matmul::Element element) {
  return matmul_dtypes.at(static_cast<std::size_t>(element));
}

inline runtime::Matmul::Element element_of(DType dtype) {
  const auto* found = std::ranges::find(matmul_dtypes, dtype);
  if (found == matmul_dtypes.end()) fail_internal("a library is asked for a matmul of {}", dtype);
  return static_cast<runtime::Matmul::Element>(found - matmul_dtypes.begin());
}

inline runtime::Matmul::Activation activation_of(schedulers::Activation activation) {
  switch (activation) {
    case schedulers::Activation::relu: return runtime::Matmul::Activation::relu;
    case schedulers::Activation::gelu: return runtime::Matmul::Activation::gelu;
    case schedulers::Activation::none: break;
  }
  return runtime::Matmul::Activation::none;
}

}  // namespace sinter::targets
