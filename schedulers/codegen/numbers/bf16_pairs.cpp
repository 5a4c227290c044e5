#include "schedulers/codegen/numbers/bf16_pairs.h"

namespace sinter::codegen {
namespace {

Value joined(Code& code, const std::vector<Expr>& lanes) {
  return code.let(Halide::Internal::Shuffle::make_concat(lanes));
}

}  // namespace

Value map_pairs(int lanes, const std::function<Value(int)>& word) {
  const Value first = word(0);
  std::vector words{first.expr()};
  for (int lane = 2; lane < lanes; lane += 2) words.push_back(word(lane).expr());
  return joined(first.code(), words);
}

Value to_pairs(const Value& x) {
  return map_pairs(x.lanes(), [&](int lane) {
    return (bits_of(lanes_of(x, lane)) >> 16) | (bits_of(lanes_of(x, lane + 1)) & 0xffff0000);
  });
}

Value from_pairs(const Value& words) {
  std::vector<Expr> lanes;
  for (int pair = 0; pair < words.lanes(); ++pair) {
    const Value word = lanes_of(words, pair);
    for (const Value& bits : {word << 16, word & 0xffff0000})
      lanes.push_back(reinterpret(bits, Halide::Float(32)).expr());
  }
  return joined(words.code(), lanes);
}

}  // namespace sinter::codegen
