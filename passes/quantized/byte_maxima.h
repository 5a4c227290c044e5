#pragma once

#include "passes/rewriter.h"

namespace sinter::passes {

/// The reduction `node` of `windows`, taken over their bytes, if it is a max pool of a value with
/// one zero point and one scale. Otherwise `no_node`.
ir::NodeId maxima_of_bytes(Builder& builder, const ir::Node& node, ir::NodeId windows);

}  // namespace sinter::passes
