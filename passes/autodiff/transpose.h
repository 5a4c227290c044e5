#pragma once

#include <vector>

#include "passes/autodiff/linearize.h"
#include "passes/rewriter.h"

namespace sinter::passes::autodiff {

/// Turns forward mode into reverse mode: runs the linear nodes, those that depend on a tangent
/// input, backwards. "Source" ids are those of the linearized graph; all others are the result's.
class Transposer {
 public:
  /// The first `primal_inputs` inputs are not tangents.
  Transposer(const Linearized& linearized, std::size_t primal_inputs);

  /// The graph that `vjp` describes, with dead code left in.
  ir::Graph run() &&;

  const ir::Node& source(ir::NodeId id) const { return linearized_.graph[id]; }
  bool is_linear(ir::NodeId source) const { return is_linear_[source]; }
  /// The copy of a source node that is not linear. What only a derivative needs is copied on first
  /// use, which puts it in the backward pass and keeps it from living through the forward one.
  ir::NodeId value(ir::NodeId source);

  /// Adds `term` to the cotangent of the linear node `source`.
  void add_term(Builder& builder, ir::NodeId source, ir::NodeId term);
  /// How many terms that cotangent has had.
  int terms(ir::NodeId source) const { return cotangents_[source].terms; }
  /// Takes away their sum, which is zeros if there are none. A rule can add to it in place, and
  /// hand it back as a term.
  ir::NodeId take_sum(Builder& builder, ir::NodeId source);

 private:
  void transpose_call(const Linearized::Deferred& deferred);
  struct Cotangent {
    ir::NodeId sum = ir::no_node;  ///< Of two or more terms of a half type, it is in f32.
    int terms = 0;
  };

  const Linearized& linearized_;
  std::size_t primal_inputs_;
  std::vector<bool> is_linear_;
  std::vector<ir::NodeId> copies_;
  std::vector<Cotangent> cotangents_;
  ir::Graph result_;
};

/// Hands the `cotangent` of the linear `node` on to its linear operands. The other floating
/// operands are coefficients of a product or quotient, and zeros anywhere else.
void transpose_node(Transposer& transposer, Builder& builder, const ir::Node& node,
                    ir::NodeId cotangent);

}  // namespace sinter::passes::autodiff
