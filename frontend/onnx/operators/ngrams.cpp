#include <algorithm>

#include "frontend/onnx/operators/support.h"

namespace sinter::onnx {
namespace {

/// How often each of `grams` [count, size] is in each of `rows` [rows, length], as [rows, count].
Tensor occurrences(const Tensor& rows, const Tensor& grams, std::int64_t most_skipped) {
  const std::int64_t size = grams.shape(1).value();
  const Dim length = rows.shape(1);
  Tensor total = zeros({rows.shape(0), grams.shape(0)});
  const std::int64_t widest = size == 1 ? 0 : std::min(most_skipped, length.upper_bound());
  expect_at_most(widest, most_unrolled, "skipped items");
  for (std::int64_t skipped = 0; skipped <= widest; ++skipped) {
    const Tensor places = expand_dims(arange(length), 1) + arange(size) * (skipped + 1);
    const Tensor found = expand_dims(take(rows, minimum(places, length - 1), 1), 2) == grams;
    total = total + sum(all(found && expand_dims(places < length, 1), 3), 1);
  }
  return total;
}

Tensor weighted_counts(const Node& node) {
  const Tensor rows = node[0].rank() == 1 ? expand_dims(node[0], 0) : with_rank(node[0], 2, 2);
  const Integers pool = node.integers("pool_int64s");
  const Integers columns = node.integers("ngram_indexes");
  Integers starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (columns.empty() || starts[0] != 0 || !std::ranges::is_sorted(starts))
    fail("its ngram_counts and ngram_indexes do not describe its pool");
  const Tensor all = tensor(pool, node.device());
  Tensors parts;
  for (std::int64_t size = 1; size < std::ssize(starts); ++size) {
    const std::int64_t count = (starts[size] - starts[size - 1]) / size;
    const Tensor grams = reshape(narrow(all, 0, starts[size - 1], count * size), {count, size});
    const bool is_wanted =
        size >= node.integer("min_gram_length") && size <= node.integer("max_gram_length");
    parts.push_back(is_wanted ? occurrences(rows, grams, node.integer("max_skip_count"))
                              : zeros({rows.shape(0), count}));
  }
  Tensor counts = concatenate(parts, 1);
  expect_count(columns.size(), counts.shape(1).value(), "ngram_indexes");
  const auto [is_capped, is_weighted] = node.choice<std::pair<bool, bool>>(
      "mode", {{"TF", {false, false}}, {"IDF", {true, true}}, {"TFIDF", {false, true}}});
  if (is_capped) counts = minimum(counts, 1);
  if (is_weighted && node.has("weights"))
    counts = counts * tensor(node.attribute("weights").numbers, node.device());
  const Tensor result =
      scatter_add(zeros({rows.shape(0), Dim(std::ranges::max(columns)) + 1}),
                  broadcast_to(tensor(columns, node.device()), counts.shape()), counts, 1);
  return node[0].rank() == 1 ? squeeze(result, 0) : result;
}

}  // namespace

Operators ngram_operators() {
  return {{"TfIdfVectorizer", weighted_counts,
           "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
           "pool_int64s weights"}};
}

}  // namespace sinter::onnx
