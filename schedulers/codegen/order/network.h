#pragma once

#include <vector>

#include "schedulers/codegen/arithmetic.h"

/// Batcher's bitonic networks, over integers in vectors. The vectors are two or more, and their
/// number and their lanes are powers of two. The results rise through the lanes of each, and then
/// from one to the next.
namespace sinter::codegen {

std::vector<Value> sort_vectors(std::vector<Value> vectors);
/// For elements that first rise and then fall.
std::vector<Value> sort_bitonic_vectors(std::vector<Value> vectors);

}  // namespace sinter::codegen
