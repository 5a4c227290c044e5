#pragma once

#include <array>

#include "schedulers/codegen/gpu/templates.h"

namespace sinter::codegen::gpu {

/// A call gives one value, so sums wait in the registers %sum0 and on, which `finish_ptx` declares.
/// Unlike those of `inline_ptx`, these calls keep their order.
Value in_order(const std::string& instructions, const std::vector<Value>& arguments);
std::string sum_registers(int first, int count);
/// The instruction that adds a product to four of them.
std::string accumulate(const std::string& form, int first, const char* left, const char* right);
void clear_sums(Code& code, int count);
Value read_sum(Code& code, int number);

/// Two f32 as one word. `is_exact` if nothing has to be rounded.
Value pair_of_halves(const Value& low, const Value& high, DType dtype, bool is_exact);
Value vector_of(const std::vector<Value>& scalars);

/// A warp's products on CUDA's tensor cores: 16 rows by 32 columns at a time, with sums in f32.
///
/// Each thread has two neighbouring rows of the result, and eight neighbouring columns of those.
/// It can pass them on as its share of a left operand, without an exchange.
class TensorCores {
 public:
  static constexpr int own_rows = 2;
  static constexpr int own_columns = 8;
  /// A vector of `own_columns` for each row.
  using Patch = std::array<Value, own_rows>;
  /// Registers of 32 bits, each with one or two steps of the depth.
  using Words = std::vector<Value>;
  using Left = std::array<Words, own_rows>;
  using Panel = schedulers::gpu::WarpPanel;

  /// What is read must be a value of `operands`. A patch is rounded to that.
  TensorCores(const Thread& thread, DType operands);

  /// In the block, whose warps lie below each other.
  Value first_row() const;
  /// Among the 32.
  Value first_column() const;

  /// `read(row, feature)` gives four features of one of the thread's rows.
  Left read_left(int features,
                 const std::function<Value(int row, const Value& feature)>& read) const;
  Left as_left(const Patch& patch) const;

  /// The whole block copies four features at a time into the panels that are given.
  void fill(const std::optional<Panel>& over_features, const std::optional<Panel>& over_positions,
            int positions, int features,
            const std::function<Value(const Value& position, const Value& feature)>& read) const;

  /// The products with the 32 positions from `first` on.
  Patch multiply_over_features(const Left& left, const Panel& right, const Value& first) const;
  /// `sums` plus the product over those positions, for the 32 features from `feature` on.
  Patch add_over_positions(const Patch& sums, const Left& left, const Panel& right,
                           const Value& first, int feature) const;

  /// Joins what the threads that share a row have.
  static Value across_the_row(Value own, Value (*join)(const Value&, const Value&));
  static Value any_in_warp(const Value& condition);

 private:
  /// What one instruction gives a thread: two columns, four apart, of each row.
  using Sums = std::array<Value, 4>;

  bool has_pairs() const { return operands_ != f32; }
  Words packed(const Value& vector, bool is_exact = true) const;
  Value address(const Panel& panel, const Value& row, const Value& word) const;
  Value load_words(const Value& address) const;
  Sums multiply(const Sums& start, const Left& left, const Words& right) const;
  /// `right(i)` is the operand for column i of each four.
  Patch multiply(const Patch& start, const Left& left,
                 const std::function<Words(int)>& right) const;

  const Thread& thread_;
  DType operands_;
  /// The thread's place among the four that share rows, and which four those are in its warp.
  Value member_;
  Value group_;
};

}  // namespace sinter::codegen::gpu
