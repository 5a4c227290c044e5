#include <sinter/nn/weights.h>
#include <sinter/ops/elementwise.h>
#include <sinter/safetensors.h>

#include <algorithm>
#include <set>

#include "frontend/core/lazy_node.h"
#include "frontend/io/owned_tensors.h"
#include "frontend/nn/modules.h"
#include "frontend/nn/quantize.h"
#include "frontend/quantize/format.h"
#include "frontend/quantize/matrix.h"
#include "graph/support/fail.h"

namespace sinter::nn {
namespace {

using frontend::Member;

std::vector<std::string> names_of(const Member& member) {
  std::vector<std::string> names = member.aliases;
  names.insert(names.begin(), member.name);
  return names;
}

bool is_wanted(const LoadOptions& options, const std::string& name, const Tensor& tensor) {
  return options.only.matches(name, tensor) && !options.skip.matches(name, tensor);
}

std::string renamed(std::string name, const LoadOptions& options) {
  for (const auto& [from, to] : options.rename) {
    const std::size_t place = name.find(from);
    if (place != std::string::npos) name.replace(place, from.size(), to);
  }
  return name;
}

StateDict renamed_and_filtered(const StateDict& weights, const LoadOptions& options) {
  StateDict kept;
  for (const auto& [original, tensor] : weights) {
    const std::string name = renamed(original, options);
    if (!tensor.is_defined()) fail("cannot load the weights: {} is an empty handle", original);
    if (!is_wanted(options, name, tensor)) continue;
    if (!kept.emplace(name, options.convert ? options.convert(name, tensor) : tensor).second) {
      fail("cannot load the weights: {} is renamed to {}, as another is", original, name);
    }
  }
  return kept;
}

/// By the file's name, as an index of shards has no mark of its own.
bool is_pytorch(const std::filesystem::path& path) {
  const std::string name = path.filename();
  const auto has_ending = [&](const std::string& ending) {
    return name.ends_with(ending) || name.ends_with(ending + ".index.json");
  };
  return std::ranges::any_of(std::vector<std::string>{".pt", ".pth", ".bin", ".ckpt", ".tar"},
                             has_ending);
}

bool are_same(const Tensor& a, const Tensor& b) {
  return &frontend::node_of(a) == &frontend::node_of(b) ||
         array_equal(a, b.to(a.device())).item<bool>();
}

/// Removes the member's names from `given`, and gives their one value, or an empty handle.
Tensor take_value(const Member& member, StateDict& given) {
  Tensor value;
  for (const std::string& name : names_of(member)) {
    const auto found = given.extract(name);
    if (found.empty()) continue;
    if (value.is_defined() && !are_same(value, found.mapped())) {
      fail("cannot load the weights: {} is tied to {}, but their values differ; skip one", name,
           member.name);
    }
    value = found.mapped();
  }
  return value;
}

using Undo = std::vector<std::function<void()>>;

template <class T>
void assign(T& place, T value, Undo& undo) {
  undo.emplace_back([&place, old = std::exchange(place, std::move(value))] { place = old; });
}

/// Gives the tree's matrices the quantized formats that they have in `file`.
void adopt_formats(TreeRef tree, const Safetensors& file, const LoadOptions& options, Undo& undo) {
  std::map<std::string, QuantizedMatrix> stored;
  for (const std::string& original : frontend::quantized_names_in(file)) {
    const std::string codes = frontend::joined_name(original, "codes");
    const std::string name = renamed(codes, options);
    if (is_wanted(options, name, file.at(codes)))
      stored.emplace(name, get_quantized(file, original));
  }
  const auto fitted = [&](const std::string& name,
                          const auto& old) -> std::optional<QuantizedMatrix> {
    const auto found = stored.find(frontend::joined_name(name, "codes"));
    if (found == stored.end()) return std::nullopt;
    if (found->second.shape() != old.shape()) {
      fail("the weights do not fit the module\nof another type: {} (quantized {} for {})", name,
           found->second.shape(), old.shape());
    }
    return found->second.to(old.device()).to(old.dtype());
  };
  for (const auto& [name, matrix] : frontend::quantized_matrices_of(tree)) {
    if (const auto given = fitted(name, *matrix)) assign(*matrix, *given, undo);
  }
  for (const frontend::WeightSite& site : frontend::weight_sites_of(tree)) {
    const auto given = *site.quantized ? std::nullopt : fitted(site.name, site.plain_matrix());
    if (!given) continue;
    if (site.filters != nullptr) *site.filters = site.plain->shape();
    assign(*site.quantized, given, undo);
    assign(*site.plain, Tensor(), undo);
  }
}

/// What is left out is never read, and the rest goes straight to the tree's device if it has one.
void own_what_is_taken(TreeView tree, Safetensors& file, const LoadOptions& options) {
  std::set<std::string> places;
  std::optional<Device> device;
  for (const Member& member : frontend::members_of(tree)) {
    for (const std::string& name : names_of(member)) places.insert(name);
    const Device own = member.handle->device();
    device = device.value_or(own) == own && !options.convert ? own : Device::cpu();
  }
  // The parts of a quantized matrix are taken together, and may have no places yet.
  std::set<std::string> quantized_parts;
  for (const std::string& matrix : frontend::quantized_names_in(file)) {
    const std::string codes = frontend::joined_name(matrix, "codes");
    if (!is_wanted(options, renamed(codes, options), file.at(codes))) continue;
    quantized_parts.insert(frontend::joined_name(matrix, "input_scales"));
    for (const auto& [part, member] : frontend::row_parts)
      quantized_parts.insert(frontend::joined_name(matrix, part));
  }
  frontend::own_on(device.value_or(Device::cpu()), file,
                   [&](const std::string& original, const Tensor& tensor) {
                     const std::string name = renamed(original, options);
                     return quantized_parts.contains(original) ||
                            (places.contains(name) && is_wanted(options, name, tensor));
                   });
}

}  // namespace

StateDict state_dict(TreeView tree) {
  StateDict weights;
  for (const Member& member : frontend::members_of(tree)) {
    for (const std::string& name : names_of(member)) {
      if (!weights.emplace(name, *member.handle).second) {
        fail("state_dict: two tensors are both named {}", name);
      }
    }
  }
  return weights;
}

std::string to_string(const LoadReport& report) {
  std::string lines;
  if (!report.missing.empty()) lines = "missing: " + frontend::listed(report.missing);
  if (report.unexpected.empty()) return lines;
  return lines + (lines.empty() ? "" : "\n") + "unexpected: " + frontend::listed(report.unexpected);
}

LoadReport load_state_dict(TreeRef tree, const StateDict& weights, const LoadOptions& options) {
  const std::vector<Member> members = frontend::members_of(tree);
  frontend::check_patterns("cannot load the weights", options.only, members);
  StateDict given = renamed_and_filtered(weights, options);
  LoadReport report;
  std::vector<std::string> misfits;
  std::vector<std::pair<Tensor*, Tensor>> assignments;
  for (const Member& member : members) {
    const Tensor& old = *member.handle;
    const Tensor value = take_value(member, given);
    if (!value.is_defined()) {
      if (is_wanted(options, member.name, old)) report.missing.push_back(member.name);
    } else if (value.shape() != old.shape() ||
               is_floating(value.dtype()) != is_floating(old.dtype())) {
      misfits.push_back(text("{} ({} for {})", member.name, frontend::node_of(value).type,
                             frontend::node_of(old).type));
    } else {
      assignments.emplace_back(member.handle, value);
    }
  }
  report.unexpected.reserve(given.size());
  for (const auto& entry : given) report.unexpected.push_back(entry.first);

  std::string problems = options.strict ? to_string(report) : "";
  if (!misfits.empty()) {
    problems += (problems.empty() ? "" : "\n") + ("of another type: " + frontend::listed(misfits));
  }
  if (!problems.empty()) fail("the weights do not fit the module\n{}", problems);
  for (auto& [handle, value] : assignments) {
    value = astype(value.to(handle->device()), handle->dtype());
  }
  for (const auto& [handle, value] : assignments) *handle = value;
  return report;
}

LoadReport load_weights(TreeRef tree, const std::filesystem::path& path,
                        const LoadOptions& options) {
  Safetensors file = is_pytorch(path) ? load_pytorch(path, Device::cpu()) : map_safetensors(path);
  if (!options.map) own_what_is_taken(tree, file, options);
  try {
    return load_weights(tree, file, options);
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

LoadReport load_weights(TreeRef tree, const Safetensors& file, const LoadOptions& options) {
  Undo undo;
  try {
    adopt_formats(tree, file, options, undo);
    return load_state_dict(tree, file.tensors, options);
  } catch (...) {
    for (; !undo.empty(); undo.pop_back()) undo.back()();
    throw;
  }
}

void save_weights(TreeView tree, const std::filesystem::path& path) {
  // Hugging Face's libraries ask for this entry, which says that the layouts are PyTorch's.
  Safetensors file{state_dict(tree), {{"format", "pt"}}};
  for (const auto& [name, matrix] : frontend::quantized_matrices_of(tree))
    put_quantized(file, name, *matrix);
  save_safetensors(path, file.tensors, file.metadata);
}

}  // namespace sinter::nn
