#pragma once

#include "passes/order/formula.h"

namespace sinter::passes {

/// Whether it is one element, or a broadcast of one.
bool is_one_value(const ir::Graph& graph, ir::NodeId id);

/// The `indices` of a scatter along `axis`, with an extent of 1 on each other axis along which they
/// only repeat.
Formula without_repeats(const Formula& indices, int axis);

/// As i64 from 0 to `extent` - 1. One that is out of range is reported.
Formula resolved(const Formula& indices, int axis, const Dim& extent);

/// Resolved indices in rising order. The lists are i64, and have the indices' axis last.
struct SortedIndices {
  static SortedIndices of(const Formula& indices, int axis, const Dim& extent);

  Formula values;
  /// Where each was. Equal ones keep their order.
  Formula order;
  /// For each, the position in these lists of the first that equals it.
  Formula firsts;
};

}  // namespace sinter::passes
