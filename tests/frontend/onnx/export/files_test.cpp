#include <gmock/gmock.h>

#include "tests/frontend/onnx/onnx_fixture.h"

namespace sinter::tests {
namespace {

using namespace std::string_literals;

class ModelFiles : public OnnxTest {};

TEST_F(ModelFiles, AreExportedAsOnnxByTheirName) {
  const Graph graph =
      trace([](const Tensor& x) { return softmax(x); }, {{"x", f32, {Dim("n"), 3}}});
  save_graph(graph, folder / "traced.json");
  ASSERT_EQ(sinter("export traced.json -o out.onnx").errors, "");
  const Tensor x = random::normal({2, 3});
  EXPECT_TRUE(is_equal(load_onnx(folder / "out.onnx")({x})[0], graph({x})[0]));
  EXPECT_THAT(sinter("export traced.json -o out.onnx --stage fused").errors,
              ::testing::HasSubstr("--stage"));
}

TEST_F(ModelFiles, AreNotWrittenForWhatOnnxCannotSay) {
  const Graph graph = trace(
      [](const Tensor& x) {
        return cond(sum(x) > 0, [&] { return debug_print("seen", x), x; }, [&] { return -x; });
      },
      {{"x", f32, {3}}});
  EXPECT_TRUE(fails_with([&] { save_onnx(graph, path); }, {"files_test.cpp", "ONNX cannot print"}));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(ModelFiles, OfOtherKindsAreNamed) {
  const std::vector<std::array<std::string, 3>> kinds{
      {"\x14\0\0\0ORTM\0\0"s, ".ort format", ".onnx file"},
      {"\x1C\0\0\0TFL3\0\0"s, "TensorFlow Lite", "--tflite"},
      {"PK\3\4\0\0model/data.pkl"s, "PyTorch checkpoint", "torch.onnx.export"},
      {"PK\3\4\0\0metadata.json"s, "Keras", "model.export"},
      {"\x80\x02\x8A\x0A", "pickle", "skl2onnx"},
      {"\x0A\x10\x0A\x01x\x12\x0BPlaceholder", "TensorFlow graph", "--graphdef"},
      {"\x08\x01\x12\x20rest", "SavedModel", "--saved-model"},
      {"GGUF\3\0\0\0"s, "GGUF", "no graph"},
  };
  for (const auto& [start, name, advice] : kinds) {
    ir::write_file(path, start);
    EXPECT_TRUE(fails_with([&] { load_onnx(path); }, {name, advice}));
    EXPECT_TRUE(fails_with([&] { load_graph(path); }, {name, advice}));
  }
  ir::write_file(folder / "saved_model.pb", "\x08\x01");
  EXPECT_THAT(sinter("run .").errors, ::testing::HasSubstr("TensorFlow SavedModel"));
  save_onnx(trace([](const Tensor& x) { return -x; }, {{"x", f32, {1}}}), folder / "model.bin");
  EXPECT_THAT(sinter("run model.bin").errors, ::testing::HasSubstr("it is an ONNX model"));
}

}  // namespace
}  // namespace sinter::tests
