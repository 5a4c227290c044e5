#pragma once

#include <sinter/dtype.h>

#include "schedulers/codegen/arithmetic.h"

namespace sinter::codegen {

/// How a product takes in a term: as one of floats, or as the four bytes or two bf16 in two words.
/// That may take several parts. A tile goes through one part at a time, and takes each operand
/// apart once.
class Terms {
 public:
  Terms(const Code& code, DType left, DType right);

  /// Of the operands and the sums, as they are held. Words of bytes are unsigned, so that
  /// sums may wrap. Those of bf16 pass for f32.
  Type element() const { return element_; }
  Value add_whole(const Value& left, const Value& right, const Value& sum) const;
  /// Gives an operand's element in a row or a column of a tile, for one of several terms.
  using Reader = std::function<Value(int place, int term)>;
  /// Adds `terms` terms to each of `sums`, which has `columns` to a row.
  void add_to_tile(std::vector<Value>& sums, int columns, int terms, const Reader& left,
                   const Reader& right) const;

  /// The steps of that, for a GPU's tiles.
  int parts() const;
  /// `side` is 0 for the left operand.
  Value part_of(int side, const Value& operand, int part) const;
  Value add(const Value& left_part, const Value& right_part, const Value& sum) const;

 private:
  enum class Kind : std::uint8_t {
    floats,
    words,
    signed_words,
    pairs,
    bytes,
    bf16_words,
    bf16_halves
  };

  void make_up_for_signs(std::vector<Value>& sums, int columns, int terms,
                         const Reader& with_sign) const;

  Kind kind_ = Kind::floats;
  Type element_;
  int signed_side_;
};

/// The op of that name, added to `sum` if there is one.
Value dot_bytes(const Value& unsigned_word, const Value& signed_word, const Value& sum = {});

}  // namespace sinter::codegen
