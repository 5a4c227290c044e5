#include <sinter/control_flow.h>
#include <sinter/vmap.h>

#include "frontend/onnx/operators/support.h"
#include "frontend/transforms/region.h"
#include "graph/control.h"

namespace sinter::onnx {
namespace {

bool is_known(const Node& node, const Tensor& x) {
  const std::optional<Known> known = node.folder().find(x);
  return known && known->storage != nullptr;
}

Values branch(const Node& node) {
  const auto taken = [&](bool which) {
    return node.call(node.graph(which ? "then_branch" : "else_branch"), {});
  };
  if (is_known(node, node[0])) return taken(is_true(node, node[0]));
  const std::size_t assumed_before = node.conditions().size();
  const auto types_of = [&](bool which) {
    const frontend::Region region({}, [&](const Tensors&) { return tensors_of(taken(which)); });
    return ir::output_types(region.graph);
  };
  try {
    if (node.folder().has_values_for(node[0]) && types_of(true) != types_of(false)) {
      if (const std::optional<double> which = node.amount_at(0).number) return taken(*which != 0);
    }
    return values_of(cond(
        reshape(node[0], {}), [&] { return tensors_of(taken(true)); },
        [&] { return tensors_of(taken(false)); }));
  } catch (const Error& error) {
    // Where ranks differ, or a branch does not suit the shapes, the import must know which is
    // taken.
    node.conditions().resize(assumed_before);
    const std::optional<Known> by_sizes = node.folder().find(node[0]);
    if (const std::optional<bool> assumed = node.folder().assumed_branch;
        assumed && by_sizes && by_sizes->dims()) {
      node.assume({by_sizes->dims()->at(0) - (*assumed ? 1 : 0),
                   text("takes its {} branch, the one that suits what follows",
                        *assumed ? "then" : "else")});
      Values results = taken(*assumed);
      for (Condition& each : std::span(node.conditions()).subspan(assumed_before))
        each.is_of_branch = true;
      return results;
    }
    bool which = false;
    try {
      which = is_true(node, node[0]);
    } catch (const Error& reason) {
      fail("{}; and to take one branch only, {}", error.what(), reason.what());
    }
    return taken(which);
  }
}

Tensors scanned_once(const Node& node, const Tensors& inputs) {
  const std::int64_t carried = std::ssize(inputs) - positive(node, "num_scan_inputs");
  if (carried < 0 || std::ssize(node.graph("body").outputs) < carried)
    fail("num_scan_inputs does not fit its inputs and its body");
  const auto listed = [&](const char* name, std::size_t i) {
    const Integers all = node.integers(name);
    return i < all.size() ? all[i] : 0;
  };
  Tensors sequences(inputs.begin() + carried, inputs.end());
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    sequences[i] =
        moveaxis(sequences[i], resolve_axis(listed("scan_input_axes", i), sequences[i].rank()), 0);
    if (listed(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      sequences[i] = flip(sequences[i], 0);
    sequences[i] = with_extent(node, sequences[i], 0, sequences[0].shape(0));
  }
  const auto step = [&](Tensors arguments, const Tensors& elements) {
    arguments.insert(arguments.end(), elements.begin(), elements.end());
    const Tensors results = tensors_of(node.call(node.graph("body"), values_of(arguments)));
    return std::pair(Tensors(results.begin(), results.begin() + carried),
                     Tensors(results.begin() + carried, results.end()));
  };
  const auto [last, collected] =
      scan(step, Tensors(inputs.begin(), inputs.begin() + carried), sequences);
  Tensors results = last;
  for (std::size_t i = 0; i < collected.size(); ++i) {
    const Tensor ordered =
        listed("scan_output_directions", i) != 0 ? flip(collected[i], 0) : collected[i];
    results.emplace_back(
        moveaxis(ordered, 0, resolve_axis(listed("scan_output_axes", i), ordered.rank())));
  }
  return results;
}

/// In opset 8 all has a first axis of batches, and the first input gives their lengths.
Values scanned(const Node& node) {
  if (node.opset() >= 9) return values_of(scanned_once(node, node.tensors()));
  if (node.has_input(0) || node.values().size() < 2)
    fail("expected inputs without sequence_lens, which is not supported");
  const auto one_batch = [&](const Tensors& inputs) { return scanned_once(node, inputs); };
  return values_of(vmap(one_batch)(tensors_of({node.values().begin() + 1, node.values().end()})));
}

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", branch, "else_branch then_branch"},
      {"Scan", scanned,
       "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions"},
  };
}

}  // namespace sinter::onnx
