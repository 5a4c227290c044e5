#include "graph/io/safetensors.h"

#include <gmock/gmock.h>
#include <sinter/error.h>

#include <cstring>

#include "graph/io/file.h"
#include "graph/types/dtype.h"
#include "tests/graph/io/failure.h"
#include "tests/support/temporary_folder.h"

namespace sinter::ir {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

StoredTensor tensor_of(const TensorType& type, const std::string& data) {
  const StoragePtr storage = allocate_host(data.size());
  std::memcpy(storage->address(), data.data(), data.size());
  return {type, storage};
}

std::string data_of(const StoredTensor& tensor) {
  return {static_cast<const char*>(tensor.storage->address()), tensor.storage->bytes()};
}

class SafetensorsFile : public ::testing::Test {
 protected:
  Safetensors read(const std::string& bytes) const {
    write_file(path, bytes, Durability::unflushed);
    return read_safetensors(path);
  }
  Safetensors round_trip(const Safetensors& contents) const {
    write_safetensors(path, contents);
    return read_safetensors(path);
  }

  tests::TemporaryFolder folder;
  std::filesystem::path path = folder / "weights.safetensors";
};

TEST_F(SafetensorsFile, EveryDtypeAndShapeComesBack) {
  Safetensors written{.metadata = {{"format", "pt"}, {"größe", "\"quoted\"\n"}}};
  for (const DType dtype : all_dtypes) {
    if (dtype == c128) continue;  // The format lacks it.
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{1, 3, 5}}) {
      const TensorType type{dtype, shape};
      std::string data(type.bytes().value(), '\0');
      for (std::size_t i = 0; i < data.size(); ++i) {
        data[i] =
            static_cast<char>((i * 37 + written.tensors.size()) % (dtype == boolean ? 2 : 256));
      }
      written.tensors[to_string(type)] = tensor_of(type, data);
    }
  }
  const Safetensors loaded = round_trip(written);
  EXPECT_EQ(loaded.metadata, written.metadata);
  ASSERT_EQ(loaded.tensors.size(), written.tensors.size());
  for (const auto& [name, tensor] : written.tensors) {
    EXPECT_EQ(loaded.tensors.at(name).type, tensor.type) << name;
    EXPECT_EQ(data_of(loaded.tensors.at(name)), data_of(tensor)) << name;
    EXPECT_FALSE(loaded.tensors.at(name).storage->is_mapped()) << name;
  }
}

TEST_F(SafetensorsFile, HoldsNoTensors) {
  EXPECT_TRUE(round_trip({}).tensors.empty());
}

TEST_F(SafetensorsFile, DataIsAlignedWhateverTheLengthOfTheHeader) {
  const std::string header = R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"
                             R"("b":{"dtype":"F64","shape":[2],"data_offsets":[1,17]}})";
  for (std::size_t padding = 0; padding < 8; ++padding) {
    const Safetensors loaded =
        read(file_of(header + std::string(padding, ' '), "_0123456789abcdef"));
    const StoredTensor& b = loaded.tensors.at("b");
    EXPECT_EQ(data_of(b), "0123456789abcdef");
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(b.storage->address()) % 8, 0U);
  }
}

TEST_F(SafetensorsFile, AcceptsNullMetadataUnknownKeysAndAnyOrder) {
  const Safetensors loaded =
      read(file_of(R"({"z":{"data_offsets":[2,4],"extra":{"a":[1]},"shape":[2],"dtype":"I8"},)"
                   "\r\n"
                   R"("__metadata__":null,"y":{"dtype":"I16","shape":[],"data_offsets":[0,2]},)"
                   R"("empty":{"dtype":"F32","shape":[0,7],"data_offsets":[1,1]}})",
                   "abcd"));
  EXPECT_TRUE(loaded.metadata.empty());
  EXPECT_EQ(data_of(loaded.tensors.at("y")), "ab");
  EXPECT_EQ(data_of(loaded.tensors.at("z")), "cd");
  EXPECT_EQ(loaded.tensors.at("empty").type, (TensorType{f32, {0, 7}}));
}

TEST_F(SafetensorsFile, AnyNonzeroBooleanIsTrue) {
  const Safetensors loaded = read(
      file_of(R"({"a":{"dtype":"BOOL","shape":[4],"data_offsets":[0,4]}})", {"\0\1\2\xFF", 4}));
  EXPECT_EQ(data_of(loaded.tensors.at("a")), std::string("\0\1\1\1", 4));
}

TEST_F(SafetensorsFile, TiedTensorsAreStoredOnce) {
  const StoredTensor shared = tensor_of({u8, {4096}}, std::string(4096, 's'));
  const Safetensors loaded =
      round_trip({{{"head", shared}, {"embedding", shared}}, {{"best.layer", "embedding"}}});
  EXPECT_LT(std::filesystem::file_size(path), 2 * 4096U);
  ASSERT_EQ(loaded.tensors.size(), 2U);
  EXPECT_EQ(loaded.tensors.at("head").storage, loaded.tensors.at("embedding").storage);
  EXPECT_THAT(loaded.metadata, ::testing::ElementsAre(::testing::Pair("best.layer", "embedding")));
}

TEST_F(SafetensorsFile, OneStorageUnderTwoShapesKeepsBoth) {
  const StoredTensor flat = tensor_of({u8, {4}}, "abcd");
  const Safetensors loaded = round_trip({{{"a", flat}, {"b", {{u8, {2, 2}}, flat.storage}}}});
  EXPECT_EQ(loaded.tensors.at("b").type.shape, (Shape{2, 2}));
  EXPECT_EQ(data_of(loaded.tensors.at("b")), "abcd");
}

TEST_F(SafetensorsFile, ReadsTheTiesOfOtherWriters) {
  const Safetensors loaded =
      read(file_of(R"({"__metadata__":{"head.weight":"wte.weight","title":"wte.weight"},)"
                   R"("wte.weight":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})",
                   "ab"));
  EXPECT_EQ(loaded.tensors.size(), 2U);
  EXPECT_EQ(data_of(loaded.tensors.at("head.weight")), "ab");
  EXPECT_EQ(loaded.metadata.at("title"), "wte.weight");
}

TEST_F(SafetensorsFile, CanBeSavedOverTheFileThatItWasReadFrom) {
  Safetensors first = round_trip({{{"a", tensor_of({u8, {3}}, "abc")}}});
  first.tensors["0"] = tensor_of({i16, {1}}, "xy");
  EXPECT_EQ(data_of(round_trip(first).tensors.at("a")), "abc");
  EXPECT_EQ(data_of(first.tensors.at("a")), "abc");
}

TEST_F(SafetensorsFile, ARefusedSaveKeepsTheOldFile) {
  const StoredTensor tensor = tensor_of({u8, {1}}, "x");
  round_trip({{{"old", tensor}}});
  EXPECT_THAT([&] { round_trip({{{"__metadata__", tensor}}}); }, fails_with("may be named"));
  EXPECT_THAT([&] { round_trip({{{"\xFF", tensor}}}); }, fails_with("valid UTF-8"));
  EXPECT_TRUE(read_safetensors(path).tensors.contains("old"));
}

TEST_F(SafetensorsFile, EveryCutIsNamedAsOne) {
  round_trip({{{"a", tensor_of({f32, {2}}, "01234567")}}});
  const std::string whole = read_file(path);
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT([&] { read(whole.substr(0, size)); }, fails_with("cut off")) << size;
  }
}

TEST_F(SafetensorsFile, NamesWhatIsThereInstead) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<!doctype html>", "HTML page"},
      {{"PK\3\4\0\0\10\10rest", 12}, "ZIP archive"},
      {"Entry not found", "not a safetensors file"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT([&] { read(item.first); }, fails_with(item.second));
    EXPECT_THAT([&] { read(item.first); }, fails_with("weights.safetensors"));
  }
}

TEST_F(SafetensorsFile, RefusesABadHeaderByName) {
  const auto entry = [](const std::string& name, const std::string& shape,
                        const std::string& offsets, const std::string& dtype = "F32") {
    return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape +
           R"(,"data_offsets":)" + offsets + "}";
  };
  const std::pair<std::string, std::string> cases[] = {
      {entry("a", "[2]", "[0,8]") + "," + entry("b", "[2]", "[4,12]"), "'a' and 'b' overlap"},
      {entry("a", "[1]", "[0,4]") + "," + entry("a", "[1]", "[4,8]"), "two tensors named 'a'"},
      {entry("a", "[1000000000000]", "[0,4000000000000]"), "cut off: tensor 'a'"},
      {entry("a", "[3]", "[0,8]"), "takes 12 bytes, but its offsets span 8"},
      {entry("a", "[4294967296,4294967296]", "[0,0]"),
       "'a': its shape [4294967296, 4294967296] is too large"},
      {entry("a", "[-1]", "[0,4]"), "has -1 in its \"shape\""},
      {entry("a", "[1.5]", "[0,4]"), "has 1.5 in its \"shape\""},
      {entry("a", "[1]", "[0,18446744073709551615]"), "in its \"data_offsets\""},
      {entry("a", "[1]", "[8,4]"), "not a start and an end"},
      {entry("a", "null", "[0,4]"), "no \"shape\" list"},
      {entry("a", "[4]", "[0,4]", "F6_E2M3"), "the dtype F6_E2M3"},
      {R"("a":7)", "'a' has no \"dtype\""},
      {R"("__metadata__":[])", "not a JSON object"},
      {R"("a":)", "not valid JSON"},
      {R"("a":)" + std::string(100'000, '['), "nests over"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT([&] { read(file_of("{" + item.first + "}", std::string(16, '\0'))); },
                fails_with(item.second));
  }
}

}  // namespace
}  // namespace sinter::ir
