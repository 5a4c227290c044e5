#include <sinter/graph_file.h>
#include <sinter/npy.h>
#include <sinter/ops.h>

#include "graph/support/fail.h"
#include "tests/frontend/onnx/onnx_writer.h"
#include "tests/support/compare.h"
#include "tests/support/ranks.h"
#include "tests/support/served.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

const std::string examples = SINTER_EXAMPLES_DIR;

/// The number that ends the output, on a line that starts with `label`; otherwise -1.
double last_figure(const Outcome& outcome, const std::string& label) {
  const std::string& output = outcome.output;
  const std::size_t start = output.size() - std::min(output.size(), label.size() + 8);
  if (outcome.status != 0 || !output.substr(start).starts_with(label + " ")) return -1;
  return std::stod(output.substr(start + label.size()));
}

class TrainingExamples : public DeviceTest {
 protected:
  void SetUp() override {
    if (is_software(device()) && !is_full_run()) GTEST_SKIP() << "it is slow in software";
    DeviceTest::SetUp();
  }

  Outcome run(const std::string& command, const std::string& launcher = "") const {
    return run_in(folder_.path(),
                  launcher + " '" + examples + "'/" + command + " --device " + to_string(device()));
  }

  TemporaryFolder folder_;
};

TEST_P(TrainingExamples, TinyGptLearnsATextAndGoesOnPastItsContext) {
  std::string text;
  for (int i = 0; i < 30; ++i) text += "grüße! ";
  ir::write_file(folder_ / "text", text);
  const std::string command =
      "tiny_gpt text --steps 120 --width 16 --heads 2 --layers 1 --context 8 --batch-size 4 "
      "--learning-rate 0.02 --temperature 0 --prompt gr -n 25 --checkpoint run";
  const Outcome trained = run(command);
  EXPECT_EQ(trained.output, "grüße! grüße! grüße! \n") << trained.errors;
  const Outcome resumed = run(command);
  EXPECT_EQ(resumed.output, trained.output);
  EXPECT_NE(resumed.errors.find("after step 120"), std::string::npos) << resumed.errors;
  EXPECT_EQ(run("tiny_gpt absent").status, 1);
  EXPECT_EQ(run("tiny_gpt text --steps 0").status, 2);
}

TEST_P(TrainingExamples, FinetuneAdaptsAnOnnxModel) {
  // The model all but hides the one feature that tells the classes apart.
  OnnxWriter()
      .input("x", {1, 3})
      .floats("gain", {1, 1, 0.001})
      .node("Mul", {"x", "gain"}, "scaled")
      .node("Tanh", {"scaled"}, "y")
      .save(folder_ / "model.onnx");
  const Tensor x = random::normal({200, 3}, {.key = random::key(1)});
  const Tensor y = astype(x[{ellipsis, 2}] > 0, i64);
  save_npz(folder_ / "data.npz", {{"x", x}, {"y", y}});
  const std::string command = "finetune model.onnx data.npz --learning-rate 0.02 --model-rate 0.02";
  const Outcome frozen = run(command + " --freeze gain");
  EXPECT_NEAR(last_figure(frozen, "validation accuracy"), 0.5, 0.25) << frozen.errors;
  const Outcome whole = run(command + " --epochs 20");
  EXPECT_GT(last_figure(whole, "validation accuracy"), 0.9) << whole.errors;
  const Tensor scores = load_graph(folder_ / "finetuned.json")({x})[0];
  EXPECT_GT(mean(argmax(scores, 1) == y).item<double>(), 0.9);
}

bool can_train_on_fashion_mnist(Device device) {
  return is_full_run() && !is_software(device) &&
         std::filesystem::exists("/usr/share/datasets/fashion-mnist");
}

TEST_P(TrainingExamples, FashionMnistPassesItsMark) {
  if (!can_train_on_fashion_mnist(device())) GTEST_SKIP() << "needs a full run and the data";
  const Outcome alone = run("fashion_mnist --epochs 2");
  EXPECT_GT(last_figure(alone, "test accuracy"), 0.88) << alone.errors;
}

TEST_P(TrainingExamples, FashionMnistPassesItsMarkOnTwoRanks) {
  if (!can_train_on_fashion_mnist(device())) GTEST_SKIP() << "needs a full run and the data";
  if (device() != Device::cpu() || !has_mpirun(folder_.path()))
    GTEST_SKIP() << "needs mpirun, and runs on the CPU only";
  const Outcome shared = run("fashion_mnist --epochs 2", two_ranks);
  EXPECT_GT(last_figure(shared, "test accuracy"), 0.88) << shared.errors;
}

TEST_P(TrainingExamples, FashionMnistTrainsThroughAServerToTheSameBits) {
  if (!can_train_on_fashion_mnist(device())) GTEST_SKIP() << "needs a full run and the data";
  ASSERT_EQ(run("fashion_mnist --epochs 1 -o local").status, 0);
  const Served served(device());
  const Outcome remote = run_in(
      folder_.path(), text("SINTER_TOKEN='{}' '{}'/fashion_mnist --epochs 1 -o remote --device {}",
                           Served::token, examples, served.device));
  ASSERT_EQ(remote.status, 0) << remote.errors;
  EXPECT_TRUE(ir::read_file(folder_ / "local") == ir::read_file(folder_ / "remote"));
}

SINTER_ON_COMPILING_DEVICES(TrainingExamples);

}  // namespace
}  // namespace sinter::tests
