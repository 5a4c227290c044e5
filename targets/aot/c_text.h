#pragma once

#include <set>
#include <string>
#include <string_view>

/// Names from a model, made into C that they cannot break out of.
namespace sinter::targets::aot {

bool is_identifier(std::string_view name);
/// With its quotes.
std::string string_literal(std::string_view contents);
/// Fit to stand within one line of a block comment.
std::string comment_text(std::string_view contents);

/// Makes identifiers that differ from each other.
class Identifiers {
 public:
  /// Starts with `prefix`, which keeps it apart from keywords and from the program's macros.
  std::string make(std::string_view prefix, std::string_view name);

 private:
  std::set<std::string> taken_;
};

}  // namespace sinter::targets::aot
