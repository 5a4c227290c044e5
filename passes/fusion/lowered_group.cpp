#include "passes/fusion/lowered_group.h"

#include <algorithm>

#include "passes/fusion/kernel_analysis.h"

namespace sinter::passes {

Dim LoweredGroup::points(int begin, int end) const {
  Dim product = 1;
  for (int axis = begin; axis < end; ++axis) product = product * dim(axis);
  return product;
}

Dim LoweredGroup::stride_along(const Address& address, int axis) const {
  for (const Address::Term& term : address.terms) {
    if (term.axis == axis) return term.stride == none ? Dim(1) : dim(term.stride);
  }
  return 0;
}

int LoweredGroup::add_scalar(const ScalarArgument& argument, DType dtype) {
  scalars.push_back(argument);
  kernel.scalars.push_back(dtype);
  return static_cast<int>(scalars.size()) - 1;
}

bool LoweredGroup::can_overwrite(int read, int written) const {
  const auto loads_words = [&](const Instruction& load) {
    return load.kind == Instruction::Kind::load && load.argument == read &&
           load.dtype != kernel.buffers[read];
  };
  if (kernel.buffers[read] != kernel.buffers[written] ||
      std::ranges::any_of(kernel.instructions, loads_words))
    return false;
  const Store& store =
      *std::find_if(kernel.stores.begin(), kernel.stores.end(),
                    [&](const Store& candidate) { return candidate.buffer == written; });
  // Other steps, perhaps on other threads, still read what a store at a coarser level would change.
  const bool is_finest = kernel.inner_axes == 0 || find_dot(kernel) != none
                             ? store.level == Store::Level::outer
                             : store.level == Store::Level::inner;
  // Only a scatter guards its store, and it may write an element twice.
  if (!is_finest || store.guard != none) return false;
  return std::all_of(kernel.instructions.begin(), kernel.instructions.end(),
                     [&](const Instruction& load) {
                       return load.kind != Instruction::Kind::load || load.argument != read ||
                              load.address == store.address;
                     });
}

void LoweredGroup::overwrite(int read, int written) {
  const auto renumber = [&](int& buffer) {
    if (buffer == read) buffer = written;
    if (buffer > read) --buffer;
  };
  for (Instruction& instruction : kernel.instructions) {
    if (instruction.kind == Instruction::Kind::load) renumber(instruction.argument);
  }
  for (Store& store : kernel.stores) renumber(store.buffer);
  renumber(kernel.status_buffer);
  buffers[written].is_read = true;
  buffers.erase(buffers.begin() + read);
  kernel.buffers.erase(kernel.buffers.begin() + read);
}

}  // namespace sinter::passes
