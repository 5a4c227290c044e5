#pragma once

#include <sinter/detail/region.h>
#include <sinter/export.h>
#include <sinter/graph.h>

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

/// Putting a kernel of your own in the place of a named operation, in a model that you leave as it
/// is. docs/kernels.md has the names, and docs/graph-format.md the operands and parameters.
namespace sinter {

/// One use of a named operation. Its operands stand for values, and cannot be read.
struct SINTER_API NamedOperation {
  using Parameter = std::variant<double, std::string, std::vector<Dim>, std::vector<double>>;

  std::vector<Tensor> operands;
  /// Of the result.
  DType dtype = f32;
  Shape shape;
  std::map<std::string, Parameter> parameters;

  /// These throw unless there is such a parameter. A flag is the number 0 or 1, and a single size
  /// is a list of one.
  double number(const std::string& name) const;
  const std::string& word(const std::string& name) const;
  const std::vector<Dim>& sizes(const std::string& name) const;
};

struct Claim {
  /// Such as "layer_norm", "gelu", "conv2d" or "scaled_dot_product_attention".
  std::string operation;
  /// Gives the result, from the operands and numbers alone, or an empty handle to decline this use.
  /// A kernel outside `custom_vjp` has the derivatives of the operation that it replaces.
  std::function<Tensor(const NamedOperation&)> replace;
};

namespace detail {
SINTER_API Tensors with_claims(const FlatFunction& f, const std::vector<Claim>& claims,
                               SourceLocation location);
}

/// `graph` with each use of an operation replaced by the first of `claims` that takes it. It has
/// state of its own, at the initial values. A claim whose operation is not there is an error.
SINTER_API Graph with_claims(const Graph& graph, const std::vector<Claim>& claims,
                             SourceLocation location = SourceLocation::current());

/// The same for a module or any other function, which is traced at each call as `checkpoint` does.
template <class F>
  requires(!std::same_as<std::decay_t<F>, Graph>)
auto with_claims(F&& f, std::vector<Claim> claims,
                 SourceLocation location = SourceLocation::current()) {
  return detail::traced_whole(
      std::forward<F>(f), [claims = std::move(claims), location](const detail::FlatFunction& flat) {
        return detail::with_claims(flat, claims, location);
      });
}

}  // namespace sinter
