#include "frontend/train/ranks.h"

#include <sinter/distributed.h>
#include <sinter/ops/creation.h>

#include <algorithm>

#include "frontend/transforms/trees.h"

namespace sinter::frontend {

std::vector<std::uint64_t> from_each_rank(std::uint64_t value) {
  if (distributed::world_size() == 1) return {value};
  // On the host, so that no GPU is waited for.
  return distributed::all_gather(tensor({value}, Device::cpu())).to_vector<std::uint64_t>();
}

std::vector<std::vector<double>> from_each_rank(std::vector<double> values) {
  if (distributed::world_size() == 1) return {std::move(values)};
  const std::vector<std::uint64_t> sizes = from_each_rank(values.size());
  values.resize(std::max<std::uint64_t>(std::ranges::max(sizes), 1));
  const std::vector<double> all =
      distributed::all_gather(tensor(values, Device::cpu())).to_vector<double>();
  std::vector<std::vector<double>> parts;
  for (const std::uint64_t size : sizes) {
    const double* first = &all[parts.size() * values.size()];
    parts.emplace_back(first, first + size);
  }
  return parts;
}

bool on_any_rank(bool holds) {
  return std::ranges::max(from_each_rank(holds ? 1 : 0)) == 1;
}

std::uint64_t position_for_this_rank(std::uint64_t shared) {
  // Multiples of the golden ratio spread evenly over all 64 bits.
  return shared + static_cast<std::uint64_t>(distributed::rank()) * 0x9e3779b97f4a7c15;
}

void share_buffers(TreeRef model) {
  if (distributed::world_size() == 1) return;
  State buffers;
  for (const Member& member : members_of(model)) {
    if (member.kind == MemberKind::buffer) buffers.add(member.name, *member.handle);
  }
  if (!buffers.empty()) distributed::broadcast_state(buffers);
}

}  // namespace sinter::frontend
