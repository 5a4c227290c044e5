#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "tests/random/recipe.h"

namespace sinter::tests {

/// The ways from a program to its results. Every check takes the first two.
enum class Road : std::uint8_t { reference, fused, lazy, json, aot, cache };
inline constexpr std::array road_names{"reference", "fused", "lazy", "json", "aot", "cache"};

struct Failure {
  Road road;
  std::string message;
};

/// How narrowly the elements of outputs were checked.
struct Tightness {
  std::int64_t exact = 0;
  /// Of those that are exact.
  std::int64_t nan = 0;
  /// To within 1/32 of their size, or of 1.
  std::int64_t bounded = 0;
  std::int64_t open = 0;
};

struct Verdict {
  std::optional<Failure> failure;
  std::string listing;
  Tightness tightness;
  /// Of the fused results.
  std::uint64_t digest = 0;
};

/// Runs `recipe` on the default device, along each of `roads` but `cache`.
Verdict check(const Recipe& recipe, const std::vector<Road>& roads);

struct Checked {
  Recipe recipe;
  std::uint64_t digest;
};
/// The `cache` road. A new process runs the programs again, and must get the same bits without
/// planning or compiling.
std::vector<std::optional<Failure>> check_warm(const std::vector<Checked>& programs);
/// That process, which is this program with the one argument `replay_option`.
void replay(std::istream& programs, std::ostream& verdicts);
inline constexpr const char* replay_option = "--replay";

}  // namespace sinter::tests
