#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/types/scalar.h"

/// Literals as text that keeps every bit, also through tools that read each number as a double.
namespace sinter::ir::graph_json {

/// A JSON boolean or number where one is exact, and otherwise a JSON string.
std::string literal_json(Scalar value);

/// Reads the contents of such a string.
std::optional<Scalar> parse_literal(std::string_view spelling, DType dtype);

}  // namespace sinter::ir::graph_json
