#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/support/fail.h"
#include "graph/types/symbolic.h"
#include "tests/random/recipe.h"

namespace sinter::tests {

/// A tensor, and its name in the program's listing.
struct Value : Tensor {
  std::string name;
};

/// A parameter of an operation, and how it is written in C++.
template <class T>
struct Spelled {
  T value;
  std::string code;
  operator const T&() const { return value; }
};

template <class T>
std::string code_of(const T& value) {
  if constexpr (std::is_same_v<T, Value>) {
    return value.name;
  } else if constexpr (std::is_same_v<T, DType>) {
    return value == boolean ? "boolean" : to_string(value);
  } else if constexpr (requires { value.code; }) {
    return value.code;
  } else if constexpr (requires { value.begin(); }) {
    std::string list;
    for (const auto& element : value) list += (list.empty() ? "" : ", ") + code_of(element);
    return "{" + list + "}";
  } else {
    return text("{}", value);
  }
}

/// An input that a step asked for.
struct Wanted {
  DType dtype = f32;
  Shape shape;
  Fill fill = Fill::whole;
  std::uint64_t seed = 0;
  /// It is captured, as weights are, and is no argument.
  bool is_stored = false;
};

/// What steps record with: it supplies their choices and inputs, and lists what they do.
class Recorder : public Dice {
 public:
  /// Gives input `number`.
  using Supply = std::function<Tensor(std::size_t number, const Wanted& input)>;
  Recorder(const Recipe& recipe, Supply supply);

  /// Gives the outputs, and after them the next state, if there is one.
  std::vector<Value> record();

  Value input(const Shape& shape, DType dtype, std::optional<Fill> fill = std::nullopt);
  /// Stored, unless its shape is symbolic.
  Value weights(const Shape& shape, DType dtype, std::optional<Fill> fill = std::nullopt);

  /// Names and lists `result`. `code` is its expression, in which each of the comma-separated
  /// `names` stands for one of `values`.
  template <class... T>
  Value let(const Tensor& result, const char* code, const char* names, const T&... values) {
    return list(result, substituted(code, names, {code_of(values)...}));
  }

  /// The greatest value that `extent` takes.
  std::int64_t most(const Dim& extent) const;
  /// Tells it that for an extent which values have decided.
  void note_size(const Dim& extent, std::int64_t most);
  /// False if the program has a derivative that a loop of unknown length lacks.
  bool may_loop() const { return recipe_.derivative != Derivative::reverse; }
  /// How many times `elements` fit in a value.
  std::int64_t room(const Dim& elements) const;

  std::int64_t greatest_found_size() const { return greatest_found_size_; }
  const std::vector<Wanted>& wanted() const { return wanted_; }
  const std::string& listing() const { return listing_; }

 private:
  static std::string substituted(std::string_view code, std::string_view names,
                                 const std::vector<std::string>& values);
  Value list(const Tensor& result, const std::string& code);
  Value take(Wanted input, const char* kind);
  Fill some_fill();

  const Recipe& recipe_;
  Supply supply_;
  ir::Bindings greatest_;
  std::vector<Wanted> wanted_;
  std::string listing_;
  int values_ = 0;
  std::int64_t greatest_found_size_ = 0;
};

/// Records `expression` with the Recorder `r`. The variables in it follow, for the listing.
#define LET(expression, ...) r.let(expression, #expression, #__VA_ARGS__, __VA_ARGS__)

/// The shape of the first input.
Shape first_shape(const Recipe& recipe);
bool keeps_state(const Recipe& recipe);

}  // namespace sinter::tests
