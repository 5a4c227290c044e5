#include "schedulers/codegen/gpu/half_product.h"
#include "schedulers/codegen/gpu/tensor_cores.h"

// An operand lies in shared memory as lines of 64 halves. A line runs along the depth, or else
// along the tile's side, and then each 64 lines cover one piece of that side. The eight vectors of
// a line are permuted by its number, which spreads a column over the banks, and is what `wgmma`
// expects.

namespace sinter::codegen::gpu {
namespace {

using schedulers::gpu::TensorMatmul;

class TiledProduct {
 public:
  TiledProduct(const KernelContext& context, const TensorMatmul& schedule, const Thread& thread)
      : code_(context.code),
        schedule_(schedule),
        thread_(thread),
        tile_(context, schedule.product, thread, schedule.tile_rows, schedule.tile_columns),
        steps_((tile_.depth() + (line - 1)) / line),
        // A group of warps leaves one step's instructions running while the next is started.
        unfinished_(schedule.has_warp_groups && schedule.stages > 3 ? 1 : 0),
        ahead_(schedule.stages - 1 - unfinished_) {}

  void emit() const {
    for (int step = 0; step < ahead_; ++step) fetch(code_.index(step));
    clear_sums(code_, schedule_.tile_columns / 2);
    code_.repeat(steps_, [&](const Value& step) {
      run("cp.async.wait_group " + std::to_string(ahead_ - 1) + ";" +
          (schedule_.has_warp_groups ? "fence.proxy.async.shared::cta;" : ""));
      barrier(code_);
      if (schedule_.has_warp_groups) multiply_in_groups(start_of(step));
      fetch(step + ahead_);
      schedule_.has_warp_groups ? wait_for_groups(unfinished_) : multiply_in_warps(start_of(step));
    });
    if (unfinished_ > 0) wait_for_groups(0);
    barrier(code_);
    store_sums();
    barrier(code_);
    finish();
  }

 private:
  static constexpr int line = TensorMatmul::line;
  static constexpr int lanes = HalfProductTile::lanes;
  static constexpr int line_bytes = 2 * line;
  static constexpr int vector_bytes = 2 * lanes;

  void run(const std::string& instructions) const {
    in_order(instructions, {word(code_.index(0))});
  }
  static Value word(const Value& value) { return convert(value, Halide::UInt(32)); }
  /// `instruction` finds the address of byte `offset` of shared memory in `at`.
  static std::string at_offset(const std::string& instruction) {
    return ".reg .b32 at;mov.u32 at,scratch;add.u32 at,at,$1;" + instruction;
  }

  const TensorMatmul::Operand& operand(int side) const {
    return side == 0 ? schedule_.left : schedule_.right;
  }
  int offset_of(int side) const { return side * schedule_.tile_rows * line_bytes; }
  Value start_of(const Value& step) const {
    return convert(word(step) % schedule_.stages, step.type()) * schedule_.stage_bytes();
  }

  void fetch(const Value& step) const {
    code_.when(step < steps_, [&] {
      std::vector<std::pair<Value, Value>> computed;
      for (const int side : {0, 1}) fetch_operand(side, step, computed);
      for (const auto& [offset, words] : computed)
        code_.store_aligned(thread_.shared, offset >> 2, words);
    });
    run("cp.async.commit_group;");
  }

  void fetch_operand(int side, const Value& step,
                     std::vector<std::pair<Value, Value>>& computed) const {
    const auto [is_along_depth, copied] = operand(side);
    const Value own_line = thread_.index >> 3;
    const Value along = (thread_.index & 7) * lanes;
    const Value start = start_of(step) + offset_of(side) + own_line * line_bytes +
                        ((thread_.index ^ own_line) & 7) * vector_bytes;
    const int lines = side == 0 ? schedule_.tile_rows : schedule_.tile_columns;
    for (int first = 0; first < lines; first += thread_.count / 8) {
      const Value place = is_along_depth ? own_line + first : along + first / line * line;
      const Value depth = step * line + (is_along_depth ? along : own_line + first % line);
      const Value is_inside = depth < tile_.depth();
      const Point point =
          tile_.point_of(side, is_along_depth, place, select(is_inside, depth, code_.index(0)));
      const Value offset = start + first * line_bytes;
      if (copied != none) {
        copy(tile_.context().kernel[copied], point, is_inside, offset);
      } else {
        const Value words = vector_of(tile_.words_at(side, point));
        computed.emplace_back(offset, select(is_inside, words, words.constant(0)));
      }
    }
  }

  /// A copy of no bytes reads nothing, and writes zeros.
  void copy(const passes::Instruction& load, const Point& point, Value is_wanted,
            const Value& offset) const {
    Evaluator evaluator(tile_.context(), Point{point.axes});
    if (load.guard != none) is_wanted = is_wanted & evaluator.value(load.guard);
    const Value address = code_.address_of(tile_.context().buffers[load.argument]) +
                          evaluator.index_of(load.address) * 2;
    // Neighbouring windows share lines.
    const std::string cache =
        schedule_.product.depth_extents.size() > 1 && load.guard != none ? "ca" : "cg";
    in_order(at_offset("cp.async." + cache + ".shared.global [at],[$2],16,$3;"),
             {word(offset), address,
              word(select(is_wanted, code_.index(vector_bytes), code_.index(0)))});
  }

  void multiply_in_groups(const Value& start) const {
    using std::to_string;
    std::string text =
        ".reg .b32 at,low;.reg .b64 left,right;.reg .pred adds;setp.eq.u32 adds,0,0;"
        "mov.u32 at,scratch;wgmma.fence.sync.aligned;";
    for (int part = 0; part < line / 16; ++part) {
      for (const int side : {0, 1}) {
        // A descriptor counts 16 bytes: its start, the strides of pieces and of eight lines, and a
        // code for the permutation.
        const int skipped = part * 16 * (operand(side).is_along_depth ? 2 : line_bytes);
        const int piece = operand(side).is_along_depth ? 1 : line * line_bytes / 16;
        text += "add.u32 low,at,$" + to_string(side + 1) +
                ";shr.u32 low,low,4;and.b32 low,low,16383;add.u32 low,low," +
                to_string((piece << 16) + skipped / 16) + ";mov.b64 " +
                (side == 0 ? "left" : "right") + ",{low," +
                to_string((1 << 30) + 8 * line_bytes / 16) + "};";
      }
      const std::string type = tile_.type_name();
      text.append("wgmma.mma_async.sync.aligned.m64n").append(to_string(schedule_.tile_columns));
      text.append("k16.f32.").append(type).append(".").append(type).append(" ");
      text.append(sum_registers(0, schedule_.tile_columns / 2)).append(",left,right,adds,1,1");
      for (const int side : {0, 1}) text += operand(side).is_along_depth ? ",0" : ",1";
      text += ";";
    }
    in_order(
        text + "wgmma.commit_group.sync.aligned;",
        {word(start + (thread_.index >> 7) * (line * line_bytes)), word(start + offset_of(1))});
  }

  void wait_for_groups(int unfinished) const {
    run("wgmma.wait_group.sync.aligned " + std::to_string(unfinished) + ";");
  }

  /// Loads 16 places by 16 steps of an operand into four of the registers %piece.
  void load_pieces(int side, const Value& start, const Value& first_place, int first_step) const {
    const Value within = thread_.index & 7;
    const Value second = thread_.index & 8;
    const Value third = (thread_.index & 16) >> 1;
    const Value place = first_place + (side == 0 ? second : third);
    const Value step = (side == 0 ? third : second) + first_step;
    const bool is_along_depth = operand(side).is_along_depth;
    const Value own_line = (is_along_depth ? place : (place & -line) + step) + within;
    const Value vector = (((is_along_depth ? step : place) >> 3) ^ within) & 7;
    in_order(at_offset(std::string("ldmatrix.sync.aligned.m8n8.x4") +
                       (is_along_depth ? "" : ".trans") + ".shared.b16 " +
                       (side == 0 ? "{%piece0,%piece1,%piece2,%piece3}"
                                  : "{%piece4,%piece5,%piece6,%piece7}") +
                       ",[at];"),
             {word(start + offset_of(side) + own_line * line_bytes + vector * vector_bytes)});
  }

  void multiply_in_warps(const Value& start) const {
    const std::string type = tile_.type_name();
    const std::string form = "m16n8k16.row.col.f32." + type + "." + type;
    constexpr const char* left = "{%piece0,%piece1,%piece2,%piece3}";
    for (int step = 0; step < line; step += 16) {
      load_pieces(0, start, (thread_.index >> 5) * 16, step);
      for (int column = 0; column < schedule_.tile_columns; column += 16) {
        load_pieces(1, start, code_.index(column), step);
        run(accumulate(form, column / 2, left, "{%piece4,%piece5}") +
            accumulate(form, column / 2 + 4, left, "{%piece6,%piece7}"));
      }
    }
  }

  /// A thread has two neighbours of each eight columns, in two rows that lie eight apart.
  void store_sums() const {
    const int stride = schedule_.result_stride();
    const Value row = (thread_.index >> 5) * 16 + ((thread_.index >> 2) & 7);
    const Value first = row * stride + (thread_.index & 3) * 2;
    for (int sum = 0; sum < schedule_.tile_columns / 2; sum += 2) {
      code_.store_aligned(thread_.shared, first + (sum % 4 * 4 * stride + sum / 4 * 8),
                          vector_of({read_sum(code_, sum), read_sum(code_, sum + 1)}));
    }
  }

  void finish() const {
    const KernelContext& context = tile_.context();
    const int width = !schedule_.has_packed_results                          ? 1
                      : schedule_.block.least_blocks * thread_.count >= 1024 ? 4
                                                                             : lanes;
    const int across = std::min(schedule_.tile_columns / width, thread_.count);
    const int down = thread_.count / across;
    const int together =
        context.kernel.instructions.size() <= 64 ? std::min(4, schedule_.tile_rows / down) : 1;
    std::vector<bool> is_read;
    for (const passes::AxisSet axes : passes::varying_axes(context.kernel))
      is_read.push_back((axes & passes::inner_axes_of(context.kernel)) == 0);
    for (int first = 0; first < schedule_.tile_columns; first += across * width) {
      const Value column = (thread_.index & (across - 1)) * width + first;
      code_.when(tile_.has(code_.index(0), column), [&] {
        code_.repeat(code_.index(schedule_.tile_rows / down / together), [&](const Value& turn) {
          std::vector<std::pair<Value, Evaluator>> rows;
          for (int i = 0; i < together; ++i) {
            const Value row = thread_.index / across + (turn * together + i) * down;
            const Point point = tile_.result_at(row, column);
            const int axis = context.kernel.outer_axes - 1;
            rows.emplace_back(row, Evaluator(context, point.vector(axis, point.axes[axis], width)))
                .second.start_loads(is_read);
          }
          for (auto& [row, evaluator] : rows) {
            const Value index = row * schedule_.result_stride() + column;
            const auto load = [&](int lane, int count) {
              return code_.load_aligned(thread_.shared, Halide::Float(32, count), index + lane);
            };
            const Value sum = width < lanes
                                  ? load(0, width)
                                  : shuffle({load(0, 4), load(4, 4)}, {0, 1, 2, 3, 4, 5, 6, 7});
            Evaluator own = evaluator;
            code_.when(tile_.has(row, column), [&] { tile_.finish(own, sum); });
          }
        });
      });
    }
  }

  Code& code_;
  const TensorMatmul& schedule_;
  const Thread& thread_;
  HalfProductTile tile_;
  Value steps_;
  int unfinished_;
  int ahead_;
};

}  // namespace

void emit(const KernelContext& context, const TensorMatmul& schedule, const Thread& thread) {
  TiledProduct(context, schedule, thread).emit();
}

}  // namespace sinter::codegen::gpu
