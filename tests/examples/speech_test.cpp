#include <gmock/gmock.h>

#include "graph/io/file.h"
#include "tests/frontend/onnx/onnx_writer.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

TEST(SpeechExample, WritesAsManySamplesAsTheModelDecides) {
  const TemporaryFolder folder;
  // Its samples count up in steps of the noise, to the sum of the ids.
  OnnxWriter voice;
  voice.input("input", {1, "phonemes"}, OnnxWriter::int64_code)
      .input("input_lengths", {1}, OnnxWriter::int64_code)
      .input("scales", {3})
      .integer("zero", 0)
      .integer("one", 1)
      .node("ReduceSum", {"input"}, "frames", {{"keepdims", 0}})
      .node("Range", {"zero", "frames", "one"}, "numbers")
      .node("Cast", {"numbers"}, "ramp", {{"to", OnnxWriter::float_code}})
      .node("Gather", {"scales", "zero"}, "noise")
      .node("Mul", {"ramp", "noise"}, "y")
      .save(folder / "voice.onnx");
  const auto speak = [&](const std::string& arguments) {
    return run_in(folder.path(),
                  "'" SINTER_EXAMPLES_DIR "'/speech voice.onnx --device reference " + arguments);
  };
  ASSERT_EQ(speak("'1 0 2' 2 --noise 0.75 --sample-rate 256").errors, "");
  using namespace std::string_literals;
  EXPECT_EQ(ir::read_file(folder / "speech.wav"),
            "RIFF\x2e\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\0\1\0\0\0\2\0\0\2\0\x10\0data\x0a\0\0\0"
            "\0\0\xff\x5f\xff\x7f\0\0\xff\x5f"s);
  EXPECT_THAT(speak("'1 x'").errors, ::testing::HasSubstr("expected phoneme ids"));
}

}  // namespace
}  // namespace sinter::tests
