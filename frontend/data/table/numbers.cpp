#include "frontend/data/table/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "frontend/data/table/table.h"
#include "graph/support/fail.h"

namespace sinter::data::table {
namespace {

constexpr std::string_view no_break_space = "\u00A0";

bool take_prefix(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& rest) {
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  rest.remove_prefix(digits.size());
  return digits;
}

template <class Number>
std::optional<Number> whole_number(const std::string& plain) {
  Number number{};
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  return error == std::errc() && end == plain.data() + plain.size() ? std::optional(number)
                                                                    : std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view cell) {
  if (cell == "true" || cell == "True" || cell == "TRUE") return true;
  if (cell == "false" || cell == "False" || cell == "FALSE") return false;
  return std::nullopt;
}

}  // namespace

std::string_view trimmed(std::string_view cell) {
  while (take_prefix(cell, " ") || take_prefix(cell, "\t") || take_prefix(cell, no_break_space)) {
  }
  while (cell.ends_with(' ') || cell.ends_with('\t') || cell.ends_with(no_break_space))
    cell.remove_suffix(cell.ends_with(no_break_space) ? no_break_space.size() : 1);
  return cell;
}

std::optional<Value> parse_number(std::string_view cell, char mark) {
  constexpr std::size_t longest = 400;
  if (cell.size() > longest) return std::nullopt;
  std::string_view rest = cell;
  std::string plain = take_prefix(rest, "-") || take_prefix(rest, "\u2212") ? "-" : "";
  if (plain.empty()) take_prefix(rest, "+");
  if (rest.starts_with('-')) return std::nullopt;
  const std::string_view first = take_digits(rest);
  plain += first;
  if (!rest.empty() && !first.empty() && first.size() <= 3 && first[0] != '0') {
    for (const std::string_view separator :
         {mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"}) {
      if (!rest.starts_with(separator)) continue;
      while (take_prefix(rest, separator)) {
        const std::string_view group = take_digits(rest);
        if (group.size() != 3) return std::nullopt;
        plain += group;
      }
      break;
    }
  }
  if (rest.empty()) {
    if (const auto integer = whole_number<std::int64_t>(plain))
      return Value{Value::Kind::integer, *integer, 0, cell};
  }
  if (take_prefix(rest, {&mark, 1})) plain += '.';
  if (rest.find('.') != std::string_view::npos) return std::nullopt;
  const std::optional<double> real = whole_number<double>(plain += rest);
  return real ? std::optional(Value{Value::Kind::real, 0, *real, cell}) : std::nullopt;
}

bool Survey::is_missing(std::string_view cell) const {
  return cell.empty() || std::ranges::find(*missing_, cell) != missing_->end();
}

void Survey::add_number(bool is_integer) {
  ++cells_;
  for (Reading& reading : readings_) {
    ++reading.numbers;
    reading.has_fractions = reading.has_fractions || !is_integer;
  }
}

void Survey::add(std::string_view cell, std::int64_t place) {
  if (is_missing(cell)) return;
  ++cells_;
  if (parse_boolean(cell)) ++booleans_;
  const bool has_mark = cell.find_first_of(".,") != std::string_view::npos;
  const std::optional<Value> with_point = parse_number(cell, '.');
  const std::array numbers{with_point, has_mark ? parse_number(cell, ',') : with_point};
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Reading& reading = readings_[i];
    if (numbers[i]) {
      ++reading.numbers;
      reading.has_fractions = reading.has_fractions || numbers[i]->kind == Value::Kind::real;
      reading.sum_before_last += std::exchange(reading.last, numbers[i]->as_real());
    } else if (!reading.other) {
      reading.other = {place, std::string(cell)};
    }
  }
  const auto has_comma = [](std::string_view each) {
    return each.find(',') != std::string_view::npos;
  };
  if (has_mark && numbers[0] && numbers[1] &&
      (!ambiguous_ || (has_comma(cell) && !has_comma(ambiguous_->cell))))
    ambiguous_ = {place, std::string(cell)};
}

bool Survey::ends_in_its_sum() const {
  return std::ranges::any_of(readings_, [](const Reading& reading) {
    // A sheet adds the numbers before it rounds them.
    return reading.numbers > 2 &&
           std::abs(reading.sum_before_last - reading.last) < 1e-3 * std::abs(reading.last);
  });
}

std::optional<char> Survey::shown_mark() const {
  if (readings_[0].other.has_value() == readings_[1].other.has_value()) return std::nullopt;
  return readings_[0].other ? ',' : '.';
}

Column Survey::finish(std::string name, std::optional<char> given, std::optional<char> usual,
                      bool assumes_point) {
  using enum Column::Content;
  const std::int64_t lead = readings_[0].numbers - readings_[1].numbers;
  mark_ = given.value_or(lead > 0 ? '.' : lead < 0 ? ',' : usual.value_or('.'));
  const Reading& reading = readings_[mark_ == '.' ? 0 : 1];
  // A few words among numbers are mistakes. A few numbers among words are words.
  content_ = cells_ > 0 && booleans_ == cells_      ? boolean
             : 2 * reading.numbers < cells_         ? Column::Content::text
             : reading.has_fractions || cells_ == 0 ? real
                                                    : integer;
  Column column{std::move(name), content_};
  if (content_ == boolean) return column;
  if (reading.other) {
    column.flaw =
        sinter::text("{} {} has {}. Correct it, or read the column with as_classes or as_bytes",
                     unit_, reading.other->place, in_quotes(reading.other->cell));
  } else if (ambiguous_ && !given && lead == 0 && !usual &&
             (!assumes_point || ambiguous_->cell.find(',') != std::string::npos)) {
    column.flaw = sinter::text(
        "{} {} has {}, whose mark may stand before decimals or between thousands. Give the "
        "decimal_mark",
        unit_, ambiguous_->place, in_quotes(ambiguous_->cell));
  }
  return column;
}

Value Survey::read(std::string_view cell) const {
  const Value as_text{.kind = Value::Kind::bytes, .bytes = cell};
  if (content_ == Column::Content::text) return as_text;
  cell = trimmed(cell);
  if (is_missing(cell)) return {.bytes = cell};
  if (content_ == Column::Content::boolean)
    return {Value::Kind::integer, parse_boolean(cell).value_or(false) ? 1 : 0, 0, cell};
  return parse_number(cell, mark_).value_or(as_text);
}

}  // namespace sinter::data::table
