#include "targets/plan/preparation.h"

#include <sinter/settings.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/fixed_values.h"
#include "passes/inline_composites.h"

namespace sinter::targets {

std::optional<passes::PackedGraph> use_packed_weights_on(Device device, const ir::Graph& graph,
                                                         std::span<const ir::StoragePtr> stored) {
  // Weights that something else reads as they were would be held twice, and might pass a limit.
  if (!ir::traits_of(device).packs_weights || settings().memory_limit) return std::nullopt;
  const auto may_pack = [&](int input) {
    if (!passes::is_stored(graph.inputs[input])) return false;
    if (input >= std::ssize(stored) || stored[input] == nullptr || !stored[input]->is_on_host())
      return true;
    return stored[input]->is_replaceable() &&
           std::cmp_equal(stored[input]->bytes(),
                          graph[graph.inputs[input].node].type.bytes().value());
  };
  if (std::ranges::none_of(std::views::iota(0, static_cast<int>(graph.inputs.size())), may_pack))
    return std::nullopt;
  return passes::use_packed_weights(passes::inline_calls(graph), may_pack);
}

}  // namespace sinter::targets
