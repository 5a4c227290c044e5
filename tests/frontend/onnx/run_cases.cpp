// Runs a folder of ONNX's operator cases on the default device, and lists the operators.
// Usage: onnx_cases FOLDER [PART PARTS]
// It fails for a wrong result, or if under 95% of the cases pass.

#include <sinter/onnx.h>
#include <sinter/ops.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <set>

#include "frontend/onnx/format/model.h"
#include "frontend/onnx/import/operator.h"

namespace sinter {
namespace {

namespace fs = std::filesystem;

/// Empty if they agree.
std::string difference(const Tensor& result, const Tensor& expected) {
  if (result.dtype() != expected.dtype() || result.shape() != expected.shape()) {
    return text("got {}{}, expected {}{}", result.dtype(), result.shape(), expected.dtype(),
                expected.shape());
  }
  const Tensor actual = result.to(expected.device());
  if (!is_floating(expected.dtype()))
    return all(actual == expected).item<bool>() ? "" : "the integers differ";
  const std::vector<double> got = astype(actual, f64).to_vector<double>();
  const std::vector<double> wanted = astype(expected, f64).to_vector<double>();
  double largest = 1;
  for (const double value : wanted) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double relative = size_of(expected.dtype()) == 2 ? 1e-2 : 1e-3;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::isfinite(wanted[i]) &&
        std::abs(got[i] - wanted[i]) <= 1e-6 * largest + relative * std::abs(wanted[i]))
      continue;
    return text("element {} is {}, not {}", i, got[i], wanted[i]);
  }
  return "";
}

/// In ONNX 1.21 these expect -236 to wrap to 20. Quantization saturates, also in ONNX Runtime.
bool is_disputed(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with("test_qlinearmatmul_") && name.find("_int8_") != std::string::npos;
}

struct Outcome {
  enum Kind : std::uint8_t { passed, refused, disputed, wrong } kind;
  std::string reason;
};

Outcome run_case(const fs::path& folder) {
  const auto data = [&](const char* role, std::size_t index) {
    return folder / "test_data_set_0" / text("{}_{}.pb", role, index);
  };
  Outcome::Kind kind_of_error = Outcome::refused;
  try {
    OnnxOptions options;
    for (const TensorSpec& input : onnx_inputs(folder / "model.onnx")) {
      options.values.emplace(input.name, load_onnx_tensor(data("input", options.values.size())));
    }
    const Graph graph = load_onnx(folder / "model.onnx", options);
    kind_of_error = Outcome::wrong;
    std::vector<Tensor> arguments;
    for (const TensorSpec& input : graph.inputs())
      arguments.push_back(options.values.at(input.name));
    const std::vector<Tensor> results = graph(arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::string found =
          difference(results[i], load_onnx_tensor(data("output", i), Device::reference()));
      if (found.empty()) continue;
      return {is_disputed(folder) ? Outcome::disputed : Outcome::wrong,
              text("output {}: {}", i, found)};
    }
    return {Outcome::passed, ""};
  } catch (const Error& error) {
    return {kind_of_error, error.what()};
  }
}

int run_cases(const fs::path& root, int part, int parts) {
  std::set<fs::path> folders;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    if (entry.path().filename() == "model.onnx") folders.insert(entry.path().parent_path());
  }
  std::array<int, 4> counts{};
  std::set<std::string> checked;
  int index = 0;
  for (const fs::path& folder : folders) {
    if (index++ % parts != part) continue;
    const Outcome outcome = run_case(folder);
    ++counts[outcome.kind];
    if (outcome.kind != Outcome::passed) {
      std::cout << std::array{"", "refused ", "disputed ", "WRONG "}[outcome.kind]
                << folder.filename().string() << ": " << outcome.reason << '\n'
                << std::flush;
      continue;
    }
    const onnx::Model model = onnx::read_model(folder / "model.onnx");
    for (const onnx::NodeProto& node : model.graph.nodes) checked.insert(node.op_type);
  }
  for (const bool has_case : {true, false}) {
    std::cout << (has_case ? "\nSupported, with a passing case:"
                           : "\nSupported, without a case here:");
    for (const onnx::Operator& each : onnx::all_operators()) {
      if (checked.contains(std::string(each.name)) == has_case) std::cout << ' ' << each.name;
    }
  }
  const auto [passed, refused, disputed, wrong] = counts;
  std::cout << text("\n{} passed, {} refused, {} disputed, {} wrong\n", passed, refused, disputed,
                    wrong);
  return wrong == 0 && passed > 0 && passed >= 19 * (refused + disputed) ? 0 : 1;
}

}  // namespace
}  // namespace sinter

int main(int count, char** arguments) try {
  if (count == 2) return sinter::run_cases(arguments[1], 0, 1);
  if (count == 4)
    return sinter::run_cases(arguments[1], std::stoi(arguments[2]) - 1,
                             std::max(1, std::stoi(arguments[3])));
  std::cerr << "usage: onnx_cases FOLDER [PART PARTS]\n";
  return 2;
} catch (const std::exception& error) {
  std::cerr << "onnx_cases: " << error.what() << '\n';
  return 2;
}
