#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <array>
#include "frontend/core/found_sizes.h"
#include "frontend/core/lazy_node.h"
#include "targets/target.h"

namespace sinter::frontend {

/// A graph that is ready to run on one device. Runs may overlap, and take no lock of ours.
class Program {
 public:
  /// `stored` has the value of each constant and parameter, at its place among the inputs. What
  /// follows from these alone is computed here, once.
  Program(std::shared_ptr<const ir::Graph> graph, Device device, std::span<const Tensor> stored);

  /// `inputs` has a handle for each input of the graph. Those of state are rebound, and updated in
  /// place if nothing else sees their values. If the run throws, they keep their values, or all
  /// that it replaces are lost. Returns the outputs that replace no state.
  std::vector<Tensor> run(std::span<Tensor* const> inputs, const ir::Bindings& bindings) const;

 private:
  /// What runs, for some of the calls.
  struct Variant {
    std::once_flag has_graph;
    std::shared_ptr<const ir::Graph> graph;
    /// A program that is made while runs are observed finds it later.
    std::once_flag has_executable;
    std::shared_ptr<const targets::Executable> executable;
  };
  static constexpr std::size_t most_step_symbols = 2;

  void prepare(std::span<const Tensor> stored);
  void pack(std::span<const Tensor> stored);
  Variant& variant_for(const ir::Bindings& bindings) const;
  const targets::Executable& executable_of(Variant& variant) const;
  void evaluate_inputs(std::span<Tensor* const> inputs) const;
  /// A tensor for each output, but for those whose state has lent its storage. They are made before
  /// the run, so that nothing can fail after it.
  std::vector<Tensor> receivers(std::span<Tensor* const> inputs,
                                const ir::Bindings& bindings) const;
  /// Takes the reported sizes from the end of `results`, and gives the others their shapes.
  void set_found_shapes(std::vector<Tensor>& results, const ir::Bindings& bindings) const;
  /// Rebinds the state, and leaves the other outputs in `receivers`.
  void deliver(std::span<Tensor* const> inputs, std::vector<Tensor>& receivers,
               const auto& storage_of_output) const noexcept;

  std::shared_ptr<const ir::Graph> graph_;
  Device device_;
  /// If it is set, the last output of `graph_` is the one that it reads.
  std::optional<ReportedSizes> reported_;
  /// The values of the last inputs of `graph_`, which callers do not know of.
  std::vector<ir::StoragePtr> prepared_;
  /// A decoder takes a prompt and then single tokens, whose products need other kernels. So there
  /// is a variant for each set of these that are 1 in a call.
  std::vector<Dim> step_symbols_;
  using Variants = std::array<Variant, 1U << most_step_symbols>;
  std::shared_ptr<Variants> variants_ = std::make_shared<Variants>();
};

}  // namespace sinter::frontend
