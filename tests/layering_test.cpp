#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace {

namespace fs = std::filesystem;

/// Each may include only from itself and from those before it.
constexpr std::array<std::string_view, 5> layers{"graph/", "passes/", "schedulers/", "targets/",
                                                 "frontend/"};

/// The layer that a path is in, or `layers.size()`.
std::size_t layer_of(std::string_view path) {
  const auto holds = [&](std::string_view layer) { return path.starts_with(layer); };
  return std::find_if(layers.begin(), layers.end(), holds) - layers.begin();
}

/// The same within targets/. Those in one row know nothing of each other. "" is the registry, whose
/// files lie in targets/ itself.
const std::vector<std::set<std::string>> target_layers{
    {"runtime"},
    {"host"},
    {"winners"},
    {"plan"},
    {"program"},
    {"profile"},
    {"run"},
    {"collective"},
    {"cache"},
    {"wire"},
    {"cpu", "cuda", "reference", "remote", "vulkan"},
    {""},
    {"aot", "tuner"}};

std::string target_folder_of(const std::string& path) {
  const std::size_t start = path.find('/') + 1;
  const std::size_t end = path.find('/', start);
  return end == std::string::npos ? "" : path.substr(start, end - start);
}

std::size_t target_layer_of(const std::string& folder) {
  return std::ranges::find_if(target_layers,
                              [&](const auto& row) { return row.contains(folder); }) -
         target_layers.begin();
}

std::string_view broken_rule_of_targets(const std::string& file, const std::string& header) {
  const bool is_inside = file.starts_with("targets/");
  const std::string own = is_inside ? target_folder_of(file) : "frontend";
  if (is_inside && target_layer_of(own) == target_layers.size())
    return "each folder of targets/ has a place in their order";
  if (own == "runtime") {
    static const std::set<std::string> freestanding{"stdint.h", "cpuid.h",
                                                    "schedulers/rules/dots.h"};
    // These serve only GPUs, whose runtimes are compiled for the host.
    static const std::set<std::string> for_gpus{"stdlib.h",
                                                "new",
                                                "cuda.h",
                                                "cublasLt.h",
                                                "vulkan/vulkan_core.h",
                                                "schedulers/rules/submission.h"};
    const bool is_for_gpus = std::regex_search(file, std::regex("cuda|vulkan|gpu"));
    return header.starts_with("targets/runtime/") || freestanding.contains(header) ||
                   (is_for_gpus && for_gpus.contains(header))
               ? ""
               : "the runtime is freestanding";
  }
  if (!header.starts_with("targets/") || target_folder_of(header) == own) return "";
  const std::size_t used = target_layer_of(target_folder_of(header));
  if (is_inside && used >= target_layer_of(own)) return "no folder of targets/ uses a later one";
  if (used == target_layer_of("cpu") && !own.empty()) return "only the registry knows the devices";
  return "";
}

/// Whether it tests which device it has, where it should ask what that can do.
bool asks_for_a_kind(const std::string& line) {
  if (line.find("Device::") == std::string::npos) return false;
  static const std::regex test(R"(Device::Kind::\w|[!=]= Device::|Device::\w+\(\) [!=]=)");
  return std::regex_search(line, test);
}

/// The public headers that every layer may use.
bool is_vocabulary(const std::string& header) {
  static const std::set<std::string> headers{
      "sinter/export.h",          "sinter/error.h",      "sinter/dtype.h", "sinter/dim.h",
      "sinter/shape.h",           "sinter/device.h",     "sinter/stats.h", "sinter/settings.h",
      "sinter/source_location.h", "sinter/tune_report.h"};
  return headers.contains(header);
}

/// The rule that `file` breaks by including `header`, or "".
std::string_view broken_rule(const std::string& file, const std::string& header) {
  const bool is_public = header.starts_with("sinter/");
  const bool is_internal = layer_of(header) < layers.size();
  const bool in_codegen = file.starts_with("schedulers/codegen/");
  if (header.find("..") != std::string::npos) return "paths start at the root of the project";
  if (header == "Halide.h" && file == "include/sinter/halide.h") return "";
  if (header.starts_with("Halide") && !in_codegen) return "only the code generator knows Halide";

  if (file.starts_with("include/")) {
    const bool is_standard = header.find_first_of("./") == std::string::npos;
    if (!is_public && !is_standard) return "public headers use only each other and standard C++";
    if (is_public && is_vocabulary(file.substr(8)) && !is_vocabulary(header)) {
      return "the headers that every layer uses do not bring in the frontend";
    }
  } else if (file.starts_with("examples/") || file.starts_with("benchmarks/")) {
    // That one times the passes apart from planning, which no public function does.
    if (file == "benchmarks/program/scale.cpp") return "";
    if (is_internal) return "examples and benchmarks use only the public interface";
  } else if (layer_of(file) < layers.size()) {
    if (is_internal && layer_of(header) > layer_of(file)) return "no layer uses a later one";
    if (is_public && !is_vocabulary(header) && !file.starts_with("frontend/")) {
      return "only the frontend knows tensors";
    }
    if (header.starts_with("schedulers/codegen/") && !in_codegen &&
        header != "schedulers/codegen/entry.h") {
      return "the code generator is reached only through its entry";
    }
    if ((header.starts_with("cuda") || header.starts_with("cublas")) &&
        !file.starts_with("targets/cuda/") && !file.starts_with("targets/runtime/cuda/")) {
      return "only the CUDA target knows the toolkit";
    }
    for (const char* folder : {"tests/", "examples/", "benchmarks/"}) {
      if (header.starts_with(folder)) return "the library does not use its users";
    }
    return broken_rule_of_targets(file, header);
  }
  return "";
}

std::vector<std::string> includes_of(const fs::path& path) {
  std::vector<std::string> headers;
  std::ifstream stream(path);
  for (std::string line; std::getline(stream, line);) {
    if (!line.starts_with("#include")) continue;
    const std::size_t start = line.find_first_of("<\"") + 1;
    headers.push_back(line.substr(start, line.find_first_of(">\"", start) - start));
  }
  return headers;
}

TEST(Layering, EveryIncludeKeepsTheRules) {
  const fs::path root = SINTER_SOURCE_DIR;
  int checked = 0;
  for (const char* folder : {"include", "graph", "passes", "schedulers", "targets", "frontend",
                             "tests", "examples", "benchmarks"}) {
    if (!fs::exists(root / folder)) continue;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / folder)) {
      if (entry.path().extension() != ".h" && entry.path().extension() != ".cpp") continue;
      const std::string file = entry.path().lexically_relative(root);
      for (const std::string& header : includes_of(entry.path())) {
        EXPECT_EQ(broken_rule(file, header), "") << file << " includes " << header;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 100);
}

TEST(Layering, OnlyDevicesAndTheirRegistryNameAKind) {
  const fs::path root = SINTER_SOURCE_DIR;
  for (const char* folder : {"graph", "passes", "schedulers", "targets", "frontend"}) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / folder)) {
      const std::string file = entry.path().lexically_relative(root);
      const std::size_t layer = target_layer_of(target_folder_of(file));
      if (!entry.is_regular_file() || file == "graph/device_traits.h" ||
          (file.starts_with("targets/") &&
           (layer == target_layer_of("cpu") || layer == target_layer_of("")))) {
        continue;
      }
      std::ifstream stream(entry.path());
      for (std::string line; std::getline(stream, line);)
        EXPECT_FALSE(asks_for_a_kind(line)) << file << ": " << line;
    }
  }
  EXPECT_TRUE(asks_for_a_kind("if (device.kind() == Device::Kind::cuda)"));
  EXPECT_TRUE(asks_for_a_kind("if (device != Device::cpu())"));
}

TEST(Layering, EachRuleCatchesABreach) {
  EXPECT_NE(broken_rule("targets/plan/a.cpp", "targets/target.h"), "");
  EXPECT_NE(broken_rule("targets/cache/a.cpp", "targets/cpu/b.h"), "");
  EXPECT_NE(broken_rule("targets/cuda/a.cpp", "targets/vulkan/b.h"), "");
  EXPECT_NE(broken_rule("targets/aot/a.cpp", "targets/cuda/b.h"), "");
  EXPECT_NE(broken_rule("frontend/a.cpp", "targets/vulkan/b.h"), "");
  EXPECT_NE(broken_rule("targets/unlisted/a.cpp", "vector"), "");
  EXPECT_NE(broken_rule("targets/runtime/a.h", "vector"), "");
  EXPECT_NE(broken_rule("targets/runtime/a.h", "stdlib.h"), "");
  EXPECT_NE(broken_rule("graph/a.cpp", "passes/b.h"), "");
  EXPECT_NE(broken_rule("graph/a.cpp", "../passes/b.h"), "");
  EXPECT_NE(broken_rule("graph/a.cpp", "tests/support/b.h"), "");
  EXPECT_NE(broken_rule("targets/a.cpp", "sinter/tensor.h"), "");
  EXPECT_NE(broken_rule("targets/a.cpp", "schedulers/codegen/b.h"), "");
  EXPECT_NE(broken_rule("schedulers/rules/a.cpp", "Halide.h"), "");
  EXPECT_NE(broken_rule("frontend/a.cpp", "cuda.h"), "");
  EXPECT_NE(broken_rule("include/sinter/a.h", "fmt/core.h"), "");
  EXPECT_NE(broken_rule("include/sinter/a.h", "graph/graph.h"), "");
  EXPECT_NE(broken_rule("include/sinter/dim.h", "sinter/tensor.h"), "");
  EXPECT_NE(broken_rule("examples/a.cpp", "graph/graph.h"), "");
}

}  // namespace
