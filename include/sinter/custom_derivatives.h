#pragma once

#include <sinter/detail/region.h>

#include <functional>
#include <utility>
#include <vector>

/// Transforms that change only how a function is differentiated. Each traces the function at every
/// call, under the rules of <sinter/control_flow.h>.
namespace sinter {

/// Takes a function's tensors, a cotangent for each tensor of its result, and those tensors. Gives
/// a gradient for each of the first; an empty handle stands for zeros.
using Backward = std::function<std::vector<Tensor>(const std::vector<Tensor>& primals,
                                                   const std::vector<Tensor>& cotangents,
                                                   const std::vector<Tensor>& outputs)>;

namespace detail {

SINTER_API Tensors checkpoint(const FlatFunction& f, SourceLocation location);
SINTER_API Tensors custom_vjp(const FlatFunction& f, const Backward& backward,
                              const Tensors& arguments, SourceLocation location);

template <class F>
struct WithBackward {
  using TransformedFunction = F;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call_flat(
        f,
        [&](const FlatFunction& flat, const std::vector<Tensors>& given) {
          Tensors all;
          for (const Tensors& argument : given) {
            for (const Tensor& tensor : argument) all.push_back(tensor);
          }
          return detail::custom_vjp(flat, backward, all, location);
        },
        arguments...);
  }

  mutable F f;
  Backward backward;
  SourceLocation location;
};

}  // namespace detail

/// A function that computes what `f` does. Its reverse derivative keeps none of `f`'s intermediate
/// values, and computes them again. The modules that `f` calls may update their buffers, and do so
/// once. If `f` is itself a named module that would, it is not copied, and must outlive the result.
template <class F>
auto checkpoint(F&& f, SourceLocation location = SourceLocation::current()) {
  return detail::traced_whole(std::forward<F>(f), [location](const detail::FlatFunction& flat) {
    return detail::checkpoint(flat, location);
  });
}

/// A function that computes what `f` does, and whose derivatives of every kind and order follow
/// from `backward`, which must be linear in the cotangents. Differentiating a tensor that either of
/// them captures throws.
template <class F>
auto custom_vjp(F f, Backward backward, SourceLocation location = SourceLocation::current()) {
  return detail::WithBackward<F>{std::move(f), std::move(backward), location};
}

}  // namespace sinter
