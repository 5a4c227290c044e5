#pragma once

#include <sinter/dtype.h>

#include "schedulers/codegen/arithmetic.h"

namespace sinter::codegen {

/// How a product takes in a term: as one of floats, or as four of the bytes in two words. That may
/// take several parts. A tile goes through one part at a time, and takes each operand apart once.
class Terms {
 public:
  Terms(const Code& code, DType left, DType right);

  /// Of the operands and the sums, as they are held. Words are unsigned, so that sums may wrap.
  Type element() const { return element_; }
  int parts() const;
  /// `side` is 0 for the left operand.
  Value part_of(int side, const Value& operand, int part) const;
  Value add(const Value& left_part, const Value& right_part, const Value& sum) const;

 private:
  enum class Kind : std::uint8_t { floats, words, pairs, bytes };

  Kind kind_ = Kind::floats;
  Type element_;
  int signed_side_;
};

/// The op of that name.
Value dot_bytes(const Value& unsigned_word, const Value& signed_word);

}  // namespace sinter::codegen
