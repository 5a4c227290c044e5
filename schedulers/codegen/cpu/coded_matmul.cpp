#include <bit>

#include "graph/words.h"
#include "schedulers/codegen/cpu/block_factors.h"
#include "schedulers/codegen/cpu/register_tiles.h"
#include "schedulers/codegen/cpu/staging.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/rules/cpu/unpacked_product.h"

namespace sinter::codegen::cpu {
namespace {

using schedulers::cpu::unpacking_run;

/// The words that a run takes, at a byte for each code.
constexpr int run_words = unpacking_run / ir::word_bytes;

/// The memory of a quantized operand.
class CodedOperand {
 public:
  CodedOperand(const KernelContext& context, ValueId value, schedulers::Argument shift, int parts)
      : context_(context),
        codes_(schedulers::cpu::as_codes(context.kernel, value).value()),
        shift_(context[shift]),
        parts_(parts) {}

  int bits() const { return codes_.bits(); }
  /// The words that a run is stored in.
  int stored_words() const { return run_words * bits() / 8; }
  /// Of a run, each with a scale.
  int parts() const { return parts_; }
  Value block_of(const Value& run) const { return (run >> shift_) * parts_; }
  const schedulers::cpu::Codes& codes() const { return codes_; }

  /// Both start with the row that `point` is at the start of.
  Memory words_at(const Point& point) const { return memory_from(context_, codes_.bytes, point); }
  FactorReader factors_at(const schedulers::cpu::BlockFactors& factors, const Point& point) const {
    return {context_, factors, parts_, point};
  }
  Value zero() const {
    return convert(Evaluator(context_, Point::origin(context_)).value(codes_.zero),
                   Halide::Int(32));
  }

 private:
  const KernelContext& context_;
  schedulers::cpu::Codes codes_;
  Value shift_;
  int parts_;
};

/// For floats on the left, a panel has a line of f32 for each step. For codes, each run has lines
/// of words, and for each of its parts one that makes up for the left operand's zero code, one of
/// scales, and one of what the weights have beyond their steps.
class CodedProduct {
 public:
  using Piece = RegisterTiles::Piece;

  CodedProduct(const KernelContext& context, const schedulers::cpu::CodedMatmul& schedule,
               const Call& call, const RegisterTiles& tiles)
      : code_(context.code),
        tiles_(tiles),
        lanes_(schedule.tiles.lanes),
        width_(schedule.tiles.tile_columns),
        word_type_(Halide::UInt(32, lanes_)),
        terms_(code_, u32, i32),
        right_(context, tiles.operand(1), schedule.right_shift, schedule.scales_in_a_run),
        panel_(scratch_at(call, 0)),
        turned_words_(scratch_at(call, tiles.layout().panel_size)),
        turned_scales_(scratch_at(
            call, tiles.layout().panel_size + (schedule.tiles.panel_depth / 2) * lanes_)),
        turned_offsets_(scratch_at(
            call, tiles.layout().panel_size + (schedule.tiles.panel_depth * 3 / 4) * lanes_)) {
    if (schedule.left_shift.exists())
      left_.emplace(context, tiles.operand(0), schedule.left_shift, 1);
  }

  /// The pieces of the depth are multiples of this.
  int grain() const {
    return right_.codes().scales.groups == none ? unpacking_run : group_alignment * unpacking_run;
  }

  void emit(const Piece& piece) const {
    const Value panels = ceil_divide(tiles_.columns(), code_.index(width_));
    const int vectors = width_ / lanes_;
    code_.repeat(panels, [&](const Value& panel) {
      code_.when(piece.depth > 0, [&] {
        code_.repeat(code_.index(vectors), [&](const Value& vector) {
          const Value number = panel * vectors + vector;
          transpose_codes(piece, number * lanes_);
          expand(piece, vector * lanes_,
                 runs_in(piece.start) * panels * vectors + number * runs_in(piece.depth));
        });
      });
      code_.repeat(tiles_.tiles(),
                   [&](const Value& tile) { tiles_.emit(piece, panel, tile, multiplier(piece)); });
    });
  }

 private:
  static constexpr int group_alignment = 4;
  int offsets_line(int part) const { return run_words + (has_offsets() ? 3 : 2) * part; }
  int scales_line(int part) const { return offsets_line(part) + 1; }
  int bases_line(int part) const { return offsets_line(part) + 2; }
  bool has_offsets() const { return right_.codes().offsets.exists(); }

  static Value runs_in(const Value& steps) {
    return steps >> std::countr_zero<unsigned>(unpacking_run);
  }
  Memory scratch_at(const Call& call, int element) const {
    return code_.memory_at(call.scratch + (tiles_.layout().panels + element * 4));
  }
  Value line(const Value& run, int number) const {
    return (run * offsets_line(right_.parts()) + number) * width_;
  }

  /// Gives each of a vector's columns a lane, in the piece's words and in its scales.
  void transpose_codes(const Piece& piece, const Value& first_column) const {
    const auto start_of = [&](const Value& column) {
      return tiles_.at({}, min(first_column + column, tiles_.columns() - 1));
    };
    const auto into = [&](const Memory& memory) -> VectorSink {
      return [this, memory](const Value& row, const Value& /*column*/, const Value& vector) {
        code_.store(memory, row * lanes_, vector);
      };
    };
    const Value first_run = runs_in(piece.start);
    const Value runs = runs_in(piece.depth);
    const auto read_words = [&](const Value& word, const Value& column, const Value& mask) {
      return code_.load(right_.words_at(start_of(column)), word_type_,
                        first_run * right_.stored_words() + word, mask);
    };
    transpose_rectangle(runs * right_.stored_words(), code_.index(lanes_), lanes_, read_words,
                        into(turned_words_));
    const Value first_block = right_.block_of(first_run);
    const auto transpose = [&](const schedulers::cpu::BlockFactors& factors, const Memory& turned) {
      const auto read = [&](const Value& block, const Value& column, const Value& mask) {
        return right_.factors_at(factors, start_of(column))
            .read(first_block + block, lanes_, mask, group_alignment * right_.parts());
      };
      transpose_rectangle(right_.block_of(first_run + runs - 1) - first_block + right_.parts(),
                          code_.index(lanes_), lanes_, read, into(turned));
    };
    transpose(right_.codes().scales, turned_scales_);
    if (right_.codes().offsets.exists()) transpose(right_.codes().offsets, turned_offsets_);
  }

  /// From those into the panel, at `column`. The task has expanded `done` runs before.
  void expand(const Piece& piece, const Value& column, const Value& done) const {
    const Point next_task = tiles_.at({}, tiles_.columns());
    const Memory next_words = right_.words_at(next_task);
    const FactorReader next_scales = right_.factors_at(right_.codes().scales, next_task);
    const Value first_run = runs_in(piece.start);
    code_.repeat(runs_in(piece.depth), [&](const Value& run) {
      constexpr int line_words = 16;
      const Value ahead = (done + run) * lanes_;
      for (int word = 0; word < lanes_ * right_.stored_words(); word += line_words)
        code_.prefetch(next_words, Halide::UInt(32), ahead * right_.stored_words() + word);
      next_scales.prefetch(right_.block_of(ahead));

      const Value block = right_.block_of(first_run + run) - right_.block_of(first_run);
      const auto word = [&](int number) {
        return code_.load(turned_words_, word_type_,
                          (run * right_.stored_words() + number % right_.stored_words()) * lanes_);
      };
      left_ ? expand_to_bytes(run, column, word, block)
            : expand_to_floats(run, column, word, block);
    });
  }

  Value factors_of(const Memory& turned, const Value& block) const {
    return code_.load(turned, tiles_.vector_type(), block * lanes_);
  }
  int part_words() const { return run_words / right_.parts(); }

  void expand_to_floats(const Value& run, const Value& column, const auto& word,
                        const Value& first_block) const {
    const int bits = right_.bits();
    for (int number = 0; number < run_words; ++number) {
      const Value block = first_block + number / part_words();
      const Value scales = factors_of(turned_scales_, block);
      const Value offsets = has_offsets() ? factors_of(turned_offsets_, block) : Value();
      // With its top bit flipped, a code is its steps as a signed number.
      const Value steps = word(number) ^ (bits == 8 ? 0x80808080 : 0x88888888);
      const int end = bits + number / right_.stored_words() * bits;
      for (int byte = 0; byte < ir::word_bytes; ++byte) {
        const Value step =
            reinterpret(steps << (32 - 8 * byte - end), Halide::Int(32)) >> (32 - bits);
        const Value scaled =
            convert(has_offsets() ? step + right_.zero() : step, Halide::Float(32)) * scales;
        code_.store(panel_,
                    (run * unpacking_run + (number * ir::word_bytes + byte)) * width_ + column,
                    bits_of(has_offsets() ? scaled + offsets : scaled));
      }
    }
  }

  void expand_to_bytes(const Value& run, const Value& column, const auto& word,
                       const Value& first_block) const {
    const Value zero_codes = spread(word(0).constant(0x80808080), lanes_);
    for (int part = 0; part < right_.parts(); ++part) {
      Value offsets = spread(zero_codes.constant(0), lanes_);
      for (int number = part * part_words(); number < (part + 1) * part_words(); ++number) {
        Value codes = word(number);
        if (right_.bits() == 4)
          codes = ((codes >> (number / right_.stored_words() * 4)) & 0x0f0f0f0f) + 0x78787878;
        const Value steps = codes ^ zero_codes;
        code_.store(panel_, line(run, number) + column, steps);
        offsets = terms_.add_whole(zero_codes, steps, offsets);
      }
      code_.store(panel_, line(run, offsets_line(part)) + column, 0 - offsets);
      const Value scales = factors_of(turned_scales_, first_block + part);
      code_.store(panel_, line(run, scales_line(part)) + column, bits_of(scales));
      if (!has_offsets()) continue;
      code_.store(panel_, line(run, bases_line(part)) + column,
                  bits_of(scales * convert(right_.zero(), Halide::Float(32)) +
                          factors_of(turned_offsets_, first_block + part)));
    }
  }

  Value load_floats(const Value& index) const {
    return reinterpret(code_.load(panel_, word_type_, index), Halide::Float(32));
  }

  RegisterTiles::Multiplier multiplier(const Piece& piece) const {
    if (!left_) {
      return tiles_.multiplier(piece, [this](int vector, const Value& step) {
        return load_floats(step * width_ + vector * lanes_);
      });
    }
    return [this, piece, left = *left_](const Value& first_row, int height, const Value& slot) {
      multiply_runs(left, piece, first_row, height, slot);
    };
  }

  /// Of one part of the left operand's run, as an f32.
  Value sum_of_steps(const Memory& words, const Value& first_word) const {
    // The vector units are busy, so four bytes at a time are added within an integer.
    constexpr std::int64_t even_bytes = 0x00ff00ff00ff00ff;
    Value sums = convert(code_.index(0), Halide::UInt(64));
    for (int pair = 0; pair < part_words() / 2; ++pair) {
      const Value bytes = code_.load(words, sums.type(), (first_word >> 1) + pair);
      sums = sums + (bytes & even_bytes) + ((bytes >> 8) & even_bytes);
    }
    const Value total = convert((sums * 0x0001000100010001) >> 48, Halide::Int(32));
    return convert(total - 128 * part_words() * ir::word_bytes, Halide::Float(32));
  }

  /// The registers hold a run's integer sums, so the floating ones are added to where they wait.
  void multiply_runs(const CodedOperand& left, const Piece& piece, const Value& first_row,
                     int height, const Value& slot) const {
    const int vectors = width_ / lanes_;
    std::vector<Memory> words;
    std::vector<FactorReader> scales;
    for (int row = 0; row < height; ++row) {
      const Point start = tiles_.at_row(first_row, height, row);
      words.push_back(left.words_at(start));
      scales.push_back(left.factors_at(left.codes().scales, start));
    }
    code_.when(piece.is_first, [&] {
      const Value zero(code_, Halide::Internal::make_zero(tiles_.vector_type()));
      for (int i = 0; i < height * vectors; ++i)
        code_.store(tiles_.sums(), slot + i * lanes_, zero);
    });
    const auto add_part = [&](const Value& run, int part) {
      const Value left_run = runs_in(piece.start) + run;
      const int first_word = part * part_words();
      const auto right = [&](int vector, int number) {
        return code_.load(panel_, word_type_, line(run, first_word + number) + vector * lanes_);
      };
      std::vector<Value> sums(static_cast<std::size_t>(height) * vectors);
      for (int i = 0; i < height * vectors; ++i)
        sums[i] = right(i % vectors, offsets_line(part) - first_word);
      const auto left_word = [&](int row, int number) {
        return code_.load(words[row], Halide::UInt(32),
                          left_run * run_words + (first_word + number));
      };
      terms_.add_to_tile(sums, vectors, part_words(), left_word, right);
      for (int row = 0; row < height; ++row) {
        const Value scale = scales[row].read(left.block_of(left_run));
        const Value inputs =
            has_offsets() ? sum_of_steps(words[row], left_run * run_words + first_word) * scale
                          : Value();
        for (int vector = 0; vector < vectors; ++vector) {
          const int i = row * vectors + vector;
          const Value sum = convert(reinterpret(sums[i], Halide::Int(32)), Halide::Float(32));
          Value before = code_.load(tiles_.sums(), tiles_.vector_type(), slot + i * lanes_);
          if (has_offsets())
            before = multiply_add(
                inputs, load_floats(line(run, bases_line(part)) + vector * lanes_), before);
          code_.store(
              tiles_.sums(), slot + i * lanes_,
              multiply_add(sum, scale * load_floats(line(run, scales_line(part)) + vector * lanes_),
                           before));
        }
      }
    };
    code_.repeat(runs_in(piece.depth), [&](const Value& run) {
      for (int part = 0; part < right_.parts(); ++part) add_part(run, part);
    });
  }

  Code& code_;
  const RegisterTiles& tiles_;
  int lanes_;
  int width_;
  Type word_type_;
  Terms terms_;
  CodedOperand right_;
  std::optional<CodedOperand> left_;
  Memory panel_;
  Memory turned_words_;
  Memory turned_scales_;
  Memory turned_offsets_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::CodedMatmul& schedule,
          const Call& call) {
  // The codes are found by their runs, and other operands lie evenly along the whole depth.
  KernelContext flat = context;
  const int finest = context.kernel.axes() - 1;
  for (int axis = context.kernel.outer_axes; axis < finest; ++axis)
    flat.scalars[finest] = flat.scalars[finest] * context.extent(axis);
  RegisterTiles tiles(flat, schedule.tiles, call, 1);
  const CodedProduct product(flat, schedule, call, tiles);
  tiles.for_each_piece(product.grain(),
                       [&](const RegisterTiles::Piece& piece) { product.emit(piece); });
}

}  // namespace sinter::codegen::cpu
