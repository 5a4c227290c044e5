#include "schedulers/codegen/gpu/tensor_cores.h"

#include <numeric>

#include "schedulers/codegen/numbers/formats.h"

// The order of the depth, and that of the columns, are free as long as both operands agree. They
// are chosen so that each thread reads four neighbouring words at a time.

namespace sinter::codegen::gpu {
namespace {

constexpr int pack_words = 4;

/// Tensor cores read 11 bits of an f32. The products with what is left of each operand go to the
/// second four registers.
std::string instructions_for(DType operands) {
  constexpr const char* left = "{$1,$2,$3,$4}";
  constexpr const char* right = "{$5,$6}";
  if (operands == bf16) return accumulate("m16n8k16.row.col.f32.bf16.bf16", 0, left, right);
  if (operands == f16) return accumulate("m16n8k16.row.col.f32.f16.f16", 0, left, right);
  std::string text = ".reg .b32 rest<7>;";
  for (const char digit : std::string_view("123456")) {
    std::string split = "and.b32 rest#,$#,0xffffe000;sub.rn.f32 rest#,$#,rest#;";
    std::ranges::replace(split, '#', digit);
    text += split;
  }
  constexpr const char* form = "m16n8k8.row.col.f32.tf32.tf32";
  return text + accumulate(form, 4, "{rest1,rest2,rest3,rest4}", right) +
         accumulate(form, 4, left, "{rest5,rest6}") + accumulate(form, 0, left, right);
}

}  // namespace

Value in_order(const std::string& instructions, const std::vector<Value>& arguments) {
  return call(name_of_ptx(instructions), Halide::Float(32), arguments);
}

std::string sum_registers(int first, int count) {
  std::string sums;
  for (int i = first; i < first + count; ++i)
    sums += (i == first ? "{%sum" : ",%sum") + std::to_string(i);
  return sums + "}";
}

std::string accumulate(const std::string& form, int first, const char* left, const char* right) {
  const std::string sums = sum_registers(first, 4);
  return "mma.sync.aligned." + form + ".f32 " + sums + "," + left + "," + right + "," + sums + ";";
}

void clear_sums(Code& code, int count) {
  std::string clear;
  for (int i = 0; i < count; ++i) clear += "mov.b32 %sum" + std::to_string(i) + ",$1;";
  in_order(clear, {Value(code, Expr(0.0F))});
}

Value read_sum(Code& code, int number) {
  return in_order("mov.b32 $0,%sum" + std::to_string(number) + ";", {Value(code, Expr(0.0F))});
}

Value pair_of_halves(const Value& low, const Value& high, DType dtype, bool is_exact) {
  // The compiler sees that this undoes the widening of what was loaded.
  if (is_exact && dtype == bf16) return (bits_of(low) >> 16) | (bits_of(high) & 0xffff0000);
  return inline_ptx(
      dtype == bf16 ? "cvt.rn.bf16x2.f32 $0, $1, $2;" : "cvt.rn.f16x2.f32 $0, $1, $2;",
      Halide::UInt(32), {high, low});
}

Value vector_of(const std::vector<Value>& scalars) {
  std::vector<int> lanes(scalars.size());
  std::iota(lanes.begin(), lanes.end(), 0);
  return shuffle(scalars, lanes);
}

TensorCores::TensorCores(const Thread& thread, DType operands)
    : thread_(thread),
      operands_(operands),
      member_(thread.index & 3),
      group_((thread.index >> 2) & 7) {}

Value TensorCores::first_row() const {
  return (thread_.index >> 2) * own_rows;
}

Value TensorCores::first_column() const {
  return member_ * own_columns;
}

TensorCores::Words TensorCores::packed(const Value& vector, bool is_exact) const {
  Words words;
  for (int lane = 0; lane < vector.lanes(); lane += has_pairs() ? 2 : 1) {
    const Value first = lanes_of(vector, lane);
    words.push_back(has_pairs()
                        ? pair_of_halves(first, lanes_of(vector, lane + 1), operands_, is_exact)
                        : bits_of(first));
  }
  return words;
}

TensorCores::Left TensorCores::read_left(
    int features, const std::function<Value(int row, const Value& feature)>& read) const {
  const int run = has_pairs() ? 2 * pack_words : pack_words;
  Left left;
  for (int row = 0; row < own_rows; ++row) {
    for (int first = 0; first < features; first += 4 * run) {
      for (int offset = 0; offset < run; offset += pack_words) {
        const Words words = packed(read(row, member_ * run + (first + offset)));
        left[row].insert(left[row].end(), words.begin(), words.end());
      }
    }
  }
  return left;
}

TensorCores::Left TensorCores::as_left(const Patch& patch) const {
  return {packed(patch[0], false), packed(patch[1], false)};
}

Value TensorCores::address(const Panel& panel, const Value& row, const Value& word) const {
  return row * panel.stride() + (row & -Panel::skew) + word + panel.start;
}

Value TensorCores::load_words(const Value& address) const {
  return address.code().load_aligned(thread_.shared, Halide::UInt(32, pack_words), address);
}

void TensorCores::fill(
    const std::optional<Panel>& over_features, const std::optional<Panel>& over_positions,
    int positions, int features,
    const std::function<Value(const Value& position, const Value& feature)>& read) const {
  struct Piece {
    Value pair_number;
    Value feature;
    std::array<Value, 2> vectors;
  };
  const int across = features / pack_words;
  const int count = positions / 2 * across;
  // All loads come first, so that they are in flight together.
  std::vector<Piece> pieces;
  for (int first = 0; first < count; first += thread_.count) {
    // Where each turn only moves down, the addresses differ by constants.
    const bool is_even = thread_.count % across == 0 && count % thread_.count == 0;
    const Value number =
        is_even ? thread_.index : min(thread_.index + first, thread_.index.constant(count - 1));
    const Value down = number / across + (is_even ? first / across : 0);
    const Value feature = number % across * pack_words;
    pieces.push_back({down, feature, {read(down * 2, feature), read(down * 2 + 1, feature)}});
  }
  const auto store = [&](const Panel& panel, const Value& row, const Value& word,
                         const Words& words) {
    row.code().store_aligned(thread_.shared, address(panel, row, word), vector_of(words));
  };
  for (const auto& [down, feature, vectors] : pieces) {
    for (int i = 0; over_features && i < 2; ++i)
      store(*over_features, down * 2 + i, has_pairs() ? feature >> 1 : feature, packed(vectors[i]));
    // A word of f32 is one step in either direction, so one panel serves both products.
    for (int i = 0; over_positions && !over_features && !has_pairs() && i < 2; ++i)
      store(*over_positions, down * 2 + i, feature, packed(vectors[i]));
    if (over_positions && has_pairs()) {
      store(*over_positions, down, feature,
            packed(shuffle({vectors[0], vectors[1]}, {0, 4, 1, 5, 2, 6, 3, 7})));
    }
  }
}

TensorCores::Sums TensorCores::multiply(const Sums& start, const Left& left,
                                        const Words& right) const {
  Code& code = start[0].code();
  if (has_pairs()) {
    in_order("mov.b32 %sum0,$1;mov.b32 %sum1,$2;mov.b32 %sum2,$3;mov.b32 %sum3,$4;",
             {start.begin(), start.end()});
  } else {
    // Tensor cores round their sums toward 0, so the long sum is kept outside them.
    clear_sums(code, 8);
  }
  const std::string instructions = instructions_for(operands_);
  for (std::size_t i = 0; i < right.size(); i += 2) {
    in_order(instructions,
             {left[0][i], left[1][i], left[0][i + 1], left[1][i + 1], right[i], right[i + 1]});
  }
  Sums sums;
  for (int i = 0; i < 4; ++i) {
    sums[i] = read_sum(code, i);
    if (has_pairs()) continue;
    // What is left of an infinity is NaN, and the first sum has the whole answer then.
    const Value rest = read_sum(code, i + 4);
    sums[i] = start[i] + select(is_nan(rest), sums[i], sums[i] + rest);
  }
  return sums;
}

TensorCores::Patch TensorCores::multiply(const Patch& start, const Left& left,
                                         const std::function<Words(int)>& right) const {
  std::array<std::vector<Value>, own_rows> rows{Words(own_columns), Words(own_columns)};
  for (int column = 0; column < 4; ++column) {
    Sums sums;
    for (int i = 0; i < 4; ++i) sums[i] = lanes_of(start[i / 2], i % 2 * 4 + column);
    sums = multiply(sums, left, right(column));
    for (int i = 0; i < 4; ++i) rows[i / 2][i % 2 * 4 + column] = sums[i];
  }
  return {vector_of(rows[0]), vector_of(rows[1])};
}

TensorCores::Patch TensorCores::multiply_over_features(const Left& left, const Panel& right,
                                                       const Value& first) const {
  const Value start = address(right, first + group_ * 4, member_ * pack_words);
  const Value zero(first.code(), Expr(0.0F));
  return multiply({zero, zero}, left, [&](int column) {
    Words words;
    for (int word = 0; word < right.words; word += 4 * pack_words) {
      const Value pack = load_words(start + (column * right.stride() + word));
      for (int lane = 0; lane < pack_words; ++lane) words.push_back(lanes_of(pack, lane));
    }
    return words;
  });
}

TensorCores::Patch TensorCores::add_over_positions(const Patch& sums, const Left& left,
                                                   const Panel& right, const Value& first,
                                                   int feature) const {
  const Value position = first + first_column();
  const Value start = address(right, has_pairs() ? position >> 1 : position, group_ * pack_words);
  std::vector<Value> packs;
  packs.reserve(left[0].size());
  for (int row = 0; row < std::ssize(left[0]); ++row)
    packs.push_back(load_words(start + (row * right.stride() + feature)));
  return multiply(sums, left, [&](int column) {
    Words words;
    for (const Value& pack : packs) words.push_back(lanes_of(pack, column));
    return words;
  });
}

Value TensorCores::across_the_row(Value own, Value (*join)(const Value&, const Value&)) {
  for (const int distance : {1, 2}) own = join(own, exchange(own, own.code().index(distance)));
  return own;
}

Value TensorCores::any_in_warp(const Value& condition) {
  return call(name_of_ptx(".reg .pred any;setp.ne.u32 any,$1,0;"
                          "vote.sync.any.pred any,any,0xffffffff;selp.u32 $0,1,0,any;"),
              Halide::Int(32), {convert(condition, Halide::Int(32))}) > 0;
}

}  // namespace sinter::codegen::gpu
