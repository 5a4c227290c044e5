#include <sinter/control_flow.h>
#include <sinter/ops.h>
#include <sinter/train/metrics.h>

#include <algorithm>
#include <unordered_map>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"
#include "frontend/train/quotient.h"
#include "graph/support/utf8.h"

namespace sinter::train {
namespace {

using namespace frontend;
using Tokens = std::vector<std::int64_t>;

constexpr std::int64_t no_token = -1;

std::u32string code_points_of(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const std::optional<char32_t> code = take_code_point(text);
    if (!code) refuse("expected UTF-8, got a text with other bytes");
    codes += *code;
  }
  return codes;
}

Metric error_rate_of(const std::vector<std::string>& predictions,
                     const std::vector<std::string>& targets,
                     const std::function<Tokens(const std::u32string&)>& tokens_of) {
  if (predictions.size() != targets.size())
    refuse("expected a prediction for each of {} targets, got {}", targets.size(),
           predictions.size());
  const auto padded = [&](const std::vector<std::string>& texts) {
    std::vector<Tokens> rows;
    std::size_t longest = 1;
    for (const std::string& each : texts)
      longest = std::max(longest, rows.emplace_back(tokens_of(code_points_of(each))).size());
    // So that a few plans serve all batches.
    longest = std::bit_ceil(longest);
    Tokens all(rows.size() * longest, no_token);
    for (std::size_t i = 0; i < rows.size(); ++i) std::ranges::copy(rows[i], &all[i * longest]);
    return tensor(all, {rows.size(), longest}, Device::cpu());
  };
  return token_error_rate(padded(predictions), padded(targets), no_token);
}

}  // namespace

Metric token_error_rate(const Tensor& predictions, const Tensor& targets, IgnoreIndex padding) {
  const OpCall call("token_error_rate", SourceLocation{});
  const auto is_tokens = [](const Tensor& x) { return is_integer(x.dtype()) && x.rank() == 2; };
  if (!is_tokens(predictions) || !is_tokens(targets) || predictions.shape(0) != targets.shape(0)) {
    refuse("expected integers of [batch, length] on both sides, got {} and {}",
           type_of(predictions), type_of(targets));
  }
  const auto counts = [&](const Tensor& tokens) {
    return padding ? tokens != *padding : ones_like(tokens, boolean);
  };
  const Tensor wanted = as_dtype(targets, i64);
  // A row of Levenshtein's table has an entry for each start of the target, from the empty one on.
  const Tensor lengths = pad(cumsum(counts(wanted), 1), {{0, 0}, {1, 0}});
  const auto step = [&](const Tensor& row, const Tensor& token) {
    const Tensor replaced = slice_along(row, 1, 0, wanted.shape(1)) + (wanted != token);
    const Tensor direct = minimum(row + 1, pad(replaced, {{0, 0}, {1, 0}}, INT32_MAX));
    // Insertions run along the row, each at a cost of 1.
    return std::pair(where(counts(token), cummin(direct - lengths, 1) + lengths, row),
                     std::tuple());
  };
  const Tensor last =
      scan(step, lengths, expand_dims(transpose(as_dtype(predictions, i64)), 2)).first;
  const auto total = [&](const Tensor& rows) {
    return sum(slice_along(rows, 1, wanted.shape(1), 1));
  };
  return {stack({total(last), total(lengths)}), quotient_rule()};
}

Metric word_error_rate(const std::vector<std::string>& predictions,
                       const std::vector<std::string>& targets) {
  const OpCall call("word_error_rate", SourceLocation{});
  constexpr std::u32string_view spaces =
      U" \t\n\v\f\r\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"
      U"\u200A\u2028\u2029\u202F\u205F\u3000";
  std::unordered_map<std::u32string, std::int64_t> numbers;
  return error_rate_of(predictions, targets, [&](const std::u32string& line) {
    Tokens words;
    for (std::size_t start = line.find_first_not_of(spaces); start != std::u32string::npos;) {
      const std::size_t end = line.find_first_of(spaces, start);
      words.push_back(
          numbers.emplace(line.substr(start, end - start), numbers.size()).first->second);
      start = line.find_first_not_of(spaces, end);
    }
    return words;
  });
}

Metric char_error_rate(const std::vector<std::string>& predictions,
                       const std::vector<std::string>& targets) {
  const OpCall call("char_error_rate", SourceLocation{});
  return error_rate_of(predictions, targets,
                       [](const std::u32string& line) { return Tokens(line.begin(), line.end()); });
}

}  // namespace sinter::train
