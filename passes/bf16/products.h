#pragma once

#include <cstdint>

namespace sinter::passes {

/// Which products are planned for instructions that multiply bf16 two terms at a time.
enum class Bf16Products : std::uint8_t {
  none,
  exact,    ///< Those whose operands are bf16, or widened from it.
  rounded,  ///< Also those of f32, whose operands are rounded.
};

constexpr Bf16Products choose_bf16_products(bool has_instructions, bool may_round) {
  if (!has_instructions) return Bf16Products::none;
  return may_round ? Bf16Products::rounded : Bf16Products::exact;
}

}  // namespace sinter::passes
