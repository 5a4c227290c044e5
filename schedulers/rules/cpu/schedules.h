#pragma once

#include <string_view>
#include <vector>

#include "schedulers/rules/attention_stages.h"
#include "schedulers/rules/fourier_pass.h"
#include "schedulers/rules/schedule_parts.h"

/// A struct for each of the CPU's templates. In all, vectors of `lanes` run along `vector_axis`.
namespace sinter::schedulers::cpu {

/// There is no inner axis. A task is a strip along the vector axis.
struct Pointwise {
  static constexpr std::string_view name = "pointwise";
  int vector_axis = 0;
  int lanes = 1;
  Argument strip_length;
  /// Where it exists and is not 0, results are written past the caches.
  Argument streams;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("strip_length", self.strip_length);
    field("streams", self.streams);
  }
};

/// Pointwise, with some operands laid out across the result. A task is a square tile.
struct Transposing {
  static constexpr std::string_view name = "transposing";
  int vector_axis = 0;
  int lanes = 1;
  /// The loads that pass through a tile in scratch, and the axis along which they are dense.
  std::vector<passes::ValueId> staged;
  int staged_axis = 0;
  int tile_side = 0;
  /// Of a square that is transposed in registers.
  int square_side = 0;
  /// The next rows of each operand are asked for ahead of time.
  bool prefetches = false;
  Argument streams;  ///< As in `Pointwise`.

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("staged", self.staged);
    field("staged_axis", self.staged_axis);
    field("tile_side", self.tile_side);
    field("square_side", self.square_side);
    field("prefetches", self.prefetches);
    field("streams", self.streams);
  }
};

/// Vectors run along an outer axis, and each lane goes through the inner axes. A task is a strip,
/// whose accumulators wait in scratch. Also an ordered scatter.
struct Columns {
  static constexpr std::string_view name = "column_reduction";
  int vector_axis = 0;
  int lanes = 1;
  Argument strip_length;
  /// The steps that an accumulator takes between its load and its store.
  int steps_together = 1;
  /// Those steps lie far apart. Memory is read fastest in several long runs at once.
  bool steps_apart = false;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("strip_length", self.strip_length);
    field("steps_together", self.steps_together);
    field("steps_apart", self.steps_apart);
  }
};

/// A column reduction down the panels of a packed matrix, each one vector wide. A task is a few
/// neighbouring ones.
struct Panels {
  static constexpr std::string_view name = "column_reduction";
  int vector_axis = 0;
  int lanes = 1;
  int panel_axis = 0;
  int panels_together = 1;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("panel_axis", self.panel_axis);
    field("panels_together", self.panels_together);
  }
};

/// The inner loops, if any, and the short `outer_axes` are unrolled, and all their values stay in
/// registers. A task is a strip of one line, or of `task_lines` along `line_axis`.
struct Unrolled {
  static constexpr std::string_view name = "unrolled";
  int vector_axis = 0;
  int lanes = 1;
  std::vector<int> outer_axes;
  /// For the first scalars: the value that is compiled in, or 0.
  std::vector<int> constants;
  /// Empty, or for each buffer: if strided loads read it in whole vectors, its elements.
  std::vector<Argument> buffer_sizes;
  Argument strip_length;
  int line_axis = passes::none;
  Argument task_lines;
  /// Each vector goes through all the lines, and so loads once what they share.
  bool hoists = false;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("outer_axes", self.outer_axes);
    field("constants", self.constants);
    field("buffer_sizes", self.buffer_sizes);
    field("strip_length", self.strip_length);
    field("line_axis", self.line_axis);
    field("task_lines", self.task_lines);
    field("hoists", self.hoists);
  }
};

/// Vectors run along an inner axis, and are folded at the end of each sweep. A task is a few
/// neighbouring rows.
struct Rows {
  static constexpr std::string_view name = "row_reduction";
  static constexpr int most_task_rows = 16;
  int vector_axis = 0;
  int lanes = 1;
  Argument task_rows;
  /// Values that wait in scratch from one sweep to the next.
  std::vector<passes::ValueId> kept;
  /// A row is so short that its sums need no compensation.
  bool is_one_run = false;
  Argument streams;  ///< As in `Pointwise`.

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("task_rows", self.task_rows);
    field("kept", self.kept);
    field("is_one_run", self.is_one_run);
    field("streams", self.streams);
  }
};

/// A task is one row, which fits one vector.
struct ShortRows {
  static constexpr std::string_view name = "row_reduction";
  int vector_axis = 0;
  int lanes = 1;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
  }
};

/// For one sweep: a task is a run of rows, of which it reduces several distant ones at a time.
struct FarRows {
  static constexpr std::string_view name = "row_reduction";
  int vector_axis = 0;
  int lanes = 1;
  Argument task_rows;
  int rows_together = 1;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("task_rows", self.task_rows);
    field("rows_together", self.rows_together);
  }
};

/// Packed panels and a register tile, with the rest of the kernel as an epilogue. A task is a block
/// of the result, over the whole depth. Vectors run along the columns.
struct Matmul {
  static constexpr std::string_view name = "matmul";
  int lanes = 1;
  int tile_rows = 0;
  int tile_columns = 0;
  int panel_depth = 0;
  Argument task_rows;
  Argument task_columns;
  /// How many of the last outer axes count as the rows and as the columns.
  int row_axes = 1;
  int column_axes = 1;
  /// The right operand is read where it lies, in panels of `passes::panel_columns`.
  bool reads_panels = false;
  /// With `reads_panels`: tiles go across the columns before they go down the rows.
  bool goes_across = false;
  /// Without it: how many panels of the right operand are packed together.
  int strip_panels = 1;
  /// The left operand is copied to scratch, and not read where it lies.
  bool packs_left = false;
  /// The steps of the depth in one turn of its loop.
  int steps_together = 1;
  int epilogue_lanes = 1;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("epilogue_lanes", self.epilogue_lanes);
    field("tile_rows", self.tile_rows);
    field("tile_columns", self.tile_columns);
    field("panel_depth", self.panel_depth);
    field("task_rows", self.task_rows);
    field("task_columns", self.task_columns);
    field("row_axes", self.row_axes);
    field("column_axes", self.column_axes);
    field("reads_panels", self.reads_panels);
    field("goes_across", self.goes_across);
    field("strip_panels", self.strip_panels);
    field("packs_left", self.packs_left);
    field("steps_together", self.steps_together);
  }
};

/// A `Matmul` whose right operand is a quantized matrix. Its codes are transposed while they are
/// still packed, and only then expanded into a panel.
struct CodedMatmul {
  static constexpr std::string_view name = "matmul";
  Matmul tiles;
  /// The logarithm of the runs that share a scale.
  Argument right_shift;
  /// The same, where the left operand is quantized too. Each run is then a product of bytes.
  Argument left_shift;
  int scales_in_a_run = 1;  ///< Of the right operand.

  static void fields(auto& self, auto&& field) {
    field("tiles", self.tiles);
    field("right_shift", self.right_shift);
    field("left_shift", self.left_shift);
    field("scales_in_a_run", self.scales_in_a_run);
  }
};

/// A product of words in AMX's tiles, which are 16 rows of 16 words or sums. A task is a block of
/// the result, over the whole depth.
struct TileMatmul {
  static constexpr std::string_view name = "tile_matmul";
  static constexpr int side = 16;
  /// The sums are one or two tiles high, and two wide.
  static constexpr int strip_columns = 2 * side;
  int band_rows = 2 * side;
  int piece_depth = 0;
  Argument task_rows;
  Argument task_columns;
  int row_axes = 1;  ///< As in `Matmul`, as are the next two.
  int column_axes = 1;
  bool reads_panels = false;
  /// The last loop of the depth is no multiple of a tile's side, and there are others.
  bool has_ragged_runs = false;
  /// Of the epilogue, and whether the columns are a multiple of them.
  int lanes = side;
  bool has_whole_vectors = false;

  static void fields(auto& self, auto&& field) {
    field("band_rows", self.band_rows);
    field("piece_depth", self.piece_depth);
    field("task_rows", self.task_rows);
    field("task_columns", self.task_columns);
    field("row_axes", self.row_axes);
    field("column_axes", self.column_axes);
    field("reads_panels", self.reads_panels);
    field("has_ragged_runs", self.has_ragged_runs);
    field("lanes", self.lanes);
    field("has_whole_vectors", self.has_whole_vectors);
  }
};

/// A window's elements times weights, summed for each channel, as in a depthwise convolution.
/// Neighbours along the axis before the channels share what their windows have in common. A task is
/// a strip of the channels of `task_lines` such positions.
struct Sliding {
  static constexpr std::string_view name = "sliding";
  int lanes = 1;
  /// The factor of the terms that the window moves over: 0 or 1.
  int image_side = 0;
  /// The inner axis along which it moves, its extent, and how far at each position.
  int tap_axis = 0;
  int taps = 0;
  int stride = 1;
  int dilation = 1;  ///< Only with a stride of 1.
  /// The positions whose sums are in registers at one time.
  int together = 1;
  Argument strip_length;
  Argument task_lines;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("image_side", self.image_side);
    field("tap_axis", self.tap_axis);
    field("taps", self.taps);
    field("stride", self.stride);
    field("dilation", self.dilation);
    field("together", self.together);
    field("strip_length", self.strip_length);
    field("task_lines", self.task_lines);
  }
};

/// A vector times quantized weights, which are unpacked in registers. The vector axis runs over the
/// weights' rows.
struct Unpacking {
  static constexpr std::string_view name = "unpacking";
  int vector_axis = 0;
  int lanes = 1;
  Argument task_rows;
  int rows_together = 1;
  /// How far ahead memory is asked for.
  int bytes_ahead = 0;
  /// If not 0, 4-bit codes are multiplied as bytes, eight runs at a time, and this many of the
  /// eight share a scale.
  int runs_of_a_scale = 0;
  /// For each product: the logarithm of the runs that share a scale.
  std::vector<Argument> scale_shifts;
  std::vector<int> scales_in_a_run;
  /// 15. Given a constant, LLVM would mask the bytes first, and then widen them a second time.
  Argument low_half;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("task_rows", self.task_rows);
    field("rows_together", self.rows_together);
    field("bytes_ahead", self.bytes_ahead);
    field("runs_of_a_scale", self.runs_of_a_scale);
    field("scale_shifts", self.scale_shifts);
    field("scales_in_a_run", self.scales_in_a_run);
    field("low_half", self.low_half);
  }
};

/// A running reduction whose vectors run along the one inner axis. A task is a line, or a part of
/// one.
struct Scan {
  static constexpr std::string_view name = "scan";
  int lanes = 1;
  Argument parts;  ///< Of a line.

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("parts", self.parts);
  }
};

/// Each vector of outer points takes all its steps before the next begins: a scatter whose lanes
/// would each go elsewhere, or a kernel that says how many steps a point takes. A task is a strip.
struct Stepwise {
  static constexpr std::string_view name = "stepwise";
  int vector_axis = 0;
  int lanes = 1;
  Argument strip_length;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("strip_length", self.strip_length);
  }
};

// The next three are the kernels of a sort, which sorting.h describes.

/// A task sorts a run in scratch: with a network of `vectors` at a time, and then by merging
/// `merged_vectors` at a time, unless that is 0.
struct SortRuns {
  static constexpr std::string_view name = "sort";
  int lanes = 1;
  int vectors = 2;
  int merged_vectors = 0;
  /// Rows that fit in two vectors have a network of their own.
  bool may_be_short = false;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("vectors", self.vectors);
    field("merged_vectors", self.merged_vectors);
    field("may_be_short", self.may_be_short);
  }
};

/// A task writes as much of a merged pair as a first run has, `vectors` at a time.
struct SortMerge {
  static constexpr std::string_view name = "merge";
  int lanes = 1;
  int vectors = 2;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("vectors", self.vectors);
  }
};

/// Networks are not stable. So a task gives the zeros and the NaNs of a sorted row their order
/// back.
struct SortTies {
  static constexpr std::string_view name = "ties";
  int lanes = 1;

  static void fields(auto& self, auto&& field) { field("lanes", self.lanes); }
};

/// Each lane has a transform of its own, which runs in place in scratch.
struct Fourier {
  static constexpr std::string_view name = "fourier";
  /// Scratch is counted in rows of this many more elements than a transform has: two rows for each
  /// lane, and these for tables.
  static constexpr int spare_points = 32;
  static constexpr int table_rows = 8;
  FourierPass pass;
  int lanes = 1;

  static void fields(auto& self, auto&& field) {
    field("pass", self.pass);
    field("lanes", self.lanes);
  }
};

/// Rows in scratch are padded so that they do not all fall into one cache set.
constexpr int padded_row(int elements) {
  return elements + 16;
}

/// Attention or its gradients, a tile of keys at a time. A task is `task_rows` rows of one head of
/// the keys; for gradients, that is all of them.
struct Attention {
  static constexpr std::string_view name = "attention";
  AttentionStages stages;
  int lanes = 1;
  int tile_vectors = 1;  ///< Of the register tile of its products.
  int tile_keys = 0;
  int band_rows = 0;  ///< Whose scores are in scratch at one time.
  Argument task_rows;

  static void fields(auto& self, auto&& field) {
    field("stages", self.stages);
    field("lanes", self.lanes);
    field("tile_vectors", self.tile_vectors);
    field("tile_keys", self.tile_keys);
    field("band_rows", self.band_rows);
    field("task_rows", self.task_rows);
  }
};

}  // namespace sinter::schedulers::cpu
