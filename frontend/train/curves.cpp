#include "frontend/train/curves.h"

#include <algorithm>
#include <cmath>

#include "graph/support/fail.h"
#include "graph/support/utf8.h"

namespace sinter::frontend {
namespace {

constexpr std::size_t most_points = 512;
constexpr int label_columns = 9;
constexpr int narrowest_chart = 38;
/// For the title and the axis.
constexpr int frame_rows = 2;

std::string coloured(const std::string& plain, int source, bool has_colours) {
  return has_colours ? text("\x1b[{}m{}\x1b[39m", source == 0 ? 36 : 33, plain) : plain;
}

/// Cut or filled to `columns` characters.
std::string fitted(std::string_view plain, int columns) {
  std::string_view rest = plain;
  for (; columns > 0 && !rest.empty(); --columns) take_code_point(rest);
  return std::string(plain.substr(0, plain.size() - rest.size())) +
         std::string(std::max(columns, 0), ' ');
}

/// Characters of 2 by 4 dots.
class Canvas {
 public:
  Canvas(int columns, int rows) : columns_(columns), rows_(rows), cells_(columns * rows) {}

  /// Coordinates run from 0 to 1, to the right and upwards.
  void line(Curves::Point from, Curves::Point to, int source) {
    const double across = 2 * columns_ - 1;
    const double down = 4 * rows_ - 1;
    const int dots = 1 + static_cast<int>(std::max(std::abs(to.step - from.step) * across,
                                                   std::abs(to.value - from.value) * down));
    for (int i = 0; i <= dots; ++i) {
      const auto at = [&](double a, double b) {
        return std::clamp(std::lerp(a, b, 1.0 * i / dots), 0.0, 1.0);
      };
      const std::int64_t x = std::lround(at(from.step, to.step) * across);
      const std::int64_t y = std::lround((1 - at(from.value, to.value)) * down);
      Cell& cell = cells_[y / 4 * columns_ + x / 2];
      // A character has one colour.
      if (cell.source != source) cell = {0, source};
      // Braille numbers its dots down each side, and the lowest two last.
      cell.dots |= 1 << (y % 4 == 3 ? 6 + x % 2 : x % 2 * 3 + y % 4);
    }
  }

  std::string row(int y, bool has_colours) const {
    std::string shown;
    for (int x = 0; x < columns_; ++x) {
      const auto [dots, source] = cells_[y * columns_ + x];
      const std::string character{'\xE2', static_cast<char>(0xA0 | dots >> 6),
                                  static_cast<char>(0x80 | (dots & 0x3F))};
      shown += dots == 0 ? " " : coloured(character, source, has_colours);
    }
    return shown;
  }

 private:
  struct Cell {
    int dots = 0;
    int source = 0;
  };
  int columns_;
  int rows_;
  std::vector<Cell> cells_;
};

std::string chart_title(const std::string& name, const Curves::Chart& chart, int columns,
                        bool has_colours) {
  std::string figures;
  for (int source = 0; source < 2; ++source) {
    if (chart[source].points.empty()) continue;
    const std::string figure =
        text("  {}{:#.4g}", source == 0 ? "" : "validation ", chart[source].latest);
    figures += coloured(figure, source, has_colours);
    columns -= std::ssize(figure);
  }
  // The spaces that fill the name out go after the figures.
  std::string title = fitted(without_controls(name), columns);
  return title.insert(title.find_last_not_of(' ') + 1, figures);
}

/// Lines of `columns` characters.
std::vector<std::string> draw_chart(const std::string& name, const Curves::Chart& chart,
                                    int columns, int rows, bool has_colours) {
  Curves::Point least{HUGE_VAL, HUGE_VAL};
  Curves::Point most{-HUGE_VAL, -HUGE_VAL};
  for (const Curves::Series& series : chart) {
    for (const auto& [step, value] : series.points) {
      least = {std::min(least.step, step), std::min(least.value, value)};
      most = {std::max(most.step, step), std::max(most.value, value)};
    }
  }
  // A loss that has fallen far would lie flat on the axis.
  const bool is_logarithmic = least.value > 0 && most.value > 20 * least.value;
  const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0.5; };
  const auto place = [&](const Curves::Point& point) {
    return Curves::Point{
        share(point.step - least.step, most.step - least.step),
        is_logarithmic
            ? share(std::log(point.value / least.value), std::log(most.value / least.value))
            : share(point.value - least.value, most.value - least.value)};
  };
  const int width = columns - label_columns - 1;
  Canvas canvas(width, rows);
  for (int source = 0; source < 2; ++source) {
    const std::vector<Curves::Point>& points = chart[source].points;
    for (std::size_t i = 0; i < points.size(); ++i)
      canvas.line(place(points[i > 0 ? i - 1 : 0]), place(points[i]), source);
  }

  std::vector<std::string> lines{chart_title(name, chart, columns, has_colours)};
  for (int y = 0; y < rows; ++y) {
    const bool is_end = y == 0 || y == rows - 1;
    const std::string label = is_end ? text("{:.3g}", y == 0 ? most.value : least.value)
                              : is_logarithmic && y == rows / 2 ? "log"
                                                                : "";
    lines.push_back(
        text("{:>{}}{}{}", label, label_columns, is_end ? "┤" : "│", canvas.row(y, has_colours)));
  }
  const std::string last = text("step {:.0f}", most.step);
  lines.push_back(
      fitted(text("{:{}}{:.0f}", "", label_columns + 1, least.step), columns - std::ssize(last)) +
      last);
  return lines;
}

}  // namespace

void Curves::Series::add(Point point) {
  latest = point.value;
  // Beyond f32, the spans of a chart could overflow.
  if (!std::isfinite(static_cast<float>(point.value))) return;
  if (points.size() == most_points && in_last == 0) {
    for (std::size_t i = 0; i < most_points / 2; ++i)
      points[i] = {points[2 * i + 1].step, (points[2 * i].value + points[2 * i + 1].value) / 2};
    points.resize(most_points / 2);
    stride *= 2;
  }
  if (in_last == 0) points.push_back(point);
  points.back() = {point.step, std::lerp(points.back().value, point.value, 1.0 / ++in_last)};
  in_last %= stride;
}

void Curves::add(Source source, std::int64_t step, const train::Values& values) {
  for (const auto& [name, value] : values)
    charts_[name][static_cast<int>(source)].add({static_cast<double>(step), value});
}

Curves::Picture Curves::draw(int columns, int rows, bool has_colours) const {
  std::vector<std::string> names;
  for (const auto& [name, chart] : charts_) {
    if (!chart[0].points.empty() || !chart[1].points.empty())
      names.insert(name == "loss" ? names.begin() : names.end(), name);
  }
  constexpr int gap = 2;
  constexpr int lowest_chart = frame_rows + 4;
  constexpr int highest_chart = frame_rows + 8;
  const auto count = static_cast<int>(names.size());
  const int across = std::min({count, (columns + gap) / (narrowest_chart + gap), 3});
  const int down = across == 0 ? 0 : std::min((count + across - 1) / across, rows / lowest_chart);
  Picture picture{{}, across * down >= std::ssize(charts_)};
  for (int i = 0; i < std::min(count, across * down); ++i) {
    const int height = std::min(rows / down, highest_chart);
    const std::vector<std::string> chart =
        draw_chart(names[i], charts_.at(names[i]), (columns + gap) / across - gap,
                   height - frame_rows, has_colours);
    picture.lines.resize((i / across + 1) * height);
    for (int y = 0; y < height; ++y)
      picture.lines[i / across * height + y] +=
          std::string(i % across == 0 ? 0 : gap, ' ') + chart[y];
  }
  return picture;
}

}  // namespace sinter::frontend
