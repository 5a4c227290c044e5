#pragma once

#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "tests/support/devices.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {

/// Exports graphs, and has ONNX check them and ONNX Runtime run them, all in one process.
class ExportTest : public ReferenceTest {
 protected:
  using Arrays = std::map<std::string, Tensor>;
  struct Answer {
    Arrays outputs;
    std::string error;
  };

  void SetUp() override {
    if (!std::filesystem::exists(SINTER_ONNX_PYTHON))
      GTEST_SKIP() << "SINTER_ONNX_PYTHON names no Python: " << SINTER_ONNX_PYTHON;
  }

  std::filesystem::path model_file(const std::string& name) const {
    return folder / (name + ".onnx");
  }

  /// `check` gets the answer when `run_all` is called.
  void ask(const std::string& model, const Arrays& inputs,
           std::function<void(const Answer&)> check) {
    const std::string run = model + "." + std::to_string(asked_.size());
    save_npz(folder / (run + ".npz"), inputs);
    asked_.emplace_back(run, std::move(check));
  }

  static Arrays by_name(const Graph& graph, const std::vector<Tensor>& arguments) {
    Arrays named;
    for (const TensorSpec& input : graph.inputs())
      named.emplace(input.name, arguments[named.size()]);
    return named;
  }

  /// Asks that the file of `model` give what `graph` does.
  void expect_same(const std::string& model, const Graph& graph,
                   const std::vector<Tensor>& arguments) {
    ask(model, by_name(graph, arguments),
        [specs = graph.outputs(), expected = graph(arguments)](const Answer& answer) {
          ASSERT_EQ(answer.error, "");
          for (std::size_t i = 0; i < specs.size(); ++i)
            EXPECT_TRUE(is_close(answer.outputs.at(specs[i].name), expected[i], {1e-5, 1e-5}));
        });
  }

  void run_all() {
    const Outcome outcome = run_in(
        folder.path(), "'" SINTER_ONNX_PYTHON "' -B '" SINTER_ONNX_EXPORT "/run_models.py' .");
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    for (const auto& [run, check] : std::exchange(asked_, {})) {
      SCOPED_TRACE(run);
      const std::filesystem::path error = folder / (run + ".error");
      check(std::filesystem::exists(error) ? Answer{{}, ir::read_file(error)}
                                           : Answer{load_npz(folder / (run + ".out.npz")), ""});
    }
  }

  /// After `run_all`: a line for each node, with its operator and its name.
  std::string nodes_of(const std::string& model) const {
    return "\n" + ir::read_file(folder / (model + ".nodes"));
  }

  TemporaryFolder folder;

 private:
  std::vector<std::pair<std::string, std::function<void(const Answer&)>>> asked_;
};

}  // namespace sinter::tests
