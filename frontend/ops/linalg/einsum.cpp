#include <sinter/ops.h>

#include <algorithm>
#include <functional>
#include <map>

#include "frontend/ops/support/primitives.h"
#include "frontend/ops/support/promotion.h"

namespace sinter {
namespace {

using namespace frontend;

/// A letter, or a negative number for an axis of "...", counted from its end.
using Label = int;
using Labels = std::vector<Label>;

bool contains(const Labels& labels, Label label) {
  return std::ranges::count(labels, label) > 0;
}

int position_of(const Labels& labels, Label label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

/// `unnamed` says how many axes "..." stands for, given how many letters there are.
Labels parse_term(std::string_view term, const std::function<int(int)>& unnamed) {
  const std::size_t dots = term.find("...");
  std::string letters(term);
  if (dots != std::string_view::npos) letters.erase(dots, 3);
  if (!std::ranges::all_of(letters, [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; })) {
    refuse("expected letters and at most one \"...\", got \"{}\"", term);
  }
  Labels labels(letters.begin(), letters.end());
  for (int i = 1; dots != std::string_view::npos && i <= unnamed(static_cast<int>(letters.size()));
       ++i) {
    labels.insert(labels.begin() + static_cast<std::ptrdiff_t>(dots), -i);
  }
  return labels;
}

struct Term {
  Tensor tensor;
  Labels labels;

  /// With its axes in the order of `groups`, each merged into one.
  Tensor arranged(const std::vector<Labels>& groups) const {
    std::vector<int> order;
    Shape merged;
    for (const Labels& group : groups) {
      Dim extent = 1;
      for (const Label label : group)
        extent = extent * tensor.shape(order.emplace_back(position_of(labels, label)));
      merged.push_back(extent);
    }
    return reshaped(permuted(tensor, order), merged);
  }
};

class Contraction {
 public:
  Contraction(std::string equation, const std::vector<Tensor>& operands)
      : dtype_(result_dtype(operands)) {
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    std::string_view rest = std::string_view(equation).substr(0, arrow);
    if (std::ranges::count(rest, ',') + 1 != std::ssize(operands)) {
      refuse("expected a term for each of {} operands, got \"{}\"", operands.size(), rest);
    }
    for (const Tensor& operand : operands) {
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(term.size() + 1, rest.size()));
      add_term(term, operand);
    }
    choose_output(arrow == std::string::npos ? std::nullopt
                                             : std::optional(equation.substr(arrow + 2)));
  }

  Tensor run() {
    for (Term& term : terms_) drop_repeats(term);
    while (terms_.size() > 1) multiply_cheapest_pair();
    sum_own_labels(0);
    std::vector<Labels> groups;
    for (const Label label : output_)
      groups.push_back(contains(terms_[0].labels, label) ? Labels{label} : Labels{});
    return as_dtype(terms_[0].arranged(groups), dtype_);
  }

 private:
  void add_term(std::string_view text, const Tensor& operand) {
    const Labels labels = parse_term(text, [&](int letters) { return operand.rank() - letters; });
    if (std::ssize(labels) != operand.rank())
      refuse("\"{}\" does not fit the shape {}", text, operand.shape());
    for (int axis = 0; axis < operand.rank(); ++axis) {
      Dim& extent = extents_.try_emplace(labels[axis], 1).first->second;
      if (extent == 1) extent = operand.shape(axis);
      if (extent != operand.shape(axis) && operand.shape(axis) != 1) {
        refuse("axis {} of \"{}\" is {}, but {} elsewhere", axis, text, operand.shape(axis),
               extent);
      }
    }
    terms_.push_back({as_dtype(operand, dtype_ == boolean ? i64 : dtype_), labels});
  }

  void choose_output(const std::optional<std::string>& given) {
    const int unnamed = extents_.empty() ? 0 : std::max(-extents_.begin()->first, 0);
    if (given) output_ = parse_term(*given, [&](int) { return unnamed; });
    for (const Label label : output_) {
      if (!extents_.contains(label) || std::ranges::count(output_, label) > 1) {
        refuse("expected distinct labels of the operands after the arrow, got \"{}\"", *given);
      }
    }
    for (const auto& [label, extent] : extents_) {
      std::ptrdiff_t uses = 0;
      for (const Term& term : terms_) uses += std::ranges::count(term.labels, label);
      if (!given && (label < 0 || uses == 1)) output_.push_back(label);
    }
  }

  /// Takes diagonals, and removes the axes of one element, which broadcast.
  static void drop_repeats(Term& term) {
    for (int axis = static_cast<int>(term.labels.size()) - 1; axis >= 0; --axis) {
      const Label label = term.labels[axis];
      const int first = position_of(term.labels, label);
      if (first != axis) {
        if (term.tensor.shape(first) != term.tensor.shape(axis)) {
          refuse("expected equal extents for a repeated label, got {}", term.tensor.shape());
        }
        term.tensor = moveaxis(diagonal(term.tensor, 0, first, axis), -1, first);
      } else if (term.tensor.shape(axis) == 1) {
        term.tensor = squeeze(term.tensor, axis);
      } else {
        continue;
      }
      term.labels.erase(term.labels.begin() + axis);
    }
  }

  bool is_needed(Label label, std::size_t first, std::size_t second) const {
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second && contains(terms_[i].labels, label)) return true;
    }
    return contains(output_, label);
  }

  void sum_own_labels(std::size_t index) {
    Term& term = terms_[index];
    std::vector<int> axes;
    for (const Label label : term.labels) {
      if (!is_needed(label, index, index)) axes.push_back(position_of(term.labels, label));
    }
    term.tensor = reduced(ir::Reduction::sum, term.tensor, axes, KeepDims::no);
    std::erase_if(term.labels, [&](Label label) { return !is_needed(label, index, index); });
  }

  double work_of(const Term& a, const Term& b) const {
    double work = 1;
    for (const auto& [label, extent] : extents_) {
      if (contains(a.labels, label) || contains(b.labels, label))
        work *= static_cast<double>(ir::estimate(extent));
    }
    return work;
  }

  void multiply_cheapest_pair() {
    for (std::size_t i = 0; i < terms_.size(); ++i) sum_own_labels(i);
    std::pair<std::size_t, std::size_t> best{0, 1};
    for (std::size_t j = 1; j < terms_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) {
        if (work_of(terms_[i], terms_[j]) < work_of(terms_[best.first], terms_[best.second]))
          best = {i, j};
      }
    }
    const Term& left = terms_[best.first];
    const Term& right = terms_[best.second];
    Labels batch;
    Labels rows;
    Labels summed;
    Labels columns = right.labels;
    for (const Label label : left.labels) {
      const bool is_shared = std::erase(columns, label) > 0;
      (!is_shared                                  ? rows
       : is_needed(label, best.first, best.second) ? batch
                                                   : summed)
          .push_back(label);
    }
    const Tensor product =
        matmul(left.arranged({batch, rows, summed}), right.arranged({batch, summed, columns}));
    Labels labels = batch;
    for (const Labels& more : {rows, columns})
      labels.insert(labels.end(), more.begin(), more.end());
    Shape shape;
    for (const Label label : labels) shape.push_back(extents_[label]);
    terms_[best.first] = {reshaped(product, shape), labels};
    terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(best.second));
  }

  DType dtype_;
  std::vector<Term> terms_;
  std::map<Label, Dim> extents_;
  Labels output_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              SourceLocation location) {
  const OpCall call("einsum", location);
  if (operands.empty()) refuse("expected at least one operand, got none");
  return Contraction(std::string(equation), operands).run();
}

}  // namespace sinter
