#pragma once

#include <sinter/sinter.h>

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "tests/support/compare.h"

namespace sinter::tests {

/// A function of one f32 vector of small whole numbers, whose values decide sizes.
struct FoundSizeCase {
  std::string name;
  std::function<Tensors(const Tensor&)> f;
  bool has_gradient = true;
};

inline Tensor count_of(const Tensor& x) {
  return full({}, x.elements(), {i64});
}

inline Tensor positives(const Tensor& x) {
  return x[x > 0];
}

inline std::vector<FoundSizeCase> found_size_cases() {
  using Pair = std::pair<Tensor, Tensor>;
  return {
      {"select", [](const Tensor& x) { return Tensors{positives(x) * 2}; }},
      {"one_mask_twice",
       [](const Tensor& x) { return Tensors{stack({x[x > 0], (x * x)[x > 0]}), sum(x[x < 0])}; }},
      {"equal_counts", [](const Tensor& x) { return Tensors{x[x > 0] * (-x)[-x < 0]}; }},
      {"assign",
       [](const Tensor& x) { return Tensors{index_put(x, x > 0, cumsum(positives(x), 0))}; }},
      {"nonzero_of_matrix",
       [](const Tensor& x) { return Tensors{argwhere(expand_dims(x, 1) > x + 3), x}; }},
      {"select_from_selection",
       [](const Tensor& x) {
         const Tensor first = positives(x);
         return Tensors{concatenate({first[first > 2], x[x < -1], first}, 0)};
       }},
      {"unique",
       [](const Tensor& x) {
         const UniqueAll found = unique_all(x);
         return Tensors{found.values, found.indices, found.inverse_indices, found.counts};
       }},
      {"repeat", [](const Tensor& x) { return Tensors{repeat(x, astype(abs(x), i32), 0)}; }},
      {"arange",
       [](const Tensor& x) {
         return Tensors{arange(sum(x), sum(abs(x)), 1.5), arange(count_nonzero(x))};
       }},
      {"slice_and_reshape",
       [](const Tensor& x) {
         const Dim rows = to_dim(count_nonzero(x > 0), {.most = x.shape(0)});
         const Tensor part = x[Slice{0, rows}];
         const Tensor square = expand_dims(part, 1) * part;
         return Tensors{matmul(square, square), reshape(square, {to_dim(count_of(part) * rows)}),
                        sort(part)};
       }},
      {"branches_of_two_lengths",
       [](const Tensor& x) {
         return Tensors{cond(
             sum(x) > 0, [&] { return concatenate({x, x * x}, 0); },
             [&] { return ones({2}) * sum(x); })};
       }},
      {"branch_that_selects",
       [](const Tensor& x) {
         const auto [a, b] = cond(
             sum(x) > 0, [&] { return Pair(positives(x), positives(x) + 1); },
             [&] { return Pair(x, x * 3); });
         return Tensors{a * b};
       }},
      {"branch_that_needs_an_element",
       [](const Tensor& x) {
         const Tensor some = positives(x);
         if (some.shape(0) == 0) return Tensors{sum(x)};
         return Tensors{
             cond(count_of(some) > 0, [&] { return some[0] * 2; }, [&] { return sum(x); })};
       }},
      {"loop_that_grows",
       [](const Tensor& x) {
         const auto step = [&](const Pair& now) {
           return Pair(now.first + 1,
                       concatenate({now.second, expand_dims(sum(now.second) / 8, 0)}, 0));
         };
         return Tensors{
             while_loop([&](const Pair& now) { return now.first < count_nonzero(x > 2); }, step,
                        Pair(zeros({}, {i64}), x))
                 .second};
       },
       false},
      {"loop_that_shrinks_and_swaps",
       [](const Tensor& x) {
         const auto step = [](const Pair& now) {
           return Pair(now.second, positives(now.first - 1));
         };
         const Pair last = while_loop([](const Pair& now) { return any(now.first > 1); }, step,
                                      Pair(x, x[x < 4]));
         return Tensors{last.first, last.second};
       },
       false},
      {"scan_that_selects",
       [](const Tensor& x) {
         const auto step = [&](const Tensor& total, const Tensor& one) {
           const Tensor above = sum(square(x[x > one]));
           return Pair(total + above, above);
         };
         const auto [total, each] = scan(step, zeros({}), positives(x));
         return Tensors{total, each};
       }},
      {"scan_that_grows",
       [](const Tensor& x) {
         const auto step = [](const Tensor& seen, const Tensor& one) {
           return Pair(concatenate({seen, expand_dims(one, 0)}, 0), sum(seen));
         };
         const auto [seen, sums] = scan(step, zeros({0}), x, {.reverse = true});
         return Tensors{seen, sums};
       },
       false},
      {"checkpoint",
       [](const Tensor& x) {
         return Tensors{checkpoint([](const Tensor& y) { return square(positives(y)); })(x) + 1};
       }},
      {"mapped",
       [](const Tensor& x) {
         const auto scaled = [&](const Tensor& factor) { return positives(x) * factor; };
         return Tensors{vmap(scaled)(x[x < 0])};
       }},
      {"suppression",
       [](const Tensor& x) {
         const Tensor at = astype(arange(x.shape(0)), f32) / 4;
         return Tensors{nms(stack({at, x / 4, at + 2, x / 4 + 2}, 1), x, 0.5), x};
       }},
  };
}

/// Vectors of one length, of which a mask `x > 0` selects some, none and all.
inline Tensors found_size_inputs(std::int64_t length) {
  const Tensor mixed = small_integers({length}, f32, 3);
  return {mixed, -abs(mixed), abs(mixed) + 1};
}

}  // namespace sinter::tests
