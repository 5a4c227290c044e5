#pragma once

#include <sinter/export.h>
#include <sinter/nn/selector.h>
#include <sinter/state.h>

#include <sinter/safetensors.h>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace sinter::nn {

/// Tensors under names such as "blocks.2.weight".
using StateDict = std::map<std::string, Tensor>;

/// The parameters and buffers of a module, or of any other tree. A tied weight has all its names.
SINTER_API StateDict state_dict(TreeView tree);

struct LoadOptions {
  /// Applied in order to each given name: the first place that holds the one text gets the other.
  /// `{"module.", ""}` removes a prefix, and `{"", "encoder."}` adds one.
  std::vector<std::pair<std::string, std::string>> rename = {};
  /// A name that `only` does not choose, or that `skip` does, is ignored on both sides. They see
  /// the new names.
  Selector only = "*";
  Selector skip = std::vector<std::string>();
  /// Changes a given tensor, for example by transposing it. It sees the new name.
  std::function<Tensor(const std::string& name, const Tensor& tensor)> convert = nullptr;
  /// Whether a missing or an unexpected name is an error.
  bool strict = true;
  /// Has `load_weights` leave the values in a safetensors file, on the terms of `map_safetensors`.
  bool map = false;
};

struct LoadReport {
  /// The module has these, but they were not given. They keep their values.
  std::vector<std::string> missing;
  /// These were given, but the module has no place for them.
  std::vector<std::string> unexpected;
};

/// A line for each list that is not empty.
SINTER_API std::string to_string(const LoadReport& report);

/// Gives the tensors of `tree` the values of `weights`. Each keeps its dtype and device. One name
/// of a tied weight is enough. A shape that differs is an error, and after an error nothing has
/// changed.
SINTER_API LoadReport load_state_dict(TreeRef tree, const StateDict& weights,
                                      const LoadOptions& options = {});

/// The same from a file or an index of shards: PyTorch's if its name ends in .pt, .pth, .bin, .ckpt
/// or .tar, and otherwise safetensors. A layer whose weight is quantized in the file is so
/// afterwards.
SINTER_API LoadReport load_weights(TreeRef tree, const std::filesystem::path& path,
                                   const LoadOptions& options = {});
/// The same from a file that has been read, or from `Gguf::weights`.
SINTER_API LoadReport load_weights(TreeRef tree, const Safetensors& file,
                                   const LoadOptions& options = {});
/// Writes `state_dict(tree)` as safetensors. A failure leaves the old file.
SINTER_API void save_weights(TreeView tree, const std::filesystem::path& path);

}  // namespace sinter::nn
