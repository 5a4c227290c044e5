#include "graph/io/limits.h"

#include "graph/infer_type.h"
#include "graph/support/fail.h"

namespace sinter::ir {

TensorType checked_type(DType dtype, std::span<const std::int64_t> extents) {
  if (extents.size() > max_rank) {
    fail("it has {} axes; at most {} are supported", extents.size(), max_rank);
  }
  TensorType type{dtype, {}};
  for (const std::int64_t extent : extents) type.shape.push_back(extent);
  // Counted in bits of the widest dtype, and without the zeros, which do not shorten strides.
  std::int64_t bits = 64;
  for (const std::int64_t extent : extents) {
    if (extent < 0) fail("its shape {} has a negative extent", type.shape);
    if (extent != 0 && __builtin_mul_overflow(bits, extent, &bits)) {
      fail("its shape {} is too large", type.shape);
    }
  }
  return type;
}

void Allowance::spend(std::uint64_t bytes) {
  constexpr std::uint64_t free_mebibytes = 64;
  const std::uint64_t most = (free_mebibytes << 20) + file_bytes_ * greatest_expansion;
  if (bytes > most - spent_) {
    fail("the file's {} bytes would unfold to over {}; the limit is {} MiB plus {} times its size",
         file_bytes_, most, free_mebibytes, greatest_expansion);
  }
  spent_ += bytes;
}

}  // namespace sinter::ir
