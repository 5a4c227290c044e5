#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <tuple>

#include "schedulers/rules/choices.h"
#include "schedulers/rules/device_description.h"

/// The file of winners, which docs/tuning.md describes.
namespace sinter::targets {

struct WinnerKey {
  schedulers::Architecture architecture = schedulers::Architecture::x86_64;
  int workers = 1;
  /// From `tuning_key`.
  std::string kernel;

  bool operator<(const WinnerKey& other) const {
    return std::tie(architecture, workers, kernel) <
           std::tie(other.architecture, other.workers, other.kernel);
  }
};

struct Winner {
  schedulers::Choices::Settled choices;
  /// For people who read the file.
  std::string note;
};

using WinnerTable = std::map<WinnerKey, Winner>;

/// A file that is missing or empty has no winners. Any other that cannot be read is an error.
WinnerTable read_tuning_file(const std::filesystem::path& path);

/// Replaces the entries that `changes` names, and removes those for which it has no choices. What
/// other processes write meanwhile is kept.
void update_tuning_file(const std::filesystem::path& path, const WinnerTable& changes);

}  // namespace sinter::targets
