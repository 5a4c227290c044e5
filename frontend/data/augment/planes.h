#pragma once

#include <sinter/data/augment.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "frontend/data/host.h"
#include "graph/support/fail.h"

namespace sinter::data {

/// An image of u8 [channels, height, width] in host memory.
struct Planes {
  /// It must not be written to.
  Planes(const char* function, const Tensor& image) {
    if (image.dtype() != u8 || image.rank() != 3 || image.elements() == 0 ||
        image.elements().upper_bound() > INT_MAX) {
      fail("{}: expected an image of u8 [channels, height, width], got {}{}", function,
           image.dtype(), image.shape());
    }
    take(on_host(image));
  }
  /// Its pixels are not set.
  Planes(int depth, int rows, int columns) { take(allocate({u8, {depth, rows, columns}})); }

  std::uint8_t* row(int channel, int y) const {
    return pixels + (std::int64_t{channel} * height + y) * width;
  }
  std::int64_t area() const { return std::int64_t{height} * width; }
  Tensor tensor() const { return as_tensor(stored_); }
  Planes copy() const {
    Planes result(channels, height, width);
    std::memcpy(result.pixels, pixels, channels * area());
    return result;
  }

  int channels = 0;
  int height = 0;
  int width = 0;
  std::uint8_t* pixels = nullptr;

 private:
  void take(ir::StoredTensor stored) {
    stored_ = std::move(stored);
    channels = static_cast<int>(stored_.type.shape[0].value());
    height = static_cast<int>(stored_.type.shape[1].value());
    width = static_cast<int>(stored_.type.shape[2].value());
    pixels = static_cast<std::uint8_t*>(stored_.storage->address());
  }

  ir::StoredTensor stored_;
};

inline void check_range(const char* function, const char* what, Range range, double least = -1e9,
                        double most = 1e9) {
  if (least <= range.low && range.low <= range.high && range.high <= most) return;
  fail("{}: expected {} that rises within {:g} to {:g}, got {} to {}", function, what, least, most,
       range.low, range.high);
}

inline bool happens(const char* function, double probability, double drawn) {
  if (!(probability >= 0 && probability <= 1))
    fail("{}: expected a probability from 0 to 1, got {}", function, probability);
  return drawn < probability;
}

inline std::uint8_t nearest_byte(float value) {
  return static_cast<std::uint8_t>(std::clamp(value + 0.5F, 0.F, 255.F));
}

}  // namespace sinter::data
