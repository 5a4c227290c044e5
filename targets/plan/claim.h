#pragma once

#include "schedulers/rules/libraries.h"
#include "targets/plan/build_plan.h"

namespace sinter::targets {

/// Hands each algorithm in `graph` to the first of the device's libraries that takes it, and
/// inlines the others. `options.when_passed_over` hears of those that a library knows.
ir::Graph offer_algorithms(ir::Graph graph, const schedulers::DeviceDescription& device,
                           const PlanOptions& options);

/// Asks `libraries` about each claim in `graph`, and puts its body in place of any that they object
/// to. Gives nothing if they take all. `options.when_declined` hears of each.
std::optional<ir::Graph> inline_declined_claims(const ir::Graph& graph,
                                                const schedulers::Libraries& libraries,
                                                const PlanOptions& options);

}  // namespace sinter::targets
