#pragma once

#include <sinter/detail/region.h>

#include <utility>
#include <vector>

/// Branches and loops that are part of the graph. Each function that they are given is traced:
/// it may capture tensors, but may neither assign to those nor read a value that depends on its own
/// arguments. Arguments and results are tensors or other trees.
namespace sinter {

struct ScanOptions {
  /// Starts at the last position. What is collected keeps the order of the sequence.
  bool reverse = false;
  SourceLocation location = SourceLocation::current();
};

namespace detail {

SINTER_API Tensors cond(const Tensor& predicate, const FlatFunction& then,
                        const FlatFunction& otherwise, SourceLocation location);
SINTER_API Tensors while_loop(const FlatFunction& condition, const FlatFunction& body,
                              const Tensors& carries, SourceLocation location);
/// `step` takes the carries and then the elements, and gives the next carries and then its results.
SINTER_API Tensors scan(const FlatFunction& step, const Tensors& carries, const Tensors& sequences,
                        const ScanOptions& options);
/// The same for `count` steps that take no elements.
SINTER_API Tensors scan(const FlatFunction& step, const Tensors& carries, const Dim& count,
                        const ScanOptions& options);
/// 0, 1, ..., `count` - 1.
SINTER_API Tensor scan_positions(const Dim& count, const ScanOptions& options);
/// Throws unless a loop's function gave as many tensors as it carries.
SINTER_API Tensors same_count(const char* function, std::size_t carried, Tensors given);

}  // namespace detail

/// `then()` if `predicate`, one boolean, is true, and `otherwise()` if not. Only that one is run.
/// Their results must have the same dtypes and ranks. Where their extents differ, the branch that
/// is taken decides.
template <class Then, class Otherwise>
auto cond(const Tensor& predicate, Then&& then, Otherwise&& otherwise,
          SourceLocation location = SourceLocation::current()) {
  detail::Form<decltype(detail::result_of(then))> form;
  return form.fill(detail::cond(
      predicate, [&](const detail::Tensors&) { return form.keep(detail::result_of(then)); },
      [&](const detail::Tensors&) { return form.keep(detail::result_of(otherwise)); }, location));
}

/// Replaces `carry` by `body(carry)` for as long as `condition(carry)`, one boolean, is true.
/// Dtypes and ranks must stay the same. Extents may change; the functions are then traced again,
/// with symbols for those. It has forward derivatives only; `scan` has both kinds.
template <class Condition, class Body, Tree Carry>
Carry while_loop(Condition&& condition, Body&& body, Carry carry,
                 SourceLocation location = SourceLocation::current()) {
  detail::Form<Carry> form;
  return form.fill(detail::while_loop(
      [&](const detail::Tensors& given) { return detail::Tensors{condition(form.fill(given))}; },
      [&](const detail::Tensors& given) {
        return detail::same_count("while_loop", given.size(),
                                  detail::flatten(Carry(body(form.fill(given)))));
      },
      form.keep(std::move(carry)), location));
}

/// Goes along the first axis of `sequence`, whose extent may be symbolic. At each position,
/// `step(carry, element)` gives a pair: the next carry, and a result. `scan` gives the last carry,
/// and the results stacked along a new first axis. For no results, let `step` give `std::tuple()`.
/// If the carry changes its extents, it is a `while_loop`, with the derivatives of that.
template <class Step, Tree Carry, Tree Sequence>
auto scan(Step&& step, Carry carry, Sequence sequence, const ScanOptions& options = {}) {
  using Result =
      detail::ResultOf<std::tuple_element_t<1, std::invoke_result_t<Step&, Carry, Sequence>>>;
  const detail::Tensors carries = detail::flatten(carry);
  const detail::Tensors sequences = detail::flatten(sequence);
  detail::Form<std::pair<Carry, Sequence>> arguments;
  detail::Form<std::pair<Carry, Result>> results;
  arguments.keep({std::move(carry), std::move(sequence)});
  const auto flat_step = [&](const detail::Tensors& given) {
    auto [now, element] = arguments.fill(given);
    auto [next, result] = step(std::move(now), std::move(element));
    detail::same_count("scan", carries.size(), detail::flatten(Carry(next)));
    return results.keep({std::move(next), std::move(result)});
  };
  return results.fill(detail::scan(flat_step, carries, sequences, options));
}

/// The same for `count` steps, which may be symbolic. `step` takes the carry alone, or the carry
/// and the step's position, an i64.
template <class Step, Tree Carry>
auto scan(Step&& step, Carry carry, const Dim& count, const ScanOptions& options = {}) {
  if constexpr (std::is_invocable_v<Step&, Carry>) {
    using Result = detail::ResultOf<std::tuple_element_t<1, std::invoke_result_t<Step&, Carry>>>;
    detail::Form<Carry> argument;
    detail::Form<std::pair<Carry, Result>> results;
    const auto flat_step = [&](const detail::Tensors& given) {
      auto [next, result] = step(argument.fill(given));
      detail::same_count("scan", given.size(), detail::flatten(Carry(next)));
      return results.keep({std::move(next), std::move(result)});
    };
    return results.fill(detail::scan(flat_step, argument.keep(std::move(carry)), count, options));
  } else {
    return scan(step, std::move(carry), detail::scan_positions(count, options), options);
  }
}

}  // namespace sinter
