#include "targets/aot/c_text.h"

#include <algorithm>

#include "graph/support/fail.h"

namespace sinter::targets::aot {
namespace {

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool is_word_character(char c) {
  return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
}

/// Question marks make trigraphs.
bool is_plain(char c) {
  return c >= ' ' && c <= '~' && c != '\\' && c != '?';
}

std::string escaped(char c) {
  return text("\\{:03o}", static_cast<unsigned char>(c));
}

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && is_letter(name[0]) &&
         std::all_of(name.begin(), name.end(), is_word_character);
}

std::string string_literal(std::string_view contents) {
  std::string literal = "\"";
  for (const char c : contents) literal += is_plain(c) && c != '"' ? std::string(1, c) : escaped(c);
  return literal + '"';
}

std::string comment_text(std::string_view contents) {
  std::string comment;
  for (const char c : contents) {
    const char before = comment.empty() ? ' ' : comment.back();
    if ((before == '*' && c == '/') || (before == '/' && c == '*')) comment += ' ';
    comment += is_plain(c) ? std::string(1, c) : escaped(c);
  }
  return comment;
}

std::string Identifiers::make(std::string_view prefix, std::string_view name) {
  std::string stem(prefix);
  for (const char c : name) stem += is_word_character(c) ? c : '_';
  std::string identifier = stem;
  for (int count = 2; !taken_.insert(identifier).second; ++count) {
    identifier = text("{}_{}", stem, count);
  }
  return identifier;
}

}  // namespace sinter::targets::aot
