#pragma once

#include <sinter/dtype.h>

#include <vector>

#include "schedulers/codegen/code.h"

namespace sinter::codegen::cpu {

/// Sums in AMX's registers, as a grid of tiles. LLVM configures those as a kernel starts. It cannot
/// copy one, so none of this may be under a condition that the rest is not under.
class TileSums {
 public:
  /// Rows of 16 words in memory, counted in bytes.
  struct Rows {
    Value address;
    Value stride;
  };

  /// `left` and `right` are the dtypes of the operands' words. The sums start as those at `start`,
  /// in rows of `across` tiles.
  TileSums(DType left, DType right, int down, int across, const Rows& start);

  /// Adds a left tile for each row of the grid times a right one for each column.
  void add(const std::vector<Rows>& left, const std::vector<Rows>& right) const;
  void store(const Rows& to) const;

  /// Of a sum.
  Type element() const { return element_; }

 private:
  Rows part(const Rows& whole, int tile) const;
  Expr get(int tile) const;
  void set(int tile, const Expr& sums) const;

  Code& code_;
  Type left_;
  Type right_;
  Type element_;
  int across_;
  std::vector<Memory> tiles_;
};

}  // namespace sinter::codegen::cpu
