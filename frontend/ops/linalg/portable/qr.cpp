#include "frontend/ops/linalg/portable/reflections.h"

// All matrices here are by columns.
namespace sinter::frontend::dense::portable {
namespace {

/// Takes `count` steps, the first of which is number `first`. Also gives their reflections.
std::pair<Tensor, Reflection> reflect_panel(const Tensor& columns, const Tensor& first,
                                            const Dim& count) {
  const auto step = [&](const Tensor& a, const Tensor& j) {
    const Reflection reflection = reflection_of(entry(a, line_axis, j), first + j);
    return std::pair(reflected(a, reflection), reflection);
  };
  return for_each_step(count, columns, step);
}

Tensors reflect_at_once(const Tensor& x, const Dim& steps, const Dim& q_columns) {
  const PanelLayout layout(x);
  const auto [r, reflections] =
      reflect_panel(layout.panel(x), literal(ir::Scalar::of(0, i64)), steps);
  const auto undo = [](const Tensor& q, const Reflection& reflection) {
    return std::pair(reflected(q, reflection), std::tuple());
  };
  const Tensor q = scan(undo, layout.panel(identity_for(x, q_columns, x.shape(2))), reflections,
                        {.reverse = true, .location = context.location})
                       .first;
  return {layout.matrices(r), layout.matrices(q)};
}

std::pair<Tensor, BlockReflection> reflect_stage(const Tensor& x, const Blocking& blocking,
                                                 const Dim& panels) {
  const auto step = [&](const Tensor& a, const Tensor& panel) {
    const PanelLayout layout;
    const Reflection each = reflect_panel(layout.panel(take(a, blocking.steps_of(panel), 1)),
                                          panel * blocking.width, blocking.width)
                                .second;
    const BlockReflection block = joined_reflections(each);
    return std::pair(block_reflected(a, block.first, block.second), block);
  };
  return for_each_step(panels, x, step);
}

Tensors reflect_in_stages(const Tensor& x, const Blocking& blocking, const Dim& q_columns) {
  std::vector<BlockReflection> stages;
  Tensor r = x;
  Dim start = 0;
  for (int stage = 0; stage < blocking.stages; ++stage) {
    const auto [rest, reflections] = reflect_stage(
        block_of(r, {start, x.shape(1)}, {start, x.shape(2)}), blocking, blocking.panels_in(stage));
    r = with_block(r, rest, start, start);
    stages.push_back(reflections);
    start = start + blocking.panels_in(stage) * blocking.width;
  }
  const auto undo = [](const Tensor& q, const BlockReflection& block) {
    return std::pair(block_reflected(q, block.first, turned(block.second)), std::tuple());
  };
  Tensor q = identity_for(x, q_columns, x.shape(2));
  for (int stage = blocking.stages - 1; stage >= 0; --stage) {
    start = start - blocking.panels_in(stage) * blocking.width;
    const Tensor rest = scan(undo, block_of(q, {start, q_columns}, {start, x.shape(2)}),
                             stages[stage], {.reverse = true, .location = context.location})
                            .first;
    q = with_block(q, rest, start, start);
  }
  return {r, q};
}

}  // namespace

Tensors qr(const Tensor& by_columns, bool is_complete) {
  const Dim columns = by_columns.shape(1);
  const Dim rows = by_columns.shape(2);
  const Dim steps = min(rows, columns);
  const Blocking blocking(steps);
  const Dim extra = blocking.total() - steps;
  const Tensor whole = bordered(by_columns, {0, extra}, {0, extra});
  const Dim q_columns = is_complete ? rows : steps;
  const Tensors found = blocking.is_one_panel()
                            ? reflect_at_once(whole, blocking.width, q_columns)
                            : reflect_in_stages(whole, blocking, q_columns + extra);
  return {block_of(found[0], {0, columns}, {0, rows}),
          block_of(found[1], {0, q_columns}, {0, rows})};
}

}  // namespace sinter::frontend::dense::portable
