#include "graph/value_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "graph/support/fail.h"
#include "graph/support/log.h"
#include "graph/types/scalar.h"

namespace sinter::ir {
namespace {

// NumPy's defaults.
constexpr std::int64_t summary_threshold = 1000;
constexpr std::int64_t edge_items = 3;
constexpr std::size_t line_width = 75;
constexpr int max_decimals = 8;

/// Stands for the "..." between the edges of a summarized axis.
constexpr std::int64_t gap = -1;

using Words = std::vector<std::string>;

std::vector<std::int64_t> shown_positions(std::int64_t extent, bool is_summary) {
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < extent; ++i) {
    if (is_summary && i == edge_items && extent > 2 * edge_items) {
      positions.push_back(gap);
      i = extent - edge_items;
    }
    positions.push_back(i);
  }
  return positions;
}

/// The fewest decimals that give `value` back in its own dtype, up to `limit`.
int decimals_needed(double value, DType dtype, bool is_scientific, int limit) {
  for (int decimals = 0; decimals < limit; ++decimals) {
    const std::string word =
        is_scientific ? text("{:.{}e}", value, decimals) : text("{:.{}f}", value, decimals);
    double parsed = 0;
    std::from_chars(word.data(), word.data() + word.size(), parsed);
    if (Scalar::of(parsed, dtype).to_double() == value) return decimals;
  }
  return limit;
}

bool needs_exponent(const std::vector<double>& values, DType dtype) {
  double least = INFINITY;
  double greatest = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::fabs(value));
    greatest = std::max(greatest, std::fabs(value));
  }
  const auto rounded = [&](double value) { return Scalar::of(value, dtype).to_double(); };
  return greatest >= 1e8 || least < rounded(1e-4) || rounded(greatest / least) > 1e3;
}

std::string non_finite_word(double value) {
  if (std::isnan(value)) return "nan";
  return value < 0 ? "-inf" : "inf";
}

std::string positional_word(double value, DType dtype, int limit) {
  std::string word = text("{:#.{}f}", value, decimals_needed(value, dtype, false, limit));
  return word.erase(word.find_last_not_of('0') + 1);
}

/// Decimals that are not trailing zeros, which rounding to `max_decimals` may leave.
int scientific_decimals(double value, DType dtype) {
  const std::string word =
      text("{:#.{}e}", value, decimals_needed(value, dtype, true, max_decimals));
  return static_cast<int>(word.find_last_not_of('0', word.find('e') - 1) - word.find('.'));
}

/// Gives every exponent as many digits as the longest has.
void widen_exponents(Words& words) {
  const auto length = [](const std::string& word) {
    return word.size() - std::min(word.find('e'), word.size());
  };
  std::size_t longest = 0;
  for (const std::string& word : words) longest = std::max(longest, length(word));
  for (std::string& word : words) {
    if (length(word) > 0) word.insert(word.find('e') + 2, longest - length(word), '0');
  }
}

void align_right(Words& words) {
  std::size_t width = 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

/// Words whose decimal points line up once they are aligned on the right.
Words float_words(const std::vector<double>& values, DType dtype) {
  const bool is_scientific = needs_exponent(values, dtype);
  Words words;
  int decimals = 0;
  for (const double value : values) {
    words.push_back(std::isfinite(value) ? "" : non_finite_word(value));
    if (!std::isfinite(value)) continue;
    if (is_scientific) {
      decimals = std::max(decimals, scientific_decimals(value, dtype));
    } else {
      words.back() = positional_word(value, dtype, max_decimals);
      decimals = std::max(decimals, static_cast<int>(words.back().size() - words.back().find('.')));
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    if (is_scientific) {
      words[i] = text("{:#.{}e}", values[i], decimals);
    } else {
      words[i].resize(words[i].find('.') + decimals, ' ');
    }
  }
  widen_exponents(words);
  return words;
}

/// NumPy prints a value of rank 0 as Python prints a number: in full, and with no padding.
std::string lone_float_word(double value, DType dtype) {
  constexpr int all_decimals = 24;
  if (!std::isfinite(value)) return non_finite_word(value);
  if (value != 0 && (std::fabs(value) >= 1e16 || std::fabs(value) < 1e-4)) {
    return text("{:.{}e}", value, decimals_needed(value, dtype, true, all_decimals));
  }
  const std::string word = positional_word(value, dtype, all_decimals);
  return word.back() == '.' ? word + '0' : word;
}

double part_at(DType dtype, const void* elements, std::int64_t offset, int part) {
  const std::size_t bytes = size_of(part_dtype(dtype));
  return Scalar::load(part_dtype(dtype),
                      static_cast<const std::byte*>(elements) + (2 * offset + part) * bytes)
      .to_double();
}

/// With its sign, and with a "j" before any spaces that end it.
std::string imaginary_word(std::string word) {
  word.insert(word.find_last_not_of(' ') + 1, "j");
  return word.starts_with('-') ? word : '+' + word;
}

/// Each part is laid out by itself.
Words complex_words(DType dtype, const void* elements, const std::vector<std::int64_t>& offsets) {
  std::array<Words, 2> parts;
  for (const int part : {0, 1}) {
    std::vector<double> values;
    values.reserve(offsets.size());
    for (const std::int64_t offset : offsets)
      values.push_back(part_at(dtype, elements, offset, part));
    parts[part] = float_words(values, part_dtype(dtype));
  }
  for (std::string& word : parts[1]) word = imaginary_word(word);
  align_right(parts[1]);
  for (std::size_t i = 0; i < offsets.size(); ++i) parts[0][i] += parts[1][i];
  return parts[0];
}

std::string lone_complex_word(DType dtype, const void* element) {
  const auto word = [&](int part) {
    const std::string full = lone_float_word(part_at(dtype, element, 0, part), part_dtype(dtype));
    return full.substr(0, full.size() - (full.ends_with(".0") ? 2 : 0));
  };
  return word(0) == "0" ? word(1) + "j" : text("({}{})", word(0), imaginary_word(word(1)));
}

Words words_at(const TensorType& type, const void* elements,
               const std::vector<std::int64_t>& offsets) {
  const DType dtype = type.dtype;
  if (is_complex(dtype)) return complex_words(dtype, elements, offsets);
  std::vector<double> floats;
  Words words;
  for (const std::int64_t offset : offsets) {
    const Scalar value = Scalar::load(dtype, static_cast<const std::byte*>(elements) +
                                                 static_cast<std::size_t>(offset) * size_of(dtype));
    if (is_floating(dtype)) {
      floats.push_back(value.to_double());
    } else if (dtype == boolean) {
      words.emplace_back(value.bits == 0 ? "False" : type.shape.empty() ? "True" : " True");
    } else {
      words.push_back(dtype == u64 ? std::to_string(value.bits) : std::to_string(value.to_int64()));
    }
  }
  return is_floating(dtype) ? float_words(floats, dtype) : words;
}

class TextLayout {
 public:
  TextLayout(const TensorType& type, const void* elements) {
    const bool is_summary = type.shape.elements().value() > summary_threshold;
    std::vector<std::int64_t> offsets{0};
    for (const Dim& extent : type.shape) {
      shown_.push_back(shown_positions(extent.value(), is_summary));
      std::vector<std::int64_t> inner;
      for (const std::int64_t outer : offsets) {
        for (const std::int64_t position : shown_.back()) {
          if (position != gap) inner.push_back(outer * extent.value() + position);
        }
      }
      offsets = std::move(inner);
    }
    words_ = words_at(type, elements, offsets);
    align_right(words_);
  }

  std::string finish() {
    if (shown_.empty()) return words_[0];
    write_axis(0);
    return std::move(text_);
  }

 private:
  void write_axis(std::size_t axis) {
    const std::size_t rank = shown_.size();
    text_ += '[';
    for (const std::int64_t position : shown_[axis]) {
      if (axis + 1 == rank) {
        write_word(position == gap ? "..." : words_[next_word_++], position == 0);
        continue;
      }
      if (position != 0) start_line(rank - axis - 1, axis + 1);
      if (position == gap) {
        text_ += "...";
      } else {
        write_axis(axis + 1);
      }
    }
    text_ += ']';
  }

  void write_word(const std::string& word, bool is_first) {
    // Room is left for a closing bracket for each axis.
    const std::size_t needed = text_.size() - line_start_ + 1 + word.size() + shown_.size();
    if (!is_first && needed > line_width) {
      text_.erase(text_.find_last_not_of(' ') + 1);
      start_line(1, shown_.size());
    } else if (!is_first) {
      text_ += ' ';
    }
    text_ += word;
  }

  void start_line(std::size_t breaks, std::size_t indent) {
    text_.append(breaks, '\n');
    line_start_ = text_.size();
    text_.append(indent, ' ');
  }

  std::vector<std::vector<std::int64_t>> shown_;
  Words words_;
  std::size_t next_word_ = 0;
  std::string text_;
  std::size_t line_start_ = 0;
};

}  // namespace

std::string value_text(const TensorType& type, const void* elements) {
  if (type.shape.empty() && is_complex(type.dtype)) return lone_complex_word(type.dtype, elements);
  if (type.shape.empty() && is_floating(type.dtype))
    return lone_float_word(Scalar::load(type.dtype, elements).to_double(), type.dtype);
  return type.shape.elements() == 0 ? "[]" : TextLayout(type, elements).finish();
}

void print_value(std::string_view label, const TensorType& type, const void* elements) {
  const std::string value = value_text(type, elements);
  const bool is_one_line = value.find('\n') == std::string::npos;
  log_text(on_one_line(label) + (is_one_line ? ": " : ":\n") + value + "\n");
}

}  // namespace sinter::ir
