#include "graph/reference/complex.h"

#include <array>
#include <cstring>

namespace sinter::ir::reference {
namespace {

Array room_for_a_part(const Array& whole) {
  const DType dtype = part_dtype(whole.dtype);
  return {dtype, whole.extents, allocate_host(whole.size() * size_of(dtype))};
}

}  // namespace

void take_part(const Array& source, int part, Array& result) {
  const std::size_t bytes = size_of(result.dtype);
  for (std::size_t i = 0, count = result.size(); i < count; ++i)
    std::memcpy(result.address(i), source.address(i) + part * bytes, bytes);
}

void join_parts(const Array& real, const Array& imaginary, Array& result) {
  const std::size_t bytes = size_of(real.dtype);
  for (std::size_t i = 0, count = result.size(); i < count; ++i) {
    std::memcpy(result.address(i), real.address(i), bytes);
    std::memcpy(result.address(i) + bytes, imaginary.address(i), bytes);
  }
}

void for_each_part(Op op, Operands operands, Array& result,
                   const std::function<void(Operands, Array&)>& compute) {
  if (op == Op::cast) {
    return convert_elements(operands[0]->address(0), operands[0]->dtype, result.address(0),
                            result.dtype, result.size());
  }
  std::array results{room_for_a_part(result), room_for_a_part(result)};
  for (const int part : {0, 1}) {
    std::vector<Array> parts(operands.size());
    std::vector<const Array*> given(operands.begin(), operands.end());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!is_complex(given[i]->dtype)) continue;
      take_part(*given[i], part, parts[i] = room_for_a_part(*given[i]));
      given[i] = &parts[i];
    }
    compute(given, results[part]);
  }
  join_parts(results[0], results[1], result);
}

}  // namespace sinter::ir::reference
