#pragma once

#include "graph/words.h"
#include "passes/rewriter.h"

namespace sinter::passes {

/// The terms of a product, from factors of one shape, which may be words.
inline ir::NodeId multiply_terms(Builder& builder, ir::NodeId left, ir::NodeId right) {
  if (!ir::are_words(builder.dtype(left), builder.dtype(right)))
    return builder.add(ir::Op::multiply, {left, right});
  if (builder.dtype(right) == u32) std::swap(left, right);
  return builder.add(ir::Op::dot_bytes, {builder.cast(left, i32), right});
}

}  // namespace sinter::passes
