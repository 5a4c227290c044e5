#include "graph/io/graph_json/literal_text.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "graph/support/fail.h"

namespace sinter::ir::graph_json {
namespace {

template <class T>
std::optional<T> parse_whole(std::string_view spelling, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(spelling.begin(), spelling.end(), value, base...);
  if (error != std::errc() || end != spelling.end()) return std::nullopt;
  return value;
}

/// With as few digits as give `value` back.
std::string shortest_decimal(Scalar value) {
  const double exact = value.to_double();
  if (std::abs(exact) < 1e6 && exact == std::floor(exact)) return text("{:.1f}", exact);
  for (int digits = 1;; ++digits) {
    std::string decimal = text("{:.{}g}", exact, digits);
    const std::optional<double> back = parse_whole<double>(decimal);
    if (digits == 17 || (back && Scalar::of(*back, value.dtype) == value)) return decimal;
  }
}

template <class T>
std::optional<Scalar> parse_integer(std::string_view spelling, DType dtype) {
  const std::optional<T> whole = parse_whole<T>(spelling);
  if (!whole) return std::nullopt;
  const Scalar value = Scalar::of(*whole, dtype);
  if (value.cast(dtype_of<T>()) != Scalar::of(*whole)) return std::nullopt;
  return value;
}

}  // namespace

std::string literal_json(Scalar value) {
  const double number = value.to_double();
  if (value.dtype == boolean) return value.bits != 0 ? "true" : "false";
  if (is_integer(value.dtype)) {
    const std::string digits = is_signed_integer(value.dtype) ? std::to_string(value.to_int64())
                                                              : std::to_string(value.bits);
    return std::abs(number) < 0x1p53 ? digits : text("\"{}\"", digits);
  }
  for (const char* name : {"inf", "-inf", "nan", "-0"}) {
    if (parse_literal(name, value.dtype) == value) return text("\"{}\"", name);
  }
  return std::isnan(number) ? text("\"{:#x}\"", value.bits) : shortest_decimal(value);
}

std::optional<Scalar> parse_literal(std::string_view spelling, DType dtype) {
  if (dtype == boolean) return std::nullopt;
  if (is_signed_integer(dtype)) return parse_integer<std::int64_t>(spelling, dtype);
  if (is_unsigned_integer(dtype)) return parse_integer<std::uint64_t>(spelling, dtype);
  if (spelling.starts_with("0x")) {
    const std::optional<std::uint64_t> bits = parse_whole<std::uint64_t>(spelling.substr(2), 16);
    if (!bits || (dtype != f64 && *bits >> (size_of(dtype) * 8) != 0)) return std::nullopt;
    return Scalar{dtype, *bits};
  }
  if (spelling == "nan") return Scalar::of(std::numeric_limits<double>::quiet_NaN(), dtype);
  const std::optional<double> number = parse_whole<double>(spelling);
  if (!number) return std::nullopt;
  return Scalar::of(*number, dtype);
}

}  // namespace sinter::ir::graph_json
