#pragma once

#include "passes/autodiff/control_rules.h"

/// The derivatives of solving a triangular system are solutions of the same system, or its
/// transpose.
namespace sinter::passes::autodiff {

bool is_substitution(const ir::Node& node);
ir::NodeId substitution_tangent(Builder& builder, const Call& call);
/// For the matrix and for the right side.
Nodes substitution_gradient(Builder& builder, const Call& call, ir::NodeId cotangent);

}  // namespace sinter::passes::autodiff
