#pragma once

#include <sinter/detail/watch.h>
#include <sinter/dim.h>
#include <sinter/dtype.h>
#include <sinter/export.h>
#include <sinter/shape.h>
#include <sinter/tensor.h>

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sinter {

class StateVisitor;

namespace frontend {
struct GraphAccess;
struct GraphData;
}  // namespace frontend

/// The name and type of one of a graph's tensors.
struct TensorSpec {
  std::string name;
  DType dtype = f32;
  Shape shape;
  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

/// A function over tensors, as `trace` recorded it or a file held it. It carries its weights and
/// its state. Copies are cheap, and share that state.
class SINTER_API Graph {
 public:
  /// What a call takes and gives, in order.
  std::vector<TensorSpec> inputs() const;
  std::vector<TensorSpec> outputs() const;
  /// The stored tensors that have names.
  std::vector<TensorSpec> parameters() const;
  /// The tensors that each call replaces.
  std::vector<TensorSpec> state() const;
  /// The symbolic dimensions that a call gives, in order of first use.
  std::vector<Dim> symbols() const;
  /// Those that values decide while it runs.
  std::vector<Dim> found_sizes() const;
  /// Those of them that nothing bounds yet. An ahead-of-time library needs a bound for each.
  std::vector<Dim> unbounded_sizes() const;
  /// Operations, not counting inputs and literals. A composite counts as one.
  std::size_t op_count() const;

  /// Runs the graph on the device of `arguments` and advances its state. Inside a trace or a
  /// transform, records it there. `dims` gives the symbols that no argument's shape gives.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments,
                                 const std::map<std::string, Dim>& dims = {}) const;

  /// The values of `parameters()`, in that order.
  std::vector<Tensor> parameter_values() const;
  /// Records a call in which `parameters` stand for the stored ones, so that they can be trained.
  std::vector<Tensor> call_with(const std::vector<Tensor>& parameters,
                                const std::vector<Tensor>& arguments,
                                const std::map<std::string, Dim>& dims = {}) const;
  /// A graph that stores `parameters` instead. It has state of its own, at the initial values.
  Graph with_parameters(const std::vector<Tensor>& parameters) const;

  /// A graph in which each named symbol is replaced: by a constant, or by a symbol whose bounds lie
  /// within its own, such as `Dim("batch", 1, 64)`. It has state of its own, at the initial values.
  /// One of `found_sizes()` only takes on the bounds, and a run that leaves them fails.
  Graph with_dims(const std::map<std::string, Dim>& dims) const;
  /// A graph that stores `values` in place of the inputs of those names, with the symbols fixed
  /// that their shapes give. It has state of its own, at the initial values.
  Graph with_values(const std::map<std::string, Tensor>& values) const;

  /// Sets the state back to its initial values.
  void reset_state() const;
  /// Lets a function that calls this graph declare it as state.
  void visit_state(StateVisitor& visit) const;

 private:
  friend struct frontend::GraphAccess;
  explicit Graph(std::shared_ptr<frontend::GraphData> data);
  frontend::GraphData& data() const;

  std::shared_ptr<frontend::GraphData> data_;
  detail::Watch watch_;
};

}  // namespace sinter
