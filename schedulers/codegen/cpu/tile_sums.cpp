#include "schedulers/codegen/cpu/tile_sums.h"

#include "schedulers/codegen/arithmetic.h"
#include "schedulers/rules/cpu/schedules.h"

namespace sinter::codegen::cpu {
namespace {

namespace hi = Halide::Internal;

constexpr int tile_side = schedulers::cpu::TileMatmul::side;
constexpr int tile_words = tile_side * tile_side;
constexpr int tile_row_bytes = tile_side * 4;

Expr extent(int count) {
  return hi::make_const(Halide::Int(16), count);
}

Type whole_tile(Type element) {
  return element.with_lanes(tile_words * 4 / element.bytes());
}

/// The arguments with which Halide's x86 back end finds a tile in memory.
std::vector<Expr> place_of(const TileSums::Rows& rows) {
  Code& code = rows.address.code();
  return {extent(tile_side), extent(tile_row_bytes),
          hi::Variable::make(Halide::Handle(), code.memory_at(rows.address).name),
          code.index(0).expr(), rows.stride.expr()};
}

Expr load_tile(Type element, const TileSums::Rows& rows) {
  return rows.address.code()
      .let(hi::Call::make(whole_tile(element), "tile_load", place_of(rows), hi::Call::Intrinsic))
      .expr();
}

Type terms_of(DType words, DType other) {
  if (words == other) return Halide::BFloat(16);
  return words == u32 ? Halide::UInt(8) : Halide::Int(8);
}

}  // namespace

TileSums::TileSums(DType left, DType right, int down, int across, const Rows& start)
    : code_(start.address.code()),
      left_(terms_of(left, right)),
      right_(terms_of(right, left)),
      element_(left == right ? Halide::Float(32) : Halide::Int(32)),
      across_(across) {
  for (int tile = 0; tile < down * across; ++tile) {
    tiles_.push_back(code_.allocate(element_, tile_words, Halide::MemoryType::AMXTile));
    set(tile,
        hi::Reinterpret::make(whole_tile(element_), load_tile(Halide::Int(8), part(start, tile))));
  }
}

TileSums::Rows TileSums::part(const Rows& whole, int tile) const {
  return {
      whole.address + whole.stride * (tile / across_ * tile_side) + tile % across_ * tile_row_bytes,
      whole.stride};
}

Expr TileSums::get(int tile) const {
  return code_.load(tiles_[tile], whole_tile(element_), code_.index(0)).expr();
}

void TileSums::set(int tile, const Expr& sums) const {
  code_.store(tiles_[tile], code_.index(0), {code_, sums});
}

void TileSums::add(const std::vector<Rows>& left, const std::vector<Rows>& right) const {
  std::vector<Expr> columns;
  for (int row = 0; row < std::ssize(left); ++row) {
    const Expr factors = load_tile(left_, left[row]);
    for (int column = 0; column < across_; ++column) {
      if (row == 0) columns.push_back(load_tile(right_, right[column]));
      const int tile = row * across_ + column;
      set(tile, hi::Call::make(whole_tile(element_), "tile_matmul",
                               {extent(tile_side), extent(tile_row_bytes), extent(tile_row_bytes),
                                get(tile), factors, columns[column]},
                               hi::Call::Intrinsic));
    }
  }
}

void TileSums::store(const Rows& to) const {
  for (int tile = 0; tile < std::ssize(tiles_); ++tile) {
    std::vector<Expr> arguments = place_of(part(to, tile));
    arguments.push_back(get(tile));
    code_.emit(hi::Evaluate::make(
        hi::Call::make(Halide::Int(32), "tile_store", arguments, hi::Call::Intrinsic)));
  }
}

}  // namespace sinter::codegen::cpu
