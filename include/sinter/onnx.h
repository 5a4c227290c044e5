#pragma once

#include <sinter/device.h>
#include <sinter/dim.h>
#include <sinter/export.h>
#include <sinter/graph.h>
#include <sinter/tensor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sinter {

struct OnnxOptions {
  /// Fixes a symbolic dimension, `{"batch", 4}`, or bounds it, `{"batch", Dim("batch", 1, 64)}`.
  /// A name stands for every axis that has it, and "INPUT_AXIS", such as "x_0", for that one. The
  /// others run from 0 up. One of the graph's `found_sizes()` can be bounded too.
  std::map<std::string, Dim> dims = {};
  /// Values of inputs, by name. Each fixes its input's shape. If it also decides a shape or an
  /// attribute, it is built into the graph, which then no longer lists that input. An input that
  /// has a default is listed only if it is given a value.
  std::map<std::string, Tensor> values = {};
  /// Chooses the initializers that become parameters; the others are constants. If unset, it takes
  /// the floating ones that have axes. One that decides a shape is always a constant.
  std::function<bool(const TensorSpec&)> is_parameter = nullptr;
  /// Where the weights go. Otherwise the default device.
  std::optional<Device> device = std::nullopt;
  /// Like `values`, but they are built in only where the model cannot be imported otherwise, as
  /// when one decides an axis. Sizes that follow from them are found by each call.
  std::map<std::string, Tensor> examples = {};
};

/// Imports an ONNX model, with its external data. Inputs, outputs and parameters keep their names.
/// If it has nodes that cannot be imported, the error lists them all.
SINTER_API Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

/// The inputs that a model declares, in order, without importing it. Those that have a default
/// value are left out, and axes of one name have one symbol. Throws for one that is not a tensor of
/// a known rank.
SINTER_API std::vector<TensorSpec> onnx_inputs(const std::filesystem::path& path);

struct OnnxInputName {
  std::string name;
  bool has_default = false;
};

/// A file that is read once, for a program that chooses its options from the inputs, or that
/// imports it several times. Copies share it.
class SINTER_API OnnxModel {
 public:
  explicit OnnxModel(const std::filesystem::path& path);

  /// Of every input, in order, whatever its type.
  std::vector<OnnxInputName> input_names() const;
  /// As `onnx_inputs`, with what `options` settle: the extents, ranks and defaults of the inputs.
  std::vector<TensorSpec> inputs(const OnnxOptions& options = {}) const;
  /// As `load_onnx`.
  Graph load(const OnnxOptions& options = {}) const;

 private:
  struct Contents;
  const Contents& contents() const;

  std::shared_ptr<const Contents> contents_;
};

struct SaveOnnxOptions {
  /// Puts the weights in a file beside the model: for "model.onnx", "model.onnx.data". They go
  /// there in any case if the model would pass 2 GB, which is the most that its format allows.
  bool external_data = false;
};

/// Writes `graph` as an ONNX model. Each tensor NAME of its state becomes an input, whose default
/// is its initial value, and the output NAME_next. Throws for an operation that ONNX cannot
/// express.
SINTER_API void save_onnx(const Graph& graph, const std::filesystem::path& path,
                          const SaveOnnxOptions& options = {});

/// Reads a `.pb` file that holds one TensorProto, onto `device` or the default one.
SINTER_API Tensor load_onnx_tensor(const std::filesystem::path& path,
                                   std::optional<Device> device = std::nullopt);

}  // namespace sinter
