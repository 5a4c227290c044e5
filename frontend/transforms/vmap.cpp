#include <sinter/derivatives.h>
#include <sinter/ops.h>
#include <sinter/vmap.h>

#include "frontend/ops/support/primitives.h"
#include "frontend/transforms/region.h"
#include "frontend/transforms/splice.h"
#include "graph/control.h"
#include "passes/batch.h"

namespace sinter::detail {
namespace {

using namespace frontend;

/// Maps `f` over each unit tensor that is shaped like `x`.
Tensor over_basis(const Tensor& x, int out_axis, const std::function<Tensor(const Tensor&)>& f) {
  const Dim count = x.elements();
  const Tensor identity = astype(reshaped(iota(count), {count, 1}) == iota(count), x.dtype());
  const Tensor basis = reshaped(identity, joined({count}, x.shape()));
  return vmap([&](const Tensors& unit) { return Tensors{f(unit[0])}; }, {{basis}},
              {.out_axes = {out_axis}, .location = {}})[0];
}

}  // namespace

Tensors vmap(const FlatFunction& f, const std::vector<Tensors>& arguments,
             const VmapOptions& options) {
  const OpCall call("vmap", options.location);
  if (!options.in_axes.empty() && options.in_axes.size() != arguments.size()) {
    refuse("expected an entry of in_axes for each of {} arguments, got {}", arguments.size(),
           options.in_axes.size());
  }
  Tensors all;
  Tensors mapped;
  std::vector<bool> is_mapped;
  std::vector<ir::TensorType> lane_types;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<int> axis = options.in_axes.empty() ? 0 : options.in_axes[i];
    for (const Tensor& tensor : arguments[i]) {
      all.push_back(tensor);
      is_mapped.push_back(axis.has_value());
      if (!axis) continue;
      mapped.push_back(moveaxis(tensor, resolve_axis(*axis, tensor.shape()), 0));
      if (mapped.back().shape(0) != mapped[0].shape(0)) {
        refuse("expected {} lanes in argument {}, got {} on axis {} of {}", mapped[0].shape(0), i,
               mapped.back().shape(0), *axis, tensor.shape());
      }
      lane_types.push_back(ir::element_type(type_of(mapped.back())));
    }
  }
  if (mapped.empty()) refuse("expected a tensor to map over, got none");
  const Dim size = mapped[0].shape(0);
  const Region lane(lane_types, mapped, [&](const Tensors& stand_ins) {
    Tensors given;
    auto next = stand_ins.begin();
    for (const Tensor& tensor : all) given.push_back(is_mapped[given.size()] ? *next++ : tensor);
    return f(given);
  });

  if (lane.draws > 0) mapped.push_back(private_positions() + astype(iota(size), u64) * lane.draws);
  std::vector<bool> is_batched(mapped.size(), true);
  for (const Tensor& tensor : lane.captured) mapped.push_back(tensor);
  is_batched.resize(mapped.size());
  const Tensors batched = Splicer().splice(passes::batch(lane.graph, is_batched, size), mapped);

  const std::vector<int>& axes = options.out_axes;
  if (axes.size() > 1 && axes.size() != batched.size()) {
    refuse("expected one entry of out_axes, or one for each of {} results, got {}", batched.size(),
           axes.size());
  }
  Tensors results;
  for (const Tensor& result : batched) {
    const int axis = axes.empty() ? 0 : axes[axes.size() == 1 ? 0 : results.size()];
    results.push_back(placed(moveaxis(result, 0, axis), lane.device));
  }
  return results;
}

Tensor jacrev(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  Tensor marker = x;
  const Differentiation run("jacrev", State(marker));
  Tensor y = f(marker);
  const Tensor rows = over_basis(y, 0, [&](Tensor unit) {
    Tensor gradient = x;
    run.pull_back(State(y), State(unit), State(gradient));
    return gradient;
  });
  return reshape(rows, joined(y.shape(), x.shape()));
}

Tensor jacfwd(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  Tensor marker = x;
  const Differentiation run("jacfwd", State(marker));
  const Tensor y = f(marker);
  const Tensor columns = over_basis(x, -1, [&](Tensor unit) {
    Tensor tangent = y;
    run.push_forward(State(unit), State(tangent));
    return tangent;
  });
  return reshape(columns, joined(y.shape(), x.shape()));
}

}  // namespace sinter::detail
