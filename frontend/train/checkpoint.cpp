#include <sinter/data.h>
#include <sinter/distributed.h>
#include <sinter/nn/weights.h>
#include <sinter/ops/creation.h>
#include <sinter/runtime.h>
#include <sinter/safetensors.h>
#include <sinter/train/checkpoint.h>

#include <charconv>
#include <functional>

#include "frontend/core/generator.h"
#include "frontend/core/lazy_node.h"
#include "frontend/distributed/shards.h"
#include "frontend/nn/modules.h"
#include "frontend/train/ranks.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"

// A checkpoint is a safetensors file. Tensors are named "PART.NAME". Numbers are in the metadata
// under such names, as "=" and their shortest exact decimal form: a bare number could be the name
// of a tensor, which the metadata uses for ties.
namespace sinter::train {
namespace {

namespace fs = std::filesystem;
using frontend::joined_name;

constexpr std::int64_t version = 1;
constexpr const char* version_key = "sinter.checkpoint";

std::string generator_key(std::size_t rank) {
  return text("sinter.generator.{}", rank);
}

/// What checkpoints store of a tree.
struct Contents final : frontend::ShardVisitor {
  Contents(const std::string& part, TreeView tree) : prefix(part) {
    for (const frontend::Member& member : frontend::members_of(tree)) {
      if (!tensors.emplace(joined_name(part, member.name), member.handle).second) {
        fail("Checkpoint: two tensors of {} are both named {}", part, member.name);
      }
    }
    tree.walk(*this);
  }
  void on_tensor(Tensor& /*tensor*/) override {}
  void on_named_key(std::int64_t& value) override { keys[joined_name(prefix, path())] = &value; }
  void on_shard(const Tensor& part, const Shape& whole) override { shards.emplace(&part, whole); }

  std::string prefix;
  /// A file holds these whole, so that any number of ranks can resume from it.
  std::map<const Tensor*, Shape> shards;
  std::map<std::string, Tensor*> tensors;
  std::map<std::string, std::int64_t*> keys;
};

template <class Number>
void put(Safetensors& file, const std::string& key, Number value) {
  file.metadata[key] = text("={}", value);
}

template <class Number>
Number get(const Safetensors& file, const std::string& key) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) fail("it has no {}", key);
  const std::string& written = found->second;
  const char* end = written.data() + written.size();
  Number value{};
  if (written.starts_with('=')) {
    const std::from_chars_result read = std::from_chars(written.data() + 1, end, value);
    if (read.ec == std::errc() && read.ptr == end) return value;
  }
  fail("its {} is '{}', which is not the number expected", key, written);
}

/// One at a time, and to the host, since all of them may not fit on the device.
void gather_shards(Safetensors& file, const Contents& contents) {
  for (const auto& [name, handle] : contents.tensors) {
    const auto shard = contents.shards.find(handle);
    if (shard == contents.shards.end()) continue;
    const Tensor whole = frontend::wholes_of({*handle}, {shard->second})[0];
    if (distributed::rank() == 0) eval({file.tensors[name] = whole.to(Device::cpu())});
  }
}

/// Assignments that cannot fail, to be made once all of the file is known to fit.
using Changes = std::vector<std::function<void()>>;

template <class T>
void plan(Changes& changes, T* place, T value) {
  changes.emplace_back([place, value = std::move(value)] { *place = value; });
}

void plan_tree(Changes& changes, const Safetensors& file, const std::string& part, TreeView tree) {
  const Contents contents(part, tree);
  nn::LoadReport report;
  for (const auto& [name, tensor] : file.tensors) {
    const bool is_of_part = name == part || name.starts_with(part + ".");
    if (is_of_part && !contents.tensors.contains(name)) report.unexpected.push_back(name);
  }
  for (const auto& [name, handle] : contents.tensors) {
    if (!file.tensors.contains(name)) report.missing.push_back(name);
  }
  if (!report.missing.empty() || !report.unexpected.empty()) {
    fail("it does not fit this program's {}\n{}", part, report);
  }
  for (const auto& [name, handle] : contents.tensors) {
    const Tensor& stored = file.tensors.at(name);
    const auto shard = contents.shards.find(handle);
    const bool is_shard = shard != contents.shards.end();
    const ir::TensorType wanted{handle->dtype(), is_shard ? shard->second : handle->shape()};
    if (frontend::node_of(stored).type != wanted)
      fail("its {} is {}, but this program's is {}", name, frontend::node_of(stored).type, wanted);
    const Tensor own = (is_shard ? frontend::own_part(stored) : stored).to(handle->device());
    if (is_shard) eval({own});
    plan(changes, handle, own);
  }
  for (const auto& [name, place] : contents.keys)
    plan(changes, place, get<std::int64_t>(file, name));
}

void plan_loader(Changes& changes, const Safetensors& file, const std::string& part,
                 data::Loader* loader) {
  const data::Position position{get<std::int64_t>(file, part + ".epoch"),
                                get<std::int64_t>(file, part + ".sample")};
  if (position.epoch < 0 || position.sample < 0 || position.sample > loader->dataset().size()) {
    fail("its {} is at sample {} of epoch {}, but the dataset has {} samples", part,
         position.sample, position.epoch, loader->dataset().size());
  }
  changes.emplace_back([=] { loader->seek(position); });
}

Values values_under(const Safetensors& file, const std::string& part) {
  Values values;
  for (const auto& [key, written] : file.metadata) {
    if (key.starts_with(part + ".")) values[key.substr(part.size() + 1)] = get<double>(file, key);
  }
  if (std::ssize(values) != get<std::int64_t>(file, part)) fail("its {} is incomplete", part);
  return values;
}

/// Writes in a folder of its own beside `path`. What a killed process leaves there, which may be
/// large, is thus found and removed by the next.
void replace_file(const fs::path& path, const Safetensors& file) try {
  const fs::path destination = fs::weakly_canonical(fs::absolute(path));
  const fs::path folder =
      destination.parent_path() / text(".{}.sinter-saving", destination.filename().string());
  fs::remove_all(folder);
  fs::create_directories(folder);
  save_safetensors(folder / destination.filename(), file.tensors, file.metadata);
  fs::rename(folder / destination.filename(), destination);
  fs::remove(folder);
} catch (const fs::filesystem_error& error) {
  fail("cannot write the checkpoint '{}': {}", path.string(), error.code().message());
}

}  // namespace

Checkpoint::Checkpoint(fs::path path) : path_(std::move(path)) {
  if (!path_.has_filename())
    fail("Checkpoint: expected the path of a file, got '{}'", path_.string());
}

Checkpoint& Checkpoint::add_part(const std::string& name, Part part) {
  if (name.empty() || name == "sinter" || name.find('.') != std::string::npos) {
    fail("Checkpoint: expected a name without dots, other than 'sinter', got '{}'", name);
  }
  if (!parts_.emplace(name, part).second) fail("Checkpoint: two parts are both named {}", name);
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, TreeRef tree) {
  return add_part(name, tree);
}

Checkpoint& Checkpoint::add(const std::string& name, data::Loader& loader) {
  return add_part(name, &loader);
}

Checkpoint& Checkpoint::add(const std::string& name, std::int64_t& value) {
  return add_part(name, &value);
}

Checkpoint& Checkpoint::add(const std::string& name, double& value) {
  return add_part(name, &value);
}

Checkpoint& Checkpoint::add(const std::string& name, Values& values) {
  return add_part(name, &values);
}

Checkpoint& Checkpoint::add(const std::string& name, Tally& tally) {
  return add_part(name, &tally);
}

void Checkpoint::save() const {
  const std::vector<std::uint64_t> positions =
      frontend::from_each_rank(frontend::generator_position());
  Safetensors file;
  for (const auto& [name, part] : parts_) {
    if (const TreeRef* tree = std::get_if<TreeRef>(&part))
      gather_shards(file, Contents(name, *tree));
    if (!std::holds_alternative<Tally*>(part)) continue;
    for (const auto& [metric, pool] : std::get<Tally*>(part)->pooled_over_ranks())
      file.tensors.emplace(joined_name(name, metric), tensor(pool.statistics, Device::cpu()));
  }
  // The barrier keeps a rank from looking for a file that is not there yet.
  if (distributed::rank() != 0) return distributed::barrier();
  put(file, version_key, version);
  for (std::size_t i = 0; i < positions.size(); ++i) put(file, generator_key(i), positions[i]);
  for (const auto& entry : parts_) {
    const std::string& name = entry.first;
    std::visit(
        Overloaded{[&](const TreeRef& tree) {
                     const Contents contents(name, tree);
                     for (const auto& [key, handle] : contents.tensors) {
                       file.tensors.emplace(key, *handle);
                     }
                     for (const auto& [key, value] : contents.keys) put(file, key, *value);
                   },
                   [&](data::Loader* loader) {
                     put(file, name + ".epoch", loader->position().epoch);
                     put(file, name + ".sample", loader->position().sample);
                   },
                   [&](Values* values) {
                     put(file, name, values->size());
                     for (const auto& [key, value] : *values) {
                       put(file, name + "." + key, value);
                     }
                   },
                   [](Tally* /*gathered*/) {}, [&](auto* number) { put(file, name, *number); }},
        entry.second);
  }
  replace_file(path_, file);
  distributed::barrier();
}

bool Checkpoint::load() const {
  std::error_code error;
  // If only some ranks see the file, the others fail to read it, and do not start afresh.
  if (!frontend::on_any_rank(fs::exists(path_, error) || error)) return false;
  const Safetensors file = load_safetensors(path_, Device::cpu());
  Changes changes;
  try {
    if (!file.metadata.contains(version_key)) {
      fail("it holds only weights, which load_weights reads");
    }
    if (const auto found = get<std::int64_t>(file, version_key); found != version) {
      fail("it has version {} of the format, and this release reads version {}", found, version);
    }
    const std::string own_key = generator_key(distributed::rank());
    const auto position =
        file.metadata.contains(own_key)
            ? get<std::uint64_t>(file, own_key)
            : frontend::position_for_this_rank(get<std::uint64_t>(file, generator_key(0)));
    changes.emplace_back([position] { frontend::set_generator_position(position); });
    for (const auto& entry : parts_) {
      const std::string& name = entry.first;
      std::visit(
          Overloaded{[&](const TreeRef& tree) { plan_tree(changes, file, name, tree); },
                     [&](data::Loader* loader) { plan_loader(changes, file, name, loader); },
                     [&](Values* values) { plan(changes, values, values_under(file, name)); },
                     [&](Tally* tally) {
                       Tally stored;
                       for (const auto& [key, statistics] : file.tensors) {
                         if (!key.starts_with(name + ".")) continue;
                         Tally::Pool& pool = stored.pools_[key.substr(name.size() + 1)];
                         if (distributed::rank() == 0)
                           pool.statistics = statistics.to_vector<double>();
                       }
                       plan(changes, tally, std::move(stored));
                     },
                     [&]<class T>(T* number) { plan(changes, number, get<T>(file, name)); }},
          entry.second);
    }
  } catch (const Error& cause) {
    fail("cannot resume from '{}': {}", path_.string(), cause.what());
  }
  for (const auto& change : changes) change();
  return true;
}

}  // namespace sinter::train
