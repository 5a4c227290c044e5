#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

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
  /// For a program that was made while runs were observed.
  struct Late {
    std::once_flag is_found;
    std::shared_ptr<const targets::Executable> executable;
  };

  void prepare(std::span<const Tensor> stored);
  void pack(std::span<const Tensor> stored);
  const targets::Executable& executable() const;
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
  std::shared_ptr<const targets::Executable> executable_;
  std::shared_ptr<Late> late_ = std::make_shared<Late>();
};

}  // namespace sinter::frontend
