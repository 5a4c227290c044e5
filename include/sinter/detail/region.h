#pragma once

#include <sinter/detail/callable.h>
#include <sinter/source_location.h>

#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

/// How trees pass in and out of a function that is traced into a node. Not for direct use.
namespace sinter::detail {

using Tensors = std::vector<Tensor>;
using FlatFunction = std::function<Tensors(const Tensors&)>;

/// Gives the handles of `trees` that are not empty the values of `tensors`, in order.
SINTER_API void fill_tensors(const State& trees, const Tensors& tensors);

/// Throws if a function assigned to a buffer of `copy`, whose tensors were `given`, since the
/// caller would never see that.
SINTER_API void refuse_lost_updates(TreeView copy, const Tensors& given);

template <Tree T>
Tensors flatten(T tree) {
  return tensors_of(State(tree));
}

/// The form of a tree, to be filled with other tensors.
template <Tree T>
class Form {
 public:
  /// Takes the form of `tree`, and gives its tensors.
  Tensors keep(T tree) { return tensors_of(State(tree_.emplace(std::move(tree)))); }

  T fill(const Tensors& tensors) const {
    T tree = copy_of(tree_.value());
    fill_tensors(State(tree), tensors);
    return tree;
  }

 private:
  std::optional<T> tree_;
};

/// An argument that a transform may put other tensors into. Any but a tree is passed on as it is.
template <class T>
class Replaceable {
 public:
  explicit Replaceable(const T& given) : given_(given) {}

  Tensors tensors() const {
    if constexpr (Tree<ResultOf<T>>) return flatten(ResultOf<T>(given_));
    return {};
  }
  /// Takes its own tensors from `next` on.
  decltype(auto) with(Tensors::const_iterator& next) const {
    if constexpr (Tree<ResultOf<T>>) {
      auto tree = copy_of<ResultOf<T>>(given_);
      const auto first = std::exchange(next, next + std::ssize(tensors()));
      fill_tensors(State(tree), {first, next});
      return tree;
    } else {
      return (given_);
    }
  }

 private:
  const T& given_;
};

template <class T>
void check_kept([[maybe_unused]] const T& copy, [[maybe_unused]] const Tensors& given) {
  if constexpr (Tree<T>) refuse_lost_updates(copy, given);
}

/// Calls `transform(flat, tensors)`, where `tensors` has those of each argument, and `flat` is `f`
/// as a function of them all. Gives what that returns in the form of `f`'s result.
template <class F, class Transform, class... Arguments>
auto call_flat(F& f, const Transform& transform, const Arguments&... arguments) {
  const auto call = [&](const Tensors& tensors) {
    [[maybe_unused]] auto next = tensors.begin();
    std::tuple<decltype(Replaceable(arguments).with(next))...> filled{
        Replaceable(arguments).with(next)...};
    auto result = result_of([&] { return std::apply(f, filled); });
    std::apply([&](const auto&... copy) { (check_kept(copy, tensors), ...); }, filled);
    return result;
  };
  Form<decltype(call({}))> form;
  return form.fill(transform([&](const Tensors& tensors) { return form.keep(call(tensors)); },
                             std::vector<Tensors>{Replaceable(arguments).tensors()...}));
}

/// Whether it has buffers, and a module in training mode.
SINTER_API bool may_update_buffers(TreeView module);

/// A function whose calls go through `transform`, to which all tensors are captured ones.
template <class F>
struct TracedWhole {
  using TransformedFunction = F;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    const auto call = [&] { return (original != nullptr ? *original : copy)(arguments...); };
    Form<decltype(result_of(call))> form;
    return form.fill(transform([&](const Tensors&) { return form.keep(result_of(call)); }));
  }

  mutable F copy;
  /// Set for a module whose updates a copy would lose.
  F* original;
  std::function<Tensors(const FlatFunction&)> transform;
};

template <class Given, class F = std::decay_t<Given>>
TracedWhole<F> traced_whole(Given&& f, std::function<Tensors(const FlatFunction&)> transform) {
  F* original = nullptr;
  if constexpr (IsModule<F> && std::is_lvalue_reference_v<Given>) {
    if (may_update_buffers(f)) original = const_cast<F*>(&f);
  }
  return {std::forward<Given>(f), original, std::move(transform)};
}

}  // namespace sinter::detail
