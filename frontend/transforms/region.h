#pragma once

#include <sinter/detail/region.h>

#include <optional>
#include <span>

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "passes/bodies.h"

namespace sinter::frontend {

using detail::Tensors;

/// A user's function, traced to be the body of a control op.
struct Region {
  /// Calls `f` on stand-ins of `types`. Each is on the device of its entry in `like`.
  Region(const std::vector<ir::TensorType>& types, const Tensors& like,
         const detail::FlatFunction& f);
  Region(const Tensors& like, const detail::FlatFunction& f);

  /// Copies it into `body`. `position` is where its random draws start, if it has any.
  passes::Nodes add_to(passes::Builder& body, const passes::Nodes& arguments, ir::NodeId position,
                       const passes::Nodes& captures) const;

  /// Its inputs are the arguments, the generator's position if it draws, and what it captured.
  ir::Graph graph;
  Tensors captured;
  std::uint64_t draws = 0;
  /// That of any tensor in it that is tied to one.
  std::optional<Device> device;
};

std::vector<ir::TensorType> types_of(const Tensors& tensors);
/// Numbers become tensors of their own. Throws for an empty handle.
Tensors strong_all(const Tensors& tensors);

inline ir::TensorType position_type() {
  return {u64, {}};
}
/// The start of a run of the generator's positions that no one else will reach, for a function that
/// is run an unknown number of times.
Tensor private_positions();

/// Records a control op, and gives its results.
Tensors record_control(ir::Op op, Tensors operands, ir::Attributes attributes,
                       std::optional<Device> device);

}  // namespace sinter::frontend
