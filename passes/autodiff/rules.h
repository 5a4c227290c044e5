#pragma once

#include <vector>

#include "passes/autodiff/value.h"

/// The derivative of each op, stated once, in forward mode. A rule may do anything with primal
/// values, but to tangents it applies only the linear ops that transpose.cpp can reverse.
namespace sinter::passes::autodiff {

/// One floating node, with at least one tangent that is not zero.
struct Step {
  const ir::Node& node;
  Value result;
  std::vector<Value> operands;
  std::vector<Value> tangents;
};

/// The tangent of the step's result.
Value tangent_of(const Step& step);

/// The parts of `tangent_of`.
Value elementwise_tangent(const Step& step);
Value reduction_tangent(const Step& step);
Value cumulative_tangent(const Step& step);

}  // namespace sinter::passes::autodiff
