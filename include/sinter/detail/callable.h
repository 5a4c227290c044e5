#pragma once

#include <sinter/export.h>
#include <sinter/state.h>
#include <sinter/tensor.h>

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

/// How the transforms call a user's function. Not for direct use.
namespace sinter::detail {

/// The function under any transforms, which take the arguments that it takes.
template <class F>
struct Innermost {
  using Type = std::decay_t<F>;
};
template <class F>
  requires requires { typename std::decay_t<F>::TransformedFunction; }
struct Innermost<F> : Innermost<typename std::decay_t<F>::TransformedFunction> {};

template <class R, class... P, bool NoThrow>
std::tuple<std::decay_t<P>...>* parameters_of(R (*)(P...) noexcept(NoThrow));
template <class R, class C, class... P, bool NoThrow>
std::tuple<std::decay_t<P>...>* parameters_of(R (C::*)(P...) noexcept(NoThrow));
template <class R, class C, class... P, bool NoThrow>
std::tuple<std::decay_t<P>...>* parameters_of(R (C::*)(P...) const noexcept(NoThrow));
template <class F>
auto parameters_of(const F&) -> decltype(parameters_of(&F::operator()));

/// A tuple of the types of the parameters. A generic lambda has none.
template <class F>
using Parameters =
    std::remove_pointer_t<decltype(parameters_of(std::declval<typename Innermost<F>::Type>()))>;

template <class F, std::size_t Index, class T>
concept HasParameter = (Index < std::tuple_size_v<Parameters<F>>) &&
                       std::is_same_v<std::tuple_element_t<Index, Parameters<F>>, T>;

template <class F, std::size_t Index>
concept HasNumberParameter = (Index < std::tuple_size_v<Parameters<F>>) &&
                             std::is_arithmetic_v<std::tuple_element_t<Index, Parameters<F>>>;

template <class T>
using ResultOf =
    std::conditional_t<std::is_base_of_v<Tensor, std::decay_t<T>> && !Visitable<std::decay_t<T>>,
                       Tensor, std::decay_t<T>>;

/// How many tensors `F` takes: for a generic lambda, the fewest that it accepts.
template <class F, class... Tensors>
constexpr std::size_t arity() {
  constexpr std::size_t most_tried = 16;
  if constexpr (requires { typename Parameters<F>; }) {
    return std::tuple_size_v<Parameters<F>>;
  } else if constexpr (sizeof...(Tensors) == most_tried ||
                       std::is_invocable_v<typename Innermost<F>::Type&, const Tensor&,
                                           Tensors...>) {
    return sizeof...(Tensors) + 1;
  } else {
    return arity<F, Tensors..., const Tensor&>();
  }
}

/// Throws if the two differ.
SINTER_API void check_arity(const char* function, std::size_t taken, std::size_t given);

/// Calls `f` with the elements of a vector or tuple, unless it takes the whole as one argument.
template <class F, class Arguments>
decltype(auto) call_spread(const char* function, F& f, const Arguments& arguments) {
  if constexpr (HasParameter<F, 0, Arguments> && arity<F>() == 1) {
    return f(arguments);
  } else if constexpr (is_vector<Arguments>) {
    check_arity(function, arity<F>(), arguments.size());
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) -> decltype(auto) {
      return f(arguments[Index]...);
    }(std::make_index_sequence<arity<F>()>());
  } else if constexpr (TupleLike<Arguments>) {
    return std::apply(f, arguments);
  } else {
    return f(arguments);
  }
}

/// The result of `call`, with an empty tuple for void.
template <class Call>
auto result_of(const Call& call) {
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
    return std::tuple<>();
  } else {
    using Result = ResultOf<decltype(call())>;
    static_assert(Tree<Result>,
                  "the function must return a Tensor; a vector, tuple, pair or array of them; a "
                  "struct with visit_state; or nothing");
    return Result(call());
  }
}

/// Throws if the two show the very same handle.
SINTER_API void refuse_shared_handles(TreeView tree, TreeView copy);

/// A copy that a transform may put other tensors into without changing `tree`.
template <Tree T>
T copy_of(const T& tree) {
  T copy = tree;
  if constexpr (!std::is_same_v<T, Tensor>) refuse_shared_handles(tree, copy);
  return copy;
}

/// The tensors of `trees` in order, without the empty handles.
SINTER_API std::vector<Tensor> tensors_of(const State& trees);

}  // namespace sinter::detail
