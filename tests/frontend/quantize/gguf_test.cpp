#include <sinter/sinter.h>

#include "graph/io/file.h"
#include "tests/support/compare.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class GgufFiles : public ReferenceTest {
 protected:
  template <class Number>
  static std::string raw(Number value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }
  static std::string counted(const std::string& text) {
    return raw<std::uint64_t>(text.size()) + text;
  }

  /// Four entries, a vector of f32, and a matrix [2, 32] of `type`, which has blocks of Q4_0.
  static std::string contents(int type = 2, std::int64_t columns = 32) {
    std::string file = "GGUF" + raw(3) + raw(2L) + raw(4L);
    file += counted("name") + raw(8) + counted("tiny");
    file += counted("layers") + raw(2) + raw<std::uint16_t>(7);
    file += counted("words") + raw(9) + raw(8) + raw(2L) + counted("a") + counted("");
    file += counted("scores") + raw(9) + raw(9) + raw(2L) + raw(6) + raw(1L) + raw(0.5F) + raw(6) +
            raw(1L) + raw(-2.0F);
    file += counted("bias") + raw(1) + raw(2L) + raw(0) + raw(0L);
    file += counted("weight") + raw(2) + raw(columns) + raw(2L) + raw(type) + raw(32L);
    file.resize((file.size() + 31) / 32 * 32);
    file += raw(1.0F) + raw(2.0F) + std::string(24, '\0');
    // Scales of 0.5 and -2. The low halves hold the first 16 codes.
    return file + raw<std::uint16_t>(0x3800) + std::string(16, '\xa9') +
           raw<std::uint16_t>(0xc000) + std::string(16, '\x0f');
  }

  Gguf read(const std::string& bytes) const {
    ir::write_file(folder_ / "model.gguf", bytes, ir::Durability::unflushed);
    return load_gguf(folder_ / "model.gguf");
  }

  TemporaryFolder folder_;
};

TEST_F(GgufFiles, GiveMetadataTensorsAndPackedMatrices) {
  const Gguf file = read(contents());
  EXPECT_EQ(file.string("name"), "tiny");
  EXPECT_EQ(file.number("layers"), 7);
  EXPECT_EQ(file.strings("words"), (std::vector<std::string>{"a", ""}));
  EXPECT_EQ(file.numbers("scores"), (std::vector{0.5, -2.0}));
  EXPECT_TRUE(holds(file.at("weight")[{Slice{}, Slice{15, 17}}], {2, 2}, {0.5, 1, -14, 16}));
  EXPECT_TRUE(fails_with([&] { file.integer("name"); }, {"'name'", "not an integer"}));
  EXPECT_TRUE(fails_with([&] { file.at("weights"); }, {"nearest name is 'weight'"}));

  nn::Linear layer(32, 2);
  nn::load_weights(layer, file.weights());
  EXPECT_TRUE(layer.quantized_weight.has_value());
  EXPECT_TRUE(holds(layer(ones({32})), {2}, {25, 34}));
}

TEST_F(GgufFiles, WhatCannotBeReadIsNamed) {
  const auto fails = [&](const std::string& bytes, const std::string& cause) {
    return fails_with([&] { read(bytes); }, {"model.gguf", cause});
  };
  const std::string whole = contents();
  for (std::size_t length = 4; length < whole.size(); length += 3)
    EXPECT_TRUE(fails(whole.substr(0, length), "cut off")) << length;
  EXPECT_TRUE(fails("GGML" + whole.substr(4), "not a GGUF file"));
  EXPECT_TRUE(fails("GGUF" + raw(1) + whole.substr(8), "version 1"));
  EXPECT_TRUE(fails("GGUF" + raw(3 << 24) + whole.substr(8), "big-endian"));
  EXPECT_TRUE(fails("GGUF" + raw(3) + raw(1L << 60) + whole.substr(16), "counts"));
  EXPECT_TRUE(fails(contents(16), "tensor 'weight': it has type 16"));
  EXPECT_TRUE(fails(contents(2, 48), "multiple of 32"));
  EXPECT_TRUE(fails(contents(2, -32), "tensor 'weight'"));
}

TEST_F(GgufFiles, FloatsOfAByteInSafetensorsAreWidened) {
  const std::string header = R"({"a":{"dtype":"F8_E4M3","shape":[4],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"F8_E5M2","shape":[2],"data_offsets":[4,6]}})";
  ir::write_file(folder_ / "w", counted(header) + "\x7e\x81\x38\xff\x3d\xfc");
  const Safetensors file = load_safetensors(folder_ / "w");
  EXPECT_EQ(file.at("a").dtype(), bf16);
  EXPECT_TRUE(holds(file.at("a"), {4}, {448, -0x1p-9, 1, NAN}));
  EXPECT_TRUE(holds(file.at("b"), {2}, {1.25, -INFINITY}));
}

}  // namespace
}  // namespace sinter::tests
