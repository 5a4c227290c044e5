#pragma once

#include <filesystem>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace sinter::fuzz {

using Random = std::minstd_rand;
/// Changes one value and keeps the syntax whole. Gives nothing if the input has no such syntax.
using Mutator = std::optional<std::string> (*)(std::string_view input, Random& random);

struct Target {
  std::string_view name;
  /// The input is written under this name, in the working folder.
  const char* file;
  /// May throw sinter::Error. Anything else that it throws is a fault.
  void (*read)(const std::filesystem::path&);
  Mutator mutate = nullptr;
};

/// Each program defines its own, and FUZZ_TARGET chooses among them.
std::vector<Target> targets();

std::optional<std::string> mutate_json(std::string_view input, Random& random);
std::optional<std::string> mutate_safetensors(std::string_view input, Random& random);
std::optional<std::string> mutate_protobuf(std::string_view input, Random& random);

/// A small number, or one at the edge of a width.
std::int64_t awkward_integer(Random& random);
/// After one of libFuzzer's own mutations.
std::string mutated_bytes(std::string bytes);

}  // namespace sinter::fuzz
