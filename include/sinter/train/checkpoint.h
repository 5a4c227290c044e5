#pragma once

#include <sinter/export.h>
#include <sinter/state.h>
#include <sinter/train/metrics.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace sinter::data {
class Loader;
}

namespace sinter::train {

/// One file that holds all that a run needs to go on: what is added here, and the state of the
/// random generator. What is added must outlive it. Under `mpirun`, every rank calls `save` and
/// `load`, and rank 0 writes.
///
///     train::Checkpoint checkpoint("run.safetensors");
///     checkpoint.add("model", model).add("optimizer", optimizer).add("data", loader);
///     checkpoint.load();
class SINTER_API Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path path);

  /// A module, an optimizer with its place in its schedules, or any other tree.
  Checkpoint& add(const std::string& name, TreeRef tree);
  /// Its position.
  Checkpoint& add(const std::string& name, data::Loader& loader);
  Checkpoint& add(const std::string& name, std::int64_t& value);
  Checkpoint& add(const std::string& name, double& value);
  Checkpoint& add(const std::string& name, Values& values);
  /// What all ranks have pooled, which rank 0 gets back. It is empty if the file has none.
  Checkpoint& add(const std::string& name, Tally& tally);

  /// Replaces the file in one step, and makes its folder if need be. However the process ends, the
  /// file is the old checkpoint or the new one.
  void save() const;

  /// False if there is no file yet. Parts of the file that were not added are ignored. One that
  /// does not fit what was added is an error, and then nothing has changed.
  bool load() const;

 private:
  using Part = std::variant<TreeRef, data::Loader*, std::int64_t*, double*, Values*, Tally*>;

  Checkpoint& add_part(const std::string& name, Part part);

  std::filesystem::path path_;
  std::map<std::string, Part> parts_;
};

}  // namespace sinter::train
