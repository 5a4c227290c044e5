#include <fmt/core.h>

#include <fstream>

#include "examples/text/tokenizer.h"
#include "examples/text/utf8_stream.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using Pieces = std::vector<std::string>;

/// A vocabulary of the 256 bytes and a few merges, in files with a byte-order mark and CRLF.
class Gpt2Tokenizer : public ::testing::Test {
 protected:
  Gpt2Tokenizer() {
    std::ofstream vocabulary(folder / "vocab.json");
    std::ofstream merges(folder / "merges.txt");
    vocabulary << "\xEF\xBB\xBF{\"<|endoftext|>\": 0";
    merges << "\xEF\xBB\xBF#version: 0.2\r\n";
    int token = 1;
    for (const auto& [first, last] : {std::pair{0x21, 0x7E}, {0xA1, 0xAC}, {0xAE, 0x143}}) {
      for (int code = first; code <= last; ++code) {
        vocabulary << fmt::format(",\r\n\"\\u{:04x}\": {}", code, token++);
      }
    }
    // "Ġ" spells a space, and "Ã©" the two bytes of "é".
    for (std::string merge :
         {"b c", "a b", "a a", "Ġ a", "Ġ Ġ", "' s", "a 1", "# #", "Ã ©", "a Ã©"}) {
      merges << merge << "\r\n";
      vocabulary << fmt::format(",\r\n\"{}\": {}", merge.erase(merge.find(' '), 1), token++);
    }
    vocabulary << "}";
  }

  Pieces pieces(std::string_view text) const {
    const examples::Tokenizer tokenizer(folder.path());
    Pieces result;
    for (const examples::Token token : tokenizer.encode(text)) {
      result.push_back(tokenizer.bytes_of(token));
    }
    return result;
  }

  tests::TemporaryFolder folder;
};

TEST_F(Gpt2Tokenizer, MergesByRankAndThenFromTheLeft) {
  EXPECT_EQ(pieces("abc"), (Pieces{"a", "bc"}));
  EXPECT_EQ(pieces("aaaaa"), (Pieces{"aa", "aa", "a"}));
  EXPECT_EQ(pieces("###"), (Pieces{"##", "#"}));
  EXPECT_EQ(pieces(""), Pieces{});
}

TEST_F(Gpt2Tokenizer, NoTokenCrossesAWord) {
  EXPECT_EQ(pieces("a1"), (Pieces{"a", "1"}));
  EXPECT_EQ(pieces("aé's"), (Pieces{"aé", "'s"}));
  EXPECT_EQ(pieces("b   a  "), (Pieces{"b", "  ", " a", "  "}));
  EXPECT_EQ(pieces("a<|endoftext|>a"), (Pieces{"a", "<|endoftext|>", "a"}));
}

TEST_F(Gpt2Tokenizer, AnyTextComesBack) {
  std::string text = "日本語 \U0001F469\u200D\U0001F467 \u00A0\u00AD\u0085\u180E \U0010FFFF";
  for (int code = 0; code < 128; ++code) text += static_cast<char>(code);
  examples::Utf8Stream stream;
  std::string joined;
  for (const std::string& piece : pieces(text)) joined += stream.push(piece);
  EXPECT_EQ(joined + stream.finish(), text);
}

TEST_F(Gpt2Tokenizer, TakesStraySpacesAndAnyLineEnd) {
  std::ofstream(folder / "merges.txt")
      << "#version: 0.2\rb c \r  \ra\tb\ra a\rĠ a\rĠ Ġ\r' s\ra 1\r# #\rÃ ©\ra Ã©";
  EXPECT_EQ(pieces("abc aé"), (Pieces{"a", "bc", " a", "é"}));
}

TEST_F(Gpt2Tokenizer, NamesWhatIsWrong) {
  const auto encode = [&] { pieces("a\xFF"); };
  EXPECT_TRUE(fails_with(encode, {"not valid UTF-8"}));
  std::ofstream(folder / "merges.txt") << "#version: 0.2\na b\nab";
  EXPECT_TRUE(fails_with(encode, {"line 3", "merges.txt"}));
  std::ofstream(folder / "merges.txt") << "#version: 0.2\nb c\na b\n";
  EXPECT_TRUE(fails_with(encode, {"merges.txt", "cut off"}));
  std::ofstream(folder / "merges.txt") << "x y\n";
  EXPECT_TRUE(fails_with(encode, {"lacks the token 'xy'"}));
  std::ofstream(folder / "merges.txt") << "version https://git-lfs.github.com/spec/v1\n";
  EXPECT_TRUE(fails_with(encode, {"merges.txt", "Git LFS pointer"}));
  std::ofstream(folder / "vocab.json") << "{\"a\": 1, ";
  EXPECT_TRUE(fails_with(encode, {"vocab.json", "cut off"}));
  std::ofstream(folder / "vocab.json") << "{\"a\": 1,\n}";
  EXPECT_TRUE(fails_with(encode, {"vocab.json", "not valid JSON", "line 2"}));
}

TEST(Utf8Stream, HoldsBackHalfACharacterAndReplacesWhatIsNone) {
  examples::Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xE6\x97"), "a");
  EXPECT_EQ(stream.push("\xA5\xE6"), "日");
  EXPECT_EQ(stream.push("x\x80"), "\uFFFDx\uFFFD");
  EXPECT_EQ(stream.push("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.push("\xC0\xF4\x90"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.push("\xF0\x9F"), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

}  // namespace
}  // namespace sinter::tests
