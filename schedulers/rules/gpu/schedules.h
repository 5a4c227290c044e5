#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "schedulers/rules/attention_stages.h"
#include "schedulers/rules/fourier_pass.h"
#include "schedulers/rules/schedule_parts.h"

namespace sinter::schedulers {

/// The usual size of a GPU's block, which any use of registers allows, and the only one on Vulkan.
inline constexpr int gpu_block_threads = 256;
inline constexpr int warp_threads = 32;
/// So many use a whole sector of memory when each loads one word.
inline constexpr int sector_threads = 8;

/// Sizes that the GPU's templates for products and their rules agree on, in elements.
struct GpuTiling {
  /// A block's threads stand in a square.
  static constexpr int side = 16;
  static constexpr int lanes = 4;
  /// The queries and the keys in a tile of scores.
  static constexpr int attention_tile = side * lanes;

  /// Of a panel in shared memory. The padding spreads a column over the banks.
  static constexpr int stride(int width) { return width + lanes; }
  static constexpr int panels(int depth, int rows, int columns) {
    return depth * (stride(rows) + stride(columns));
  }
  static constexpr int attention_panels(int depth, int columns) {
    return std::max(panels(depth, attention_tile, attention_tile), depth * stride(columns));
  }
};

/// A struct for each of the GPU's templates, after the parts that they share.
namespace gpu {

/// What every GPU kernel has, as its member `block`.
struct Block {
  int threads = gpu_block_threads;
  int shared_bytes = 0;
  /// Shared memory is accessed four aligned words at a time, which Vulkan has to be told.
  bool shares_vectors = false;
  /// CUDA: if not 0, registers are limited so that this many blocks fit on a multiprocessor.
  int least_blocks = 0;
  /// CUDA: the compute capability whose instructions may be used, times ten.
  int capability = 0;
  /// CUDA: the kernel's one parameter is an `ArgumentTable`.
  bool takes_table = false;

  static void fields(auto& self, auto&& field) {
    field("threads", self.threads);
    field("shared_bytes", self.shared_bytes);
    field("shares_vectors", self.shares_vectors);
    field("least_blocks", self.least_blocks);
    field("capability", self.capability);
    field("takes_table", self.takes_table);
  }
};

/// The points that a thread takes at a time.
struct Vectors {
  int axis = 0;
  int lanes = 1;
  /// The lanes are neighbours and aligned, so one instruction moves them. Otherwise they lie a
  /// whole row of threads apart.
  bool is_packed = false;

  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("lanes", self.lanes);
    field("is_packed", self.is_packed);
  }
};

/// How the threads of a block share the reading of a tile of a matrix product's operand.
struct OperandRead {
  bool is_along_depth = false;  ///< Neighbouring lanes differ in depth.
  bool is_packed = false;

  static void fields(auto& self, auto&& field) {
    field("is_along_depth", self.is_along_depth);
    field("is_packed", self.is_packed);
  }
};

/// There is no inner axis. A thread owns a vector of results.
struct Pointwise {
  static constexpr std::string_view name = "pointwise";
  Vectors vectors;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vectors", self.vectors);
    field("block", self.block);
  }
};

/// A thread owns a vector of results, and goes through the inner axes, if any, in straight code.
struct Unrolled {
  static constexpr std::string_view name = "unrolled";
  Vectors vectors;
  /// Every lane of every thread is in range.
  bool is_exact = false;
  /// For the first scalars: the value that is compiled in, or 0.
  std::vector<int> constants;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vectors", self.vectors);
    field("is_exact", self.is_exact);
    field("constants", self.constants);
    field("block", self.block);
  }
};

/// Pointwise, with some operands laid out across the result. A block owns a square tile.
struct Transposing {
  static constexpr std::string_view name = "transposing";
  int vector_axis = 0;
  int lanes = 1;
  /// The loads that pass through shared memory, and the axis along which they are dense.
  std::vector<passes::ValueId> staged;
  int staged_axis = 0;
  int tile_side = 0;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vector_axis", self.vector_axis);
    field("lanes", self.lanes);
    field("staged", self.staged);
    field("staged_axis", self.staged_axis);
    field("tile_side", self.tile_side);
    field("block", self.block);
  }
};

/// Vectors run along an outer axis, and each lane goes through the inner axes. Also an ordered
/// scatter.
struct Columns {
  static constexpr std::string_view name = "column_reduction";
  Vectors vectors;
  /// The inner axis at whose steps `sharing` threads take turns. Without that, one takes them all.
  int shared_axis = passes::none;
  Argument sharing;
  /// If not empty: for each inner axis, into how many of those layers it is divided. That of
  /// `shared_axis` is 1, and it has the rest.
  std::vector<int> other_layers = {};
  /// The steps whose loads are in flight together.
  int steps_together = 1;
  /// CUDA: if it exists, the kernel has a second body, with packed vectors, for the calls in which
  /// it is 1.
  Argument is_aligned;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vectors", self.vectors);
    field("shared_axis", self.shared_axis);
    field("sharing", self.sharing);
    field("other_layers", self.other_layers);
    field("steps_together", self.steps_together);
    field("is_aligned", self.is_aligned);
    field("block", self.block);
  }
};

/// A scatter of integers whose order does not matter, by atomic operations. `sharing` threads take
/// turns at the steps of each line.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  int lanes = 1;
  Argument sharing;
  /// Neighbouring threads share a line. Otherwise they have neighbouring lines.
  bool is_along_steps = false;
  /// If it exists and is not 0: the elements of the result. Each block then collects its updates in
  /// shared memory first.
  Argument collected;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("sharing", self.sharing);
    field("is_along_steps", self.is_along_steps);
    field("collected", self.collected);
    field("block", self.block);
  }
};

/// Vectors run along an inner axis. A team of neighbouring threads shares a row.
struct Rows {
  /// Further code, for the calls in which rows are short enough for registers.
  struct ShortBody {
    bool is_packed = false;
    int resident_steps = 0;

    static void fields(auto& self, auto&& field) {
      field("is_packed", self.is_packed);
      field("resident_steps", self.resident_steps);
    }
  };

  static constexpr std::string_view name = "row_reduction";
  Vectors vectors;
  /// A team shares all inner axes, and not only that of the vectors.
  bool shares_all_axes = false;
  /// The threads of a team, unless `team_in_call` exists.
  int team = 0;
  Argument team_in_call;
  /// If not 0, a thread's share of a row is this many vectors, held in registers.
  int resident_steps = 0;
  /// With `resident_steps`: every vector of every thread is in range.
  bool is_exact = false;
  /// Without: the steps whose loads are in flight together.
  int steps_together = 1;
  /// A team takes this many rows, along the second last outer axis.
  int rows_together = 1;
  /// CUDA: `body` says which of them runs, counting from 1, or is 0 for none.
  std::vector<ShortBody> short_bodies;
  Argument body;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vectors", self.vectors);
    field("shares_all_axes", self.shares_all_axes);
    field("team", self.team);
    field("team_in_call", self.team_in_call);
    field("resident_steps", self.resident_steps);
    field("is_exact", self.is_exact);
    field("steps_together", self.steps_together);
    field("rows_together", self.rows_together);
    field("short_bodies", self.short_bodies);
    field("body", self.body);
    field("block", self.block);
  }
};

/// Rows of weights times an input that they share, as vector_products.h describes. A `team` of
/// threads keeps the input in its registers, and takes `rows_together` rows in each of its `turns`.
struct VectorProduct {
  static constexpr std::string_view name = "vector_product";
  std::vector<int> inner_extents;
  /// In each of its `steps`, a thread takes `lanes` points of the last axis. If the same bytes hold
  /// the weights of all positions on `piece_axis`, it takes those too.
  int lanes = 1;
  int piece_axis = passes::none;
  int steps = 0;
  int team = 0;
  int rows_together = 0;
  /// The last turn may have rows past the end.
  bool has_tail = false;
  /// The block computes the input once, and its teams read that from shared memory.
  bool stages_input = false;
  Argument turns;
  /// CUDA: the turns whose weights are asked for while the kernel before this one still runs, and
  /// the turn at which the next may start. At -1, it may do so at once.
  Argument early_turns;
  Argument releasing_turn;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("inner_extents", self.inner_extents);
    field("lanes", self.lanes);
    field("piece_axis", self.piece_axis);
    field("steps", self.steps);
    field("team", self.team);
    field("rows_together", self.rows_together);
    field("has_tail", self.has_tail);
    field("stages_input", self.stages_input);
    field("turns", self.turns);
    field("early_turns", self.early_turns);
    field("releasing_turn", self.releasing_turn);
    field("block", self.block);
  }
};

/// A block owns a tile of a matrix product, and runs the rest of the kernel as an epilogue.
struct Matmul {
  static constexpr std::string_view name = "matmul";
  int tile_rows = 0;
  int tile_columns = 0;
  int panel_depth = 0;
  OperandRead left;
  OperandRead right;
  Vectors epilogue;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("tile_rows", self.tile_rows);
    field("tile_columns", self.tile_columns);
    field("panel_depth", self.panel_depth);
    field("left", self.left);
    field("right", self.right);
    field("epilogue", self.epilogue);
    field("block", self.block);
  }
};

/// What the two templates for products of halves on CUDA's tensor cores share. Operands are read
/// eight neighbours at a time.
struct HalfProduct {
  static constexpr int lanes = 8;
  DType operands = bf16;
  int row_axes = 1;
  /// For each inner axis: the extent that is compiled in, or 0.
  std::vector<int> depth_extents;

  static void fields(auto& self, auto&& field) {
    field("operands", self.operands);
    field("row_axes", self.row_axes);
    field("depth_extents", self.depth_extents);
  }
};

/// A block owns a tile, and each of its warps 16 rows. The operands of the next `stages - 1` steps
/// are on their way to shared memory during each one.
struct TensorMatmul {
  static constexpr std::string_view name = "tensor_matmul";
  /// The halves in a line of shared memory, and the depth of a step.
  static constexpr int line = 64;
  struct Operand {
    bool is_along_depth = false;
    /// If it is just this load, or zero where the load's guard fails, it passes by the registers.
    passes::ValueId copied = passes::none;

    static void fields(auto& self, auto&& field) {
      field("is_along_depth", self.is_along_depth);
      field("copied", self.copied);
    }
  };
  HalfProduct product;
  int tile_rows = 0;
  int tile_columns = 0;
  int stages = 0;
  Operand left;
  Operand right;
  /// Four warps multiply at once, straight from shared memory, as only capability 9.0 can.
  bool has_warp_groups = false;
  bool has_packed_results = false;
  Block block;

  int stage_bytes() const { return (tile_rows + tile_columns) * line * 2; }
  /// Of the sums, which wait in shared memory for the epilogue.
  int result_stride() const { return tile_columns + HalfProduct::lanes; }

  static void fields(auto& self, auto&& field) {
    field("product", self.product);
    field("tile_rows", self.tile_rows);
    field("tile_columns", self.tile_columns);
    field("stages", self.stages);
    field("left", self.left);
    field("right", self.right);
    field("has_warp_groups", self.has_warp_groups);
    field("has_packed_results", self.has_packed_results);
    field("block", self.block);
  }
};

/// For a few rows, where all that counts is to read the right operand once. A block owns a few
/// columns, and its warps share out the depth.
struct ThinMatmul {
  static constexpr std::string_view name = "thin_matmul";
  /// The neighbours along the depth that a thread takes at a time.
  static constexpr int run = 32;
  HalfProduct product;
  int tile_rows = 0;     ///< A multiple of 8.
  int tile_columns = 0;  ///< Of 16.
  Block block;

  static void fields(auto& self, auto&& field) {
    field("product", self.product);
    field("tile_rows", self.tile_rows);
    field("tile_columns", self.tile_columns);
    field("block", self.block);
  }
};

/// Whether four features of each are aligned, so that one instruction moves them.
struct AttentionPacks {
  bool queries = false;
  bool keys = false;
  bool values = false;
  bool cotangent = false;
  bool results = false;

  static void fields(auto& self, auto&& field) {
    field("queries", self.queries);
    field("keys", self.keys);
    field("values", self.values);
    field("cotangent", self.cotangent);
    field("results", self.results);
  }
};

/// Attention or some of its gradients. A block owns `GpuTiling::attention_tile` rows, or as many
/// keys if it gives their gradients, and `tile_columns` of the result.
struct Attention {
  static constexpr std::string_view name = "attention";
  AttentionStages stages;
  int tile_columns = 0;
  int panel_depth = 0;
  /// Whether it has code for at most `GpuTiling::side` rows, and for more.
  bool may_have_few_rows = false;
  bool may_have_many_rows = true;
  AttentionPacks packs;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("stages", self.stages);
    field("tile_columns", self.tile_columns);
    field("panel_depth", self.panel_depth);
    field("may_have_few_rows", self.may_have_few_rows);
    field("may_have_many_rows", self.may_have_many_rows);
    field("packs", self.packs);
    field("block", self.block);
  }
};

/// A right operand of the tensor cores in shared memory, as rows of 32-bit words.
struct WarpPanel {
  /// Each eight rows start this much later, which with the padding keeps a warp's reads in
  /// different banks.
  static constexpr int skew = 8;
  int start = 0;
  int words = 0;

  int stride() const { return GpuTiling::stride(words); }
};

/// Attention on CUDA's tensor cores.
struct WarpAttention {
  static constexpr std::string_view name = "attention";
  /// The positions and the features that a warp takes at a time, and the most features.
  static constexpr int step = 32;
  static constexpr int widest = 128;
  AttentionStages stages;
  DType operands = f32;
  /// Rounded up to whole steps.
  int depth = 0;
  int width = 0;
  /// The positions in shared memory at a time.
  int tile = 0;
  AttentionPacks packs;
  Block block;

  /// The rows or keys that a block owns: 16 for each warp.
  int owned() const { return block.threads / 2; }

  struct Panels {
    /// A factor, for the products that add up over its features and over its positions.
    struct Pair {
      std::optional<WarpPanel> over_features;
      std::optional<WarpPanel> over_positions;
    };
    Pair of_depth;
    Pair of_width;
    int notes = 0;  ///< Four words for each row, in a block that owns keys.
    int end = 0;
  };
  Panels panels() const {
    Panels all;
    const auto add = [&](int rows, int words) {
      const WarpPanel panel{all.end, words};
      all.end += rows * (panel.stride() + 1);
      return panel;
    };
    const auto pair = [&](int features, bool over_features, bool over_positions) {
      const int in_word = operands == f32 ? 1 : 2;
      Panels::Pair found;
      if (over_features) found.over_features = add(tile, features / in_word);
      if (over_positions) {
        found.over_positions =
            over_features && in_word == 1 ? found.over_features : add(tile / in_word, features);
      }
      return found;
    };
    all.of_depth = pair(depth, true, stages.is_gradient());
    all.of_width = pair(width, stages.is_gradient(), !stages.is_gradient() || stages.is_of_keys());
    all.notes = all.end;
    if (stages.is_of_keys()) all.end += (tile + tile / 8) * GpuTiling::lanes;
    return all;
  }

  static void fields(auto& self, auto&& field) {
    field("stages", self.stages);
    field("operands", self.operands);
    field("depth", self.depth);
    field("width", self.width);
    field("tile", self.tile);
    field("packs", self.packs);
    field("block", self.block);
  }
};

/// A block computes a tile of a chain of stencils, whose stages wait in shared memory.
struct Stencils {
  static constexpr std::string_view name = "stencils";
  Block block;

  static void fields(auto& self, auto&& field) { field("block", self.block); }
};

/// A block's transforms wait in its shared memory, which holds nothing else.
struct Fourier {
  static constexpr std::string_view name = "fourier";
  FourierPass pass;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("pass", self.pass);
    field("block", self.block);
  }
};

/// A running reduction along the one inner axis. A `team` of neighbouring threads shares a line, or
/// a part of one, and takes `lanes` terms for each thread at a time.
struct Scan {
  static constexpr std::string_view name = "scan";
  int lanes = 1;
  Argument team;
  Argument parts;  ///< Of a line.
  Block block;

  static void fields(auto& self, auto&& field) {
    field("lanes", self.lanes);
    field("team", self.team);
    field("parts", self.parts);
    field("block", self.block);
  }
};

/// For a kernel that says how many steps a point takes. A thread owns a vector of points.
struct Stepwise {
  static constexpr std::string_view name = "stepwise";
  Vectors vectors;
  /// The steps whose loads are in flight together.
  int steps_together = 1;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("vectors", self.vectors);
    field("steps_together", self.steps_together);
    field("block", self.block);
  }
};

// The next three are the kernels of a sort, which sorting.h describes. A block has a tile in shared
// memory, with `share` elements for each thread.

/// The tile is one run, or several short rows.
struct SortRuns {
  static constexpr std::string_view name = "sort";
  int share = 1;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("share", self.share);
    field("block", self.block);
  }
};

/// The tile is a piece of a merged pair.
struct SortMerge {
  static constexpr std::string_view name = "merge";
  int share = 1;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("share", self.share);
    field("block", self.block);
  }
};

/// One step of a pass that orders long rows by a digit of their keys.
struct SortDigits {
  static constexpr std::string_view name = "digits";
  /// A block has a thread for each value of a digit.
  static constexpr int digit_bits = 8;
  /// The tiles' digits are counted; a block for each value sums its counts; the tiles move.
  enum Step : std::uint8_t { count, sum, move };
  int step = count;
  int share = 1;
  Block block;

  static void fields(auto& self, auto&& field) {
    field("step", self.step);
    field("share", self.share);
    field("block", self.block);
  }
};

/// Shared memory has a spare element after each so many, so that threads whose own elements lie
/// side by side use different banks.
inline constexpr int shared_banks = 32;

}  // namespace gpu
}  // namespace sinter::schedulers
