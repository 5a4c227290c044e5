#pragma once

#include <sinter/train/metrics.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sinter::frontend {

/// The history of a run's metrics, drawn in Braille's dots. Its memory is bounded.
class Curves {
 public:
  enum class Source : std::uint8_t { training, validation };

  void add(Source source, std::int64_t step, const train::Values& values);

  struct Picture {
    std::vector<std::string> lines;
    bool shows_all;
  };
  /// A chart for each metric that there is room for, the loss first.
  Picture draw(int columns, int rows, bool has_colours) const;

  struct Point {
    double step;
    double value;
  };
  /// Each point is the mean of `stride` that were added, but for the last.
  struct Series {
    void add(Point point);

    std::vector<Point> points;
    std::int64_t stride = 1;
    std::int64_t in_last = 0;
    double latest = 0;
  };
  /// By Source.
  using Chart = std::array<Series, 2>;

 private:
  std::map<std::string, Chart> charts_;
};

}  // namespace sinter::frontend
