#pragma once

#include "schedulers/codegen/gpu/templates.h"
#include "schedulers/codegen/numbers/products.h"

namespace sinter::codegen::gpu {

/// A block's tile of a matrix product. Its threads stand in a square, and each keeps its share of
/// the sums in registers, as short runs of neighbouring rows and columns. The operands pass through
/// shared memory a few steps of the depth at a time.
class TileSums {
 public:
  /// Part of shared memory that holds a row of `width` for each step of the depth.
  struct Panel {
    int start = 0;
    int width = 0;
    int stride() const { return schedulers::GpuTiling::stride(width); }
  };
  struct Operand {
    /// Whether the lanes of a vector differ in depth, or in their place along the tile's side.
    bool is_along_depth = false;
    /// A vector, with zeros where it is out of range. `turn` counts a thread's reads of one panel.
    std::function<Value(const Value& step, const Value& place, int turn)> read;
  };

  /// The sums start at 0.
  TileSums(Code& code, const Thread& thread, const Terms& terms, int rows, int columns,
           int panel_depth);

  /// Adds a product over `depth` steps. The left operand may be in shared memory already.
  void add(const Operand& left, const Operand& right, const Value& depth) const;
  void add(const Panel& left, const Operand& right, const Value& depth) const;

  /// For each of the thread's rows, a vector for each of its runs of columns.
  const std::vector<std::vector<Cell>>& cells() const { return sums_; }
  Type element() const { return element_; }
  int column_run() const;
  /// The thread's place in the square.
  const Value& across() const { return across_; }
  /// Within the tile, the first of the thread's `number`-th run of columns, and its `number`-th
  /// row.
  Value first_column(int number) const;
  Value row(const Value& number) const;

 private:
  /// A thread's share of reading a panel.
  struct Read {
    const Operand& operand;
    Panel panel;
  };

  /// The position within a panel of the vector that this thread reads in turn `turn`.
  std::pair<Value, Value> place_in(const Read& read, int turn) const;
  int turns_of(const Read& read) const;
  std::vector<Value> fetch(const Read& read, const Value& first) const;
  void put(const Read& read, const std::vector<Value>& vectors) const;
  void multiply(const Panel& left, const Value& left_step, const Panel& right) const;
  void sweep(const std::vector<Read>& reads, const Panel& left, const Value& depth) const;

  Code& code_;
  const Thread& thread_;
  Terms terms_;
  Type element_;
  int rows_;
  int columns_;
  int depth_;
  Value across_;
  Value down_;
  std::vector<std::vector<Cell>> sums_;
};

}  // namespace sinter::codegen::gpu
