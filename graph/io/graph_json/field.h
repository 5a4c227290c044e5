#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/io/graph_json/parse.h"
#include "graph/support/fail.h"

namespace sinter::ir::graph_json {

/// A value, with the key that leads to it for messages. A key whose value is null is absent.
class Field {
 public:
  Field(const Json& value, std::string_view key) : value_(value), key_(key) {}

  const Json& json() const { return value_; }
  [[noreturn]] void reject(std::string_view expected) const {
    fail("expected {} for \"{}\", got {}", expected, key_,
         value_.dump(-1, ' ', true).substr(0, 80));
  }

  std::optional<Field> find(const char* key) const {
    if (!value_.is_object()) reject("an object");
    const auto found = value_.find(key);
    if (found == value_.end() || found->is_null()) return std::nullopt;
    return Field(*found, key);
  }
  Field operator[](const char* key) const {
    const std::optional<Field> found = find(key);
    if (!found) fail("\"{}\" is missing", key);
    return *found;
  }

  std::vector<Field> items() const {
    if (!value_.is_array()) reject("a list");
    std::vector<Field> items;
    items.reserve(value_.size());
    for (const Json& item : value_) items.emplace_back(item, key_);
    return items;
  }
  std::vector<Field> items_if_present(const char* key) const {
    const std::optional<Field> list = find(key);
    return list ? list->items() : std::vector<Field>();
  }

  const std::string& string() const {
    if (!value_.is_string()) reject("a string");
    return value_.get_ref<const std::string&>();
  }
  std::string string_or_empty(const char* key) const {
    const std::optional<Field> found = find(key);
    return found ? found->string() : "";
  }

  bool flag() const {
    if (!value_.is_boolean()) reject("true or false");
    return value_.get<bool>();
  }

  template <class T>
  T integer() const {
    const auto narrow = [&](auto whole) {
      if (!std::in_range<T>(whole)) reject("a whole number in range");
      return static_cast<T>(whole);
    };
    if (value_.is_number_unsigned()) return narrow(value_.get<std::uint64_t>());
    if (value_.is_number_integer()) return narrow(value_.get<std::int64_t>());
    // Some tools write 3 as 3.0.
    const double number = value_.is_number() ? value_.get<double>() : NAN;
    if (number != std::floor(number) || std::abs(number) >= 0x1p53) reject("a whole number");
    return narrow(static_cast<std::int64_t>(number));
  }

  template <class Enum>
  Enum choice(const auto& names) const {
    const auto found = std::find(names.begin(), names.end(), string());
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    std::string choices;
    for (const char* name : names) choices += text("{}{}", choices.empty() ? "" : ", ", name);
    reject("one of " + choices);
  }

 private:
  const Json& value_;
  std::string_view key_;
};

}  // namespace sinter::ir::graph_json
