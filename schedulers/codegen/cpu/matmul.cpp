#include <numeric>

#include "passes/fusion/kernel_analysis.h"
#include "passes/layout/panels.h"
#include "schedulers/codegen/cpu/register_tiles.h"
#include "schedulers/codegen/cpu/staging.h"

namespace sinter::codegen::cpu {
namespace {

using Piece = RegisterTiles::Piece;

/// For a right operand of any layout. While tiles go down one strip of panels, the next strip is
/// fetched and packed, a slice with each tile. Weights thus stream from memory behind the
/// arithmetic, and need no packed copy.
class PackedRight {
 public:
  PackedRight(const KernelContext& context, const Call& call, const RegisterTiles& tiles)
      : context_(context),
        code_(context.code),
        schedule_(tiles.schedule()),
        tiles_(tiles),
        strip_width_(schedule_.strip_panels * schedule_.tile_columns),
        panels_(code_.memory_at(call.scratch + tiles.layout().panels)) {}

  void emit(const Piece& piece) const {
    const Value strips = ceil_divide(tiles_.columns(), code_.index(strip_width_));
    // Strip -1 only packs the first one.
    const Value early = convert(piece.is_first, Halide::Int(64));
    code_.repeat(strips + early, [&](const Value& count) {
      const Value strip = count - early;
      const Value turn = piece.number * strips + strip;
      const Value wraps = equal(strip + 1, strips);
      emit_strip(piece, {strip, turn},
                 {select(wraps, code_.index(0), strip + 1), turn + 1,
                  select(wraps, piece.length, code_.index(0)),
                  select(wraps, piece.next_depth, piece.depth)});
    });
  }

 private:
  struct Strip {
    Value number;
    Value turn;        ///< Strips take turns at the two halves of the scratch.
    Value first_step;  ///< From the start of the current piece.
    Value depth;
  };

  Value start_of(const Strip& strip, const Value& panel) const {
    return ((strip.turn & 1) * schedule_.strip_panels + panel) * tiles_.layout().panel_size;
  }
  Value width_of(const Strip& strip) const {
    return min(tiles_.columns() - strip.number * strip_width_, code_.index(strip_width_));
  }

  void emit_strip(const Piece& piece, const Strip& strip, const Strip& next) const {
    const int width = schedule_.tile_columns;
    const Value panels = ceil_divide(width_of(strip), code_.index(width));
    const bool is_transposed = passes::lies_across(context_.kernel, tiles_.operand(1),
                                                   tiles_.column_axis(), tiles_.depth_axis());
    const Value slice = round_up(ceil_divide(next.depth, panels * tiles_.tiles()),
                                 is_transposed ? schedulers::cpu::MatmulScratch::spare : 1);
    code_.repeat(panels, [&](const Value& panel) {
      const Value panel_start = start_of(strip, panel);
      const auto read = [&](int vector, const Value& step) {
        return code_.load(panels_, tiles_.vector_type(),
                          panel_start + step * width + vector * schedule_.lanes);
      };
      code_.repeat(tiles_.tiles(), [&](const Value& tile) {
        const Value start = (panel * tiles_.tiles() + tile) * slice;
        const auto point_at = [&](const Value& step, const Value& column) {
          return tiles_.at(next.first_step + start + step, next.number * strip_width_ + column);
        };
        const Tile part{tiles_.operand(1),
                        point_at,
                        tiles_.depth_axis(),
                        tiles_.column_axis(),
                        max(min(next.depth - start, slice), code_.index(0)),
                        width_of(next),
                        strip_width_};
        prefetch_tile(context_, part);
        code_.when(strip.number >= 0, [&] {
          tiles_.emit(piece, strip.number * schedule_.strip_panels + panel, tile,
                      tiles_.multiplier(piece, read));
        });
        stage_tile(context_, part, schedule_.lanes,
                   [&](const Value& step, const Value& column, const Value& vector) {
                     code_.store(
                         panels_,
                         start_of(next, column / width) + (start + step) * width + column % width,
                         vector);
                   });
      });
    });
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::cpu::Matmul& schedule_;
  const RegisterTiles& tiles_;
  int strip_width_;
  Memory panels_;
};

/// For a right operand that lies in panels already.
class RightInPanels {
 public:
  RightInPanels(const KernelContext& context, const RegisterTiles& tiles)
      : context_(context),
        code_(context.code),
        schedule_(tiles.schedule()),
        tiles_(tiles),
        load_(context.kernel[tiles.operand(1)]) {}

  void emit(const Piece& piece) const {
    const Value panels = ceil_divide(tiles_.columns(), code_.index(schedule_.tile_columns));
    if (schedule_.goes_across) {
      return code_.repeat(tiles_.tiles(), [&](const Value& tile) {
        code_.repeat(panels, [&](const Value& panel) {
          tiles_.emit(piece, panel, tile,
                      tiles_.multiplier(piece, reader(lines_of(panel, piece.start))));
        });
      });
    }
    const Value slice = ceil_divide(piece.length, tiles_.tiles());
    code_.repeat(panels, [&](const Value& panel) {
      const Value wraps = equal(panel + 1, panels);
      const std::vector<Memory> next =
          lines_of(select(wraps, code_.index(0), panel + 1),
                   select(wraps, piece.start + piece.length, piece.start));
      const RegisterTiles::RightReader read = reader(lines_of(panel, piece.start));
      code_.repeat(tiles_.tiles(), [&](const Value& tile) {
        code_.repeat(slice, [&](const Value& step) {
          for (const Memory& line : next)
            code_.prefetch(line, tiles_.vector_type().element_of(),
                           (tile * slice + step) * passes::panel_columns);
        });
        tiles_.emit(piece, panel, tile, tiles_.multiplier(piece, read));
      });
    });
  }

 private:
  /// How many columns of a tile are sure to lie in one stored panel.
  int run() const { return std::gcd(schedule_.tile_columns, passes::panel_columns); }

  /// Where each run of a tile's columns starts. Runs past the end repeat the last one.
  std::vector<Memory> lines_of(const Value& panel, const Value& first_step) const {
    std::vector<Memory> lines;
    for (int start = 0; start < schedule_.tile_columns; start += run()) {
      const Value column = min(panel * schedule_.tile_columns + start, tiles_.columns() - run());
      const Value index = Evaluator(context_, tiles_.at({}, column)).index_of(load_.address) +
                          first_step * passes::panel_columns;
      lines.push_back(code_.memory_at(code_.address_of(context_.buffers[load_.argument]) +
                                      index * tiles_.vector_type().bytes()));
    }
    return lines;
  }

  RegisterTiles::RightReader reader(const std::vector<Memory>& lines) const {
    return [this, lines](int vector, const Value& step) {
      const int column = vector * schedule_.lanes;
      return code_.load(lines[column / run()], tiles_.vector_type(),
                        step * passes::panel_columns + column % run());
    };
  }

  const KernelContext& context_;
  Code& code_;
  const schedulers::cpu::Matmul& schedule_;
  const RegisterTiles& tiles_;
  const passes::Instruction& load_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Matmul& schedule, const Call& call) {
  RegisterTiles tiles(context, schedule, call, context.kernel.inner_axes);
  const PackedRight packed(context, call, tiles);
  const RightInPanels in_panels(context, tiles);
  tiles.for_each_piece(schedulers::cpu::MatmulScratch::spare, [&](const Piece& piece) {
    schedule.reads_panels ? in_panels.emit(piece) : packed.emit(piece);
  });
}

}  // namespace sinter::codegen::cpu
