#include "targets/plan/run_passes.h"

#include <algorithm>
#include <utility>

#include "graph/bad_index.h"
#include "graph/liveness.h"
#include "passes/bf16/operands.h"
#include "passes/claims/algorithms.h"
#include "passes/claims/attention.h"
#include "passes/complex/pairs.h"
#include "passes/factor_sums.h"
#include "passes/fusion/exchanges.h"
#include "passes/grow_concatenations.h"
#include "passes/inline_composites.h"
#include "passes/layout/aligned_products.h"
#include "passes/legalize.h"
#include "passes/loop_products.h"
#include "passes/memory_order.h"
#include "passes/named/gelu.h"
#include "passes/order/ranks.h"
#include "passes/order/scatters.h"
#include "passes/order/sorts.h"
#include "passes/order/sparse_updates.h"
#include "passes/raise.h"
#include "passes/simplify.h"
#include "passes/stages/chains.h"
#include "schedulers/rules/stencils.h"
#include "targets/plan/claim.h"

namespace sinter::targets {

ir::Graph run_passes(ir::Graph graph, const schedulers::DeviceDescription& device,
                     const PlanOptions& options) {
  const std::unique_ptr<const schedulers::DeviceRules> rules = schedulers::rules_for(device);
  const auto after = [&](const char* pass, ir::Graph result) {
    graph = std::move(result);
    if (options.after_pass) options.after_pass(pass, graph);
  };
  const auto is_backward_sum = [](const ir::Node& node) {
    return node.op == ir::Op::reduce && node.origin.is_backward;
  };
  after("inline", passes::inline_calls(graph));
  after("complex_to_pairs", passes::complex_to_pairs(std::exchange(graph, {})));
  // The other ranks expect each exchange, even if this one's constants make its result useless. So
  // they pass as outputs.
  const std::size_t outputs = graph.outputs.size();
  const std::vector<ir::NodeId> last_use = ir::last_uses(graph);
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (last_use[id] != ir::no_node && passes::is_exchanged(graph, id)) graph.add_output("", id);
  }
  if (std::ranges::any_of(graph.nodes, passes::algorithm_of))
    after("offer_algorithms", offer_algorithms(std::exchange(graph, {}), device, options));
  after("raise", passes::raise(std::exchange(graph, {}), options.when_nearly_raised));
  after("inline_gelus", passes::inline_gelus(std::exchange(graph, {})));
  after("hoist_products", passes::hoist_products(std::exchange(graph, {})));
  const passes::Layout layout = passes::layout_with(device.bf16_products, rules->layout(), graph);
  after("lay_out", passes::lay_out(std::exchange(graph, {}), layout));
  passes::AttentionTakers takers{.library = rules->layout() == passes::Layout::for_cudnn,
                                 .kernel = [&](const ir::AttentionSizes& sizes) {
                                   return options.fuses && rules->attention().takes(sizes);
                                 }};
  while (true) {
    after("simplify", passes::simplify(graph));
    if (std::ranges::any_of(graph.nodes, passes::is_kept_whole)) {
      after("claim_attention", passes::claim_attention(graph, takers));
      after("simplify", passes::simplify(graph));
    }
    after("update_sparsely", passes::update_sparsely(std::exchange(graph, {}), rules->costs()));
    after("grow_concatenations", passes::grow_concatenations(std::exchange(graph, {})));
    after("legalize", passes::legalize(graph));
    after("share_scatters",
          passes::share_scatters(std::exchange(graph, {}), {device.is_gpu(), device.workers}));
    if (device.is_gpu()) after("select_ranks", passes::select_ranks(std::exchange(graph, {})));
    after("lower_sorts", passes::lower_sorts(std::exchange(graph, {})));
    if (rules->aligns_products())
      after("align_products", passes::align_products(std::exchange(graph, {})));
    after("reduce_in_memory_order",
          passes::reduce_in_memory_order(
              std::exchange(graph, {}), rules->short_run(),
              std::bind_front(&schedulers::DeviceRules::reduction_parts, rules.get())));
    if (std::ranges::any_of(graph.nodes, is_backward_sum)) {
      after("simplify", passes::simplify(graph));
      after("factor_sums", passes::factor_sums(graph));
    }
    after("split_reductions",
          passes::split_reductions(graph, [&](const passes::ReductionSize& size) {
            return rules->reduction_parts(size);
          }));
    after("simplify", passes::simplify(graph));
    // Only now is it known where the operands of a claim lie.
    std::optional<ir::Graph> inlined =
        device.libraries != nullptr ? inline_declined_claims(graph, *device.libraries, options)
                                    : std::nullopt;
    if (!inlined) break;
    after("inline_declined_claims", std::move(*inlined));
    takers.library = false;
  }
  if (device.bf16_products != passes::Bf16Products::none)
    after("narrow_operands",
          passes::narrow_operands(std::exchange(graph, {}), device.bf16_products));
  after("store_short_repeats", passes::store_short_repeats(std::exchange(graph, {})));
  if (options.fuses && options.chains_stencils) {
    after("claim_chains", passes::stages::claim_chains(std::exchange(graph, {}), *rules,
                                                       schedulers::tile_rules(device)));
  }
  graph.outputs.resize(outputs);
  return graph;
}

ir::Graph optimize(const ir::Graph& graph, const schedulers::DeviceDescription& device,
                   const PlanOptions& options) {
  ir::Graph traced = graph;
  ir::number_for_blame(traced);
  return run_passes(std::move(traced), device, options);
}

}  // namespace sinter::targets
