#include "frontend/transforms/whole_call.h"

#include <algorithm>

#include "frontend/core/buffer_updates.h"
#include "frontend/core/generator.h"
#include "frontend/transforms/module_access.h"
#include "frontend/transforms/trees.h"

namespace sinter {

detail::Tensors frontend::record_whole(
    const detail::FlatFunction& f,
    const std::function<Tensors(const Region&, const Tensors& inputs)>& record) {
  BufferUpdates updates;
  const Region region({}, [&](const Tensors& none) {
    context.trace->buffer_updates = &updates;
    Tensors results = f(none);
    for (const Tensor& value : updates.take()) results.push_back(value);
    return results;
  });
  Tensors inputs;
  if (region.draws > 0) inputs.push_back(take_random_positions(region.draws));
  for (const Tensor& captured : region.captured) inputs.push_back(captured);
  Tensors results = record(region, inputs);
  updates.deliver(results);
  return results;
}

bool detail::may_update_buffers(TreeView module) {
  using namespace frontend;
  bool trains = false;
  for_each_module(module, [&](const nn::ModuleBase& each) {
    trains = trains || ModuleAccess::is_training(each);
  });
  return trains && std::ranges::count(members_of(module), MemberKind::buffer, &Member::kind) > 0;
}

}  // namespace sinter
