#pragma once

#include "schedulers/codegen/arithmetic.h"

/// Recent GPUs compute on two bf16 in a word. Between two such steps, and next to a load or a
/// store, the compiler cancels the conversions here against each other.
namespace sinter::codegen {

inline bool has_pairs(const Value& x) {
  return x.code().has_bf16_instructions() && x.lanes() % 2 == 0;
}

/// `word(first lane)` for each two of `lanes`.
Value map_pairs(int lanes, const std::function<Value(int)>& word);

/// From f32 whose low 16 bits are 0, and back.
Value to_pairs(const Value& x);
Value from_pairs(const Value& words);

}  // namespace sinter::codegen
