#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "passes/bf16/products.h"
#include "passes/layout/channels_last.h"

namespace sinter::passes {

struct PreparedGraph {
  /// The constants and parameters that `preparation` takes, as inputs of the graph that was split.
  std::vector<int> weights;
  /// Run once.
  ir::Graph preparation;
  /// Run at each call. It takes the inputs that the graph had, and then the outputs of
  /// `preparation`.
  ir::Graph rest;
};

/// How stored weights are to lie.
struct WeightForms {
  Layout layout = Layout::as_recorded;
  Bf16Products products = Bf16Products::none;
  Arranged arranged = Arranged::freely;
};

/// Runs a preparation, and tells whether all its outputs are true.
using WeightCheck = std::function<bool(const PreparedGraph&)>;

/// Moves the arithmetic that depends only on stored weights out of `graph`, inlining composites to
/// reach it. Views stay, as does whatever would take more memory than the weights that it comes
/// from. Rearranging weights for `forms` counts. Gives nothing if there is no such arithmetic.
std::optional<PreparedGraph> split_preparation(const ir::Graph& graph, const WeightForms& forms,
                                               const WeightCheck& holds);

/// The same as version 1 of a library's weights file has it. Summaries, which the layout puts in
/// checkpoints, are computed at each call, and transposed convolutions have no phases.
std::optional<PreparedGraph> split_for_library(const ir::Graph& graph, const WeightForms& forms);

/// What a file of prepared weights is known by.
Hash digest_of(ir::Graph preparation);

/// For each output of `preparation`, a digest of how it is computed and from what, whatever else
/// the graph holds. `weights` has one that stands for the value of each input.
std::vector<Hash> recipes_of(const ir::Graph& preparation, std::span<const Hash> weights);

}  // namespace sinter::passes
