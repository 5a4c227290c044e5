#pragma once

#include <utility>

#include "schedulers/rules/cpu/schedules.h"

namespace sinter::schedulers::cpu {

/// Where the parts of a `TileMatmul`'s scratch start, in bytes.
struct TileScratch {
  /// Of a task. It may have more columns if neither they nor its sums have to wait here.
  static constexpr int max_rows = 256;
  static constexpr int max_columns = 512;
  static constexpr int word_bytes = 4;
  static constexpr int line_bytes = TileMatmul::side * word_bytes;

  int zeros = 0;  ///< One row of a strip.
  int row_positions = 0;
  int depth_positions = 0;
  int finished = 0;  ///< The sums that the epilogue is working on.
  int left = 0;
  int right = 0;
  int sums = 0;
  int end = 0;

  TileScratch(const TileMatmul& schedule, int depth_axes) {
    const auto take = [&](int bytes) { return std::exchange(end, end + bytes); };
    constexpr int index_bytes = 8;
    zeros = take(TileMatmul::strip_columns * word_bytes);
    row_positions = take(max_rows * schedule.row_axes * index_bytes);
    depth_positions = take(schedule.piece_depth * depth_axes * index_bytes);
    finished = take(schedule.band_rows * TileMatmul::strip_columns * word_bytes);
    left = take(max_rows * schedule.piece_depth * word_bytes);
    right = take(schedule.reads_panels ? 0 : max_columns * schedule.piece_depth * word_bytes);
    sums = take(max_rows * max_columns * word_bytes);
  }
};

}  // namespace sinter::schedulers::cpu
