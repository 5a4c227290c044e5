#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ostream>

#include "graph/support/fail.h"
#include "graph/types/polynomial.h"
#include "graph/types/symbolic.h"

namespace sinter {
namespace {

std::string atom_text(const ir::Atom& atom) {
  static constexpr std::array functions{"", "floordiv", "min", "max"};
  if (atom.kind == ir::Atom::Kind::symbol) return atom.name;
  return text("{}({}, {})", functions[static_cast<int>(atom.kind)], atom.left, atom.right);
}

class DimParser {
 public:
  DimParser(std::string_view source, const std::vector<Dim>& symbols)
      : source_(source), rest_(source), symbols_(symbols) {}

  Dim parse() {
    const Dim result = sum(0);
    skip_spaces();
    if (!rest_.empty()) reject("unexpected text after the expression");
    return result;
  }

 private:
  // A short text could otherwise overflow the stack, or multiply out to millions of terms.
  static constexpr int max_nesting = 32;
  static constexpr std::size_t max_terms = 1024;
  static constexpr int max_factors = 16;

  [[noreturn]] void reject(std::string_view cause) const {
    fail("cannot read the dimension \"{}\": {}", source_.substr(0, 200), cause);
  }

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool take(char token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char token) {
    if (!take(token)) reject(text("expected '{}'", token));
  }

  Dim sum(int depth) {
    if (depth > max_nesting) reject("it is nested too deeply");
    Dim total = take('-') ? -product(depth) : product(depth);
    for (std::size_t terms = 1; terms <= max_terms; ++terms) {
      if (take('+')) {
        total = total + product(depth);
      } else if (take('-')) {
        total = total - product(depth);
      } else {
        return total;
      }
    }
    reject("it has too many terms");
  }

  Dim product(int depth) {
    Dim total = factor(depth);
    for (int factors = 1; take('*'); ++factors) {
      if (factors == max_factors) reject("a term has too many factors");
      total = total * factor(depth);
      if (ir::terms_of(total).size() > max_terms) reject("it has too many terms");
    }
    return total;
  }

  Dim factor(int depth) {
    skip_spaces();
    const auto* const end = std::find_if(rest_.begin(), rest_.end(), [](unsigned char c) {
      return std::isalnum(c) == 0 && c != '_';
    });
    const std::string_view word(rest_.begin(), end);
    rest_.remove_prefix(word.size());
    if (word.empty()) reject("expected a number or a name");
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) return number(word);
    if (take('(')) return call(word, depth);
    for (const Dim& symbol : symbols_) {
      if (to_string(symbol) == word) return symbol;
    }
    reject(text("{} is not a declared symbol", word));
  }

  Dim number(std::string_view word) const {
    std::int64_t value = 0;
    const auto parsed = std::from_chars(word.begin(), word.end(), value);
    if (parsed.ec != std::errc() || parsed.ptr != word.end()) reject("bad number");
    return value;
  }

  Dim call(std::string_view function, int depth) {
    const Dim left = sum(depth + 1);
    expect(',');
    const Dim right = sum(depth + 1);
    expect(')');
    if (function == "floordiv") return left / right;
    if (function == "min") return min(left, right);
    if (function == "max") return max(left, right);
    reject(text("unknown function {}", function));
  }

  std::string_view source_;
  std::string_view rest_;
  const std::vector<Dim>& symbols_;
};

}  // namespace

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string result;
  for (const ir::Monomial& term : ir::terms_of(dim)) {
    const bool negative = term.coefficient < 0;
    result += result.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::string product = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    for (const ir::Atom* factor : term.factors) product += "*" + atom_text(*factor);
    result += product.starts_with("1*") ? product.substr(2) : product;
  }
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Dim& dim) {
  return stream << to_string(dim);
}

Dim ir::parse_dim(std::string_view expression, const std::vector<Dim>& symbols) {
  return DimParser(expression, symbols).parse();
}

}  // namespace sinter
