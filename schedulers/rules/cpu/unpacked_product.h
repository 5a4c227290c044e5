#pragma once

#include <optional>
#include <vector>

#include "passes/fusion/kernel.h"

/// What the rules and the code for `Unpacking` and `CodedMatmul` share. It is in a header because
/// the generator links nothing of the library.
namespace sinter::schedulers::cpu {

/// The weights that the template takes in one step. With 4 bits they lie in 16 bytes, the first 16
/// in the low halves.
inline constexpr int unpacking_run = 32;

/// The weights that share the float by which a grouped factor's byte is multiplied.
inline constexpr int factor_group = 256;

/// A scale or an offset for each block: a load of floats, or one of bytes times one for each group.
struct BlockFactors {
  passes::ValueId each = passes::none;
  passes::ValueId groups = passes::none;

  bool exists() const { return each != passes::none; }
};

/// A value that is `steps * scale` or `(steps + zero) * scale + offset` in f32, or `steps` in i32.
/// The steps are what `unpack_int4` or `unpack_int8` makes of a byte.
struct Codes {
  passes::ValueId half = passes::none;   ///< Of the byte.
  passes::ValueId bytes = passes::none;  ///< A load.
  passes::ValueId zero = passes::none;   ///< A scalar.
  BlockFactors scales;
  BlockFactors offsets;

  int bits() const { return half == passes::none ? 8 : 4; }
};

/// A sum of `input` times those.
struct UnpackedProduct : Codes {
  passes::ValueId sum = passes::none;
  passes::ValueId input = passes::none;
};

/// The operands of `value` if it is `op`, and otherwise none.
inline std::vector<passes::ValueId> operands_if(const passes::Kernel& kernel, passes::ValueId value,
                                                ir::Op op) {
  const passes::Instruction& step = kernel[value];
  const bool matches = step.kind == passes::Instruction::Kind::elementwise && step.op == op;
  return matches ? step.operands : std::vector<passes::ValueId>();
}

inline passes::ValueId before_cast(const passes::Kernel& kernel, passes::ValueId value) {
  const std::vector<passes::ValueId> source = operands_if(kernel, value, ir::Op::cast);
  return source.empty() ? value : source[0];
}

inline BlockFactors as_block_factors(const passes::Kernel& kernel, passes::ValueId value) {
  const auto load = [&](passes::ValueId id) {
    return kernel[before_cast(kernel, id)].is_plain_load() ? before_cast(kernel, id) : passes::none;
  };
  const auto factors = operands_if(kernel, value, ir::Op::multiply);
  if (factors.empty()) return {load(value)};
  const auto byte = operands_if(kernel, before_cast(kernel, factors[0]), ir::Op::unpack_int8);
  if (byte.empty() || load(byte[0]) == passes::none || kernel[load(byte[0])].dtype != u8 ||
      load(factors[1]) == passes::none)
    return {};
  return {load(byte[0]), load(factors[1])};
}

/// Looks only at the instructions: the strides are for `CodeLayout` to check.
inline std::optional<Codes> as_codes(const passes::Kernel& kernel, passes::ValueId value) {
  Codes codes;
  if (kernel[value].dtype == f32) {
    if (const auto terms = operands_if(kernel, value, ir::Op::add); !terms.empty()) {
      codes.offsets = as_block_factors(kernel, terms[1]);
      if (!codes.offsets.exists()) return std::nullopt;
      value = terms[0];
    }
    const auto factors = operands_if(kernel, value, ir::Op::multiply);
    if (factors.empty()) return std::nullopt;
    value = before_cast(kernel, factors[0]);
    codes.scales = as_block_factors(kernel, factors[1]);
    if (!codes.scales.exists()) return std::nullopt;
  }
  if (codes.offsets.exists()) {
    const auto terms = operands_if(kernel, value, ir::Op::add);
    if (terms.empty() || kernel[terms[1]].kind != passes::Instruction::Kind::scalar)
      return std::nullopt;
    value = terms[0];
    codes.zero = terms[1];
  }
  const auto nibble = operands_if(kernel, value, ir::Op::unpack_int4);
  const auto code = nibble.empty() ? operands_if(kernel, value, ir::Op::unpack_int8) : nibble;
  if (code.empty()) return std::nullopt;
  if (!nibble.empty()) codes.half = before_cast(kernel, nibble[1]);
  codes.bytes = before_cast(kernel, code[0]);
  if (!kernel[codes.bytes].is_plain_load() || kernel[codes.bytes].dtype != u8) return std::nullopt;
  return codes;
}

inline std::optional<UnpackedProduct> as_unpacked_product(const passes::Kernel& kernel,
                                                          passes::ValueId sum) {
  const passes::Instruction& reduction = kernel[sum];
  if (reduction.kind != passes::Instruction::Kind::reduce ||
      reduction.reduction != ir::Reduction::sum)
    return std::nullopt;
  const auto factors = operands_if(kernel, reduction.operands[0], ir::Op::multiply);
  const std::optional<Codes> codes = factors.empty() ? std::nullopt : as_codes(kernel, factors[1]);
  if (!codes) return std::nullopt;
  return UnpackedProduct{*codes, sum, factors[0]};
}

/// Empty unless all that the kernel does along its inner axes is such products.
inline std::vector<UnpackedProduct> unpacked_products_of(const passes::Kernel& kernel) {
  for (const passes::Store& store : kernel.stores) {
    if (store.level == passes::Store::Level::inner) return {};
  }
  std::vector<UnpackedProduct> products;
  for (passes::ValueId value = 0; value < std::ssize(kernel.instructions); ++value) {
    if (!kernel[value].accumulates()) continue;
    const std::optional<UnpackedProduct> product = as_unpacked_product(kernel, value);
    if (!product) return {};
    products.push_back(*product);
  }
  return products;
}

/// One product's scratch, in elements of four bytes, for a task of `rows` rows.
template <class Size>
struct UnpackingScratch {
  UnpackingScratch(const Size& depth, const Size& rows)
      : offsets(depth),
        block_sums(depth * 2),
        sums(block_sums + depth / 16 + 16),
        scales(sums + rows),
        end(scales + rows * (depth / 16) + 16) {}

  /// The input comes first. Then, for each run, a vector that makes up for the zero code.
  Size offsets;
  Size block_sums;  ///< Of the input, for weights that have offsets.
  Size sums;
  Size scales;
  Size end;
};

}  // namespace sinter::schedulers::cpu
