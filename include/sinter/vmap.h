#pragma once

#include <sinter/detail/region.h>

#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace sinter {

/// In `in_axes`, for an argument that all lanes share.
inline constexpr std::nullopt_t unmapped = std::nullopt;

struct VmapOptions {
  /// For each argument, the axis of its tensors that runs over the lanes. If empty, the first.
  std::vector<std::optional<int>> in_axes = {};
  /// Where that axis goes in each tensor of the result, or one place for all. If empty, first.
  std::vector<int> out_axes = {};
  SourceLocation location = SourceLocation::current();
};

namespace detail {

SINTER_API Tensors vmap(const FlatFunction& f, const std::vector<Tensors>& arguments,
                        const VmapOptions& options);

template <class F>
struct Mapped {
  using TransformedFunction = F;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call_flat(
        f,
        [&](const FlatFunction& flat, const std::vector<Tensors>& given) {
          return vmap(flat, given, options);
        },
        arguments...);
  }

  mutable F f;
  VmapOptions options;
};

SINTER_API Tensor jacrev(const std::function<Tensor(const Tensor&)>& f, const Tensor& x);
SINTER_API Tensor jacfwd(const std::function<Tensor(const Tensor&)>& f, const Tensor& x);

template <class F, auto Transform>
struct Jacobian {
  using TransformedFunction = F;

  template <class... Others>
  Tensor operator()(const Tensor& x, const Others&... others) const {
    return Transform([&](const Tensor& varied) { return Tensor(f(varied, others...)); }, x);
  }

  mutable F f;
};

}  // namespace detail

/// A function that applies `f` to each lane of its arguments, and stacks the results. `f` is traced
/// at every call, under the rules of <sinter/control_flow.h>, and becomes batched operations.
/// Arguments that are not tensors or trees are passed on as they are.
template <class F>
auto vmap(F f, VmapOptions options = {}) {
  return detail::Mapped<F>{std::move(f), std::move(options)};
}

/// A function that gives the Jacobian of the tensor `f(x, ...)` with respect to the tensor `x`. It
/// has the axes of the result and then those of `x`. `jacrev` suits few results, and `jacfwd` few
/// elements in `x`.
template <class F>
auto jacrev(F f) {
  return detail::Jacobian<F, detail::jacrev>{std::move(f)};
}
template <class F>
auto jacfwd(F f) {
  return detail::Jacobian<F, detail::jacfwd>{std::move(f)};
}
/// The second derivatives: the axes of the result, and then those of `x` twice.
template <class F>
auto hessian(F f) {
  return jacfwd(jacrev(std::move(f)));
}

}  // namespace sinter
