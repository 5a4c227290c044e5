#pragma once

#include <sinter/graph_file.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/cli/commands.h"

namespace sinter::cli {

bool is_onnx(const std::filesystem::path& path);

/// Splits NAME=VALUE at the first equals sign. `option` and `form` are for the message.
std::pair<std::string, std::string> split_assignment(const std::string& argument,
                                                     const char* option, const char* form);

/// Reads what `--dim` was given.
std::map<std::string, Dim> parse_dims(const std::vector<std::string>& arguments);

using Arrays = std::map<std::string, Tensor>;

bool is_archive(const std::filesystem::path& path);
/// A file of one tensor, or an archive that has only one or has one called `name`.
Tensor load_array(const std::filesystem::path& path, const std::string& name);
/// Reads the files that `--value` names.
Arrays load_values(const std::vector<std::string>& arguments);
/// NumPy has no bf16, so an f32 stands for it.
Tensor suited_to(const TensorSpec& spec, const Tensor& given);
/// Those of `values` that are among `inputs`.
Arrays values_for(const std::vector<TensorSpec>& inputs, const Arrays& values);
/// `graph`, without those of its inputs that `values` has.
Graph built_in(const Graph& graph, const Arrays& values);

/// Such as "from 1 to 8", or "at least 1".
std::string bounds_text(const Dim& symbol);

/// Loads the models, and gives each those of the options' dimensions and values that it has. Throws
/// for one that none has.
std::vector<Graph> load_models(const std::vector<std::string>& paths, const Options& options,
                               std::optional<Device> device = Device::cpu());

}  // namespace sinter::cli
