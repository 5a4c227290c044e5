#include "graph/io/graph_json/weights.h"

#include <system_error>

#include "graph/io/input_file.h"

namespace sinter::ir::graph_json {
namespace {

namespace fs = std::filesystem;

constexpr const char* id_key = "sinter.weights_id";

/// Two files cannot be replaced in one step. New weights wait under this name until the graph file
/// that names their id is in place, and a reader that misses them under their own name looks here.
fs::path waiting_path(const fs::path& weights, const std::string& id) {
  return weights.parent_path() /
         text(".sinter-{}.weights", hash_of(weights.filename().string(), id));
}

/// Writing to a link replaces its target, so the weights belong beside that.
fs::path follow_link(const fs::path& path) {
  std::error_code error;
  if (!fs::is_symlink(path, error)) return path;
  const fs::path target = fs::canonical(path, error);
  return error ? path : target;
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_present_but_no_file(const fs::path& path) {
  std::error_code ignored;
  return is_present(path) && !fs::is_regular_file(path, ignored);
}

std::string digest_of(const Safetensors& contents) {
  Hasher hasher;
  for (const auto& [name, tensor] : contents.tensors)
    hasher.add_all(name, tensor.type, hash_bytes(tensor.peek().bytes));
  return to_string(hasher.finish());
}

Safetensors find_weights(const fs::path& graph_path, const WeightsReference& reference) {
  const std::string& name = reference.file;
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
    fail("expected the name of a weights file in the same folder, got \"{}\"", name.c_str());
  }
  const fs::path beside = graph_path.parent_path() / name;
  const fs::path target = follow_link(graph_path);
  const std::string waiting = waiting_path(name, reference.id);
  for (const auto& [model, file] :
       {std::pair(target, waiting), {graph_path, name}, {target, name}}) {
    if (!is_present(model.parent_path() / file)) continue;
    Safetensors contents = map_safetensors(file_named_by(model, file));
    if (reference.id.empty() || contents.metadata[id_key] == reference.id) return contents;
  }
  if (!is_present(beside)) fail("its weights file, '{}', is missing", beside.string());
  fail(
      "its weights file, '{}', was not saved with it; to use that file anyway, remove the \"id\" "
      "from \"weights\"",
      beside.string());
}

}  // namespace

Weights collect_weights(const fs::path& graph_path, const Graph& graph) {
  Weights weights;
  std::map<std::string, StoredTensor>& tensors = weights.contents.tensors;
  for (const Input& input : graph.inputs) {
    std::string& name = weights.tensor_names.emplace_back();
    if (input.kind == InputKind::argument || input.kind == InputKind::scalar) continue;
    if (input.value == nullptr || !input.value->is_on_host()) {
      fail("the input \"{}\" has no value in host memory", input.name);
    }
    name = input.name;
    while (name.empty() || name == "__metadata__" || tensors.contains(name)) {
      name += text("{}.{}", name.empty() ? "input" : "", weights.tensor_names.size() - 1);
    }
    tensors[name] = {as_pairs(graph[input.node].type), input.value};
  }
  if (tensors.empty()) return weights;
  // The whole name is kept, so that saving model.json never overwrites a model.safetensors.
  weights.path = follow_link(graph_path) += ".safetensors";
  weights.reference = {weights.path.filename().string(), digest_of(weights.contents)};
  weights.contents.metadata[id_key] = weights.reference.id;
  if (weights.reference.file.find('\\') != std::string::npos) {
    fail("the name of a graph that has weights cannot have a backslash");
  }
  for (const fs::path& path : {graph_path, weights.path}) {
    if (is_present_but_no_file(path)) fail("'{}' is not a regular file", path.string());
  }
  return weights;
}

void commit_with_weights(AtomicFile& graph_file, const Weights& weights) {
  if (weights.contents.tensors.empty()) {
    graph_file.commit();
    return;
  }
  const fs::path waiting = waiting_path(weights.path, weights.reference.id);
  const bool was_waiting = is_present(waiting);
  std::error_code error;
  try {
    write_safetensors(waiting, weights.contents);
    if (is_present(weights.path)) {
      fs::permissions(waiting, fs::status(weights.path, error).permissions(), error);
    }
    graph_file.commit();
  } catch (...) {
    if (!was_waiting) fs::remove(waiting, error);
    throw;
  }
  fs::rename(waiting, weights.path, error);
  if (error) {
    fail("cannot replace '{}': {}; the new weights are in '{}'", weights.path.string(),
         error.message(), waiting.string());
  }
}

void attach_weights(const fs::path& graph_path, const WeightsReference& reference,
                    const std::vector<std::string>& tensor_names, Graph& graph) {
  const Safetensors contents = find_weights(graph_path, reference);
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = tensor_names[i];
    if (name.empty()) continue;
    const auto found = contents.tensors.find(name);
    if (found == contents.tensors.end()) {
      fail("its weights file, '{}', has no tensor '{}'", reference.file, name);
    }
    const TensorType expected = as_pairs(graph[graph.inputs[i].node].type);
    if (found->second.type != expected) {
      fail("expected {} for tensor '{}' of its weights file, '{}', got {}", expected, name,
           reference.file, found->second.type);
    }
    graph.inputs[i].value = found->second.storage;
  }
}

}  // namespace sinter::ir::graph_json
