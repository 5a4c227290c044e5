#include <sinter/data.h>
#include <sinter/graph_file.h>
#include <sinter/npy.h>
#include <sinter/safetensors.h>
#include <sinter/trace.h>
#include <sys/stat.h>
#include <zlib.h>

#include "graph/io/file.h"
#include "graph/support/bytes.h"
#include "graph/support/fail.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

std::string repeated(const std::string& part, int count) {
  std::string whole;
  while (count-- > 0) whole += part;
  return whole;
}

std::string npy_of(const std::string& extents) {
  const std::string header = "{'descr': '<f4', 'fortran_order': True, 'shape': (" + extents + ")}";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header;
}

/// A ZIP archive of one member, which says that it unpacks to `claimed` bytes.
std::string archive_of(const std::string& name, const std::string& data, std::uint16_t method,
                       std::uint32_t claimed) {
  std::string entry = "\x14\0\0\0"s;
  append(entry, method);
  entry += "\0\0\x21\0"s;
  append(entry, static_cast<std::uint32_t>(
                    crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size())));
  append(entry, static_cast<std::uint32_t>(data.size()));
  append(entry, claimed);
  append(entry, static_cast<std::uint32_t>(name.size()));
  const std::string member = "PK\3\4" + entry + name + data;
  const std::string directory = "PK\1\2\x14\0"s + entry + std::string(14, '\0') + name;
  std::string end = "PK\5\6\0\0\0\0\1\0\1\0"s;
  append(end, static_cast<std::uint32_t>(directory.size()));
  append(end, static_cast<std::uint32_t>(member.size()));
  return member + directory + end + "\0\0"s;
}

/// PyTorch's older format, with the storage "0" of one float if `pickle` uses it.
std::string stream_of(const std::string& pickle) {
  const std::string start = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N." + pickle + ".";
  if (pickle.find("storage") == std::string::npos) return start + "].";
  return start + "]U\1" + "0a.\1\0\0\0\0\0\0\0\0\0\x80\x3F"s;
}

/// A view of that storage, whose strides are all 0.
std::string expanded(const std::vector<std::int32_t>& extents) {
  std::string pickle =
      "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\nU\1"s + "0NK\1tQK\0("s;
  for (const std::int32_t extent : extents) append(pickle += 'J', extent);
  return stream_of(pickle + "t(" + repeated("K\0"s, static_cast<int>(extents.size())) + "ttR");
}

class FileLimits : public ReferenceTest {
 protected:
  fs::path file(const std::string& contents) const {
    ir::write_file(folder / "file", contents, ir::Durability::unflushed);
    return folder / "file";
  }

  TemporaryFolder folder;
};

TEST_F(FileLimits, EveryFormatHasTheSameGreatestRank) {
  const auto refuses = [](const std::function<void()>& load) {
    return fails_with(load, {"file'", "17 axes; at most 16"});
  };
  EXPECT_TRUE(refuses([&] { load_npy(file(npy_of(repeated("1,", 17)) + "four")); }));
  EXPECT_TRUE(refuses([&] { load_pytorch(file(expanded(std::vector(17, 1)))); }));
  EXPECT_TRUE(
      refuses([&] { data::load_idx(file("\0\0\x08\x11"s + repeated("\0\0\0\1"s, 17) + "x")); }));
  const std::string header =
      R"({"a":{"dtype":"U8","data_offsets":[0,1],"shape":[1)" + repeated(",1", 16) + "]}}";
  std::string length;
  append(length, header.size());
  EXPECT_TRUE(refuses([&] { load_safetensors(file(length + header + "x")); }));
  EXPECT_EQ(load_npy(file(npy_of(repeated("1,", 16)) + "four")).rank(), 16);
}

TEST_F(FileLimits, TheStridesOfAnEmptyTensorMustFitToo) {
  EXPECT_TRUE(
      fails_with([&] { load_npy(file(npy_of("0, 4294967296, 4294967296"))); }, {"too large"}));
  EXPECT_TRUE(
      fails_with([&] { data::load_idx(file("\0\0\x08\x04\0\0\0\0"s + std::string(12, '\xFF'))); },
                 {"too large"}));
}

TEST_F(FileLimits, AnArchiveIsNotBelievedAboutItsSizes) {
  const std::string small = npy_of("1,") + "four";
  EXPECT_EQ(load_npz(file(archive_of("a.npy", small, 0, small.size()))).at("a").shape(), Shape{1});
  const std::string large = npy_of("1000000000,");
  constexpr std::uint16_t deflated = 8;
  EXPECT_TRUE(fails_with([&] { load_npz(file(archive_of("a.npy", large, 0, 4'100'000'000))); },
                         {"'a.npy' is damaged"}));
  EXPECT_TRUE(
      fails_with([&] { load_npz(file(archive_of("a.npy", large, deflated, 4'100'000'000))); },
                 {"would unfold"}));
  EXPECT_TRUE(fails_with(
      [&] { load_pytorch(file(archive_of("a/data.pkl", "N.", deflated, 4'100'000'000))); },
      {"would unfold"}));
}

TEST_F(FileLimits, AShortPickleCannotFillMemory) {
  EXPECT_TRUE(holds(load_pytorch(file(expanded({3}))).at("tensor"), {3}, {1, 1, 1}));
  EXPECT_TRUE(
      fails_with([&] { load_pytorch(file(expanded({1 << 16, 1 << 16}))); }, {"would unfold"}));
  // Each tuple holds the one before it twice.
  EXPECT_TRUE(fails_with([&] { load_pytorch(file(stream_of("N" + repeated("2\x86", 40)))); },
                         {"would unfold"}));
  const std::string pairs = "(NN\x86" + std::string(20'000, '2') + "t";
  const std::string dictionary =
      "ccollections\nOrderedDict\n(" + pairs + std::string(20'000, '2') + "tR";
  EXPECT_TRUE(fails_with([&] { load_pytorch(file(stream_of(dictionary))); }, {"would unfold"}));
}

TEST_F(FileLimits, ANameCannotLeadOutOfAnArchive) {
  for (const char* name : {"../a", "a/../../b", "..\\a"})
    EXPECT_TRUE(fails_with([&] { save_npz(folder / "a.npz", {{name, ones({1})}}); }, {name}));
  EXPECT_TRUE(
      fails_with([&] { save_npz(folder / "a.npz", {{std::string(70'000, 'a'), ones({})}}); },
                 {"65531 bytes"}));
  save_npz(folder / "a.npz", {{"/layer/..a", ones({1})}});
  EXPECT_TRUE(load_npz(folder / "a.npz").contains("/layer/..a"));
}

/// A graph file and an index of shards, which both name the file `weights`.
class NamedFiles : public ReferenceTest {
 protected:
  NamedFiles() {
    fs::create_directories(model);
    const Tensor w = tensor({2.0F, 3.0F});
    save_graph(trace([&](const Tensor& x) { return x * w; }, {{"x", f32, {2}}},
                     {.parameters = {{"w", w}}}),
               model / "g.json");
    ir::write_file(model / "index.json", R"({"weight_map": {"w": "g.json.safetensors"}})");
  }

  void expect_loaded() const {
    EXPECT_TRUE(holds(load_graph(model / "g.json")({ones({2})})[0], {2}, {2, 3}));
    EXPECT_TRUE(holds(load_safetensors(model / "index.json").at("w"), {2}, {2, 3}));
  }
  void expect_refused(const std::string& cause) const {
    EXPECT_TRUE(fails_with([&] { load_graph(model / "g.json"); }, {cause}));
    EXPECT_TRUE(fails_with([&] { load_safetensors(model / "index.json"); }, {cause}));
  }
  static void leave_link(const fs::path& path, const fs::path& moved) {
    fs::create_directories(moved.parent_path());
    fs::rename(path, moved);
    fs::create_symlink(moved.lexically_relative(path.parent_path()), path);
  }

  TemporaryFolder folder;
  const fs::path model = folder / "mön modèle";
  const fs::path weights = model / "g.json.safetensors";
};

TEST_F(NamedFiles, ALinkMayLeadFurtherIn) {
  leave_link(weights, model / "inner/blob");
  expect_loaded();
}

TEST_F(NamedFiles, ALinkMayNotLeadOut) {
  leave_link(weights, folder / "mön modèle 2/blob");
  expect_refused("outside the model's folder");
}

TEST_F(NamedFiles, ADownloadCacheKeepsAllAsLinksIntoOneFolder) {
  for (int number = 0; const fs::path& path : {weights, model / "g.json", model / "index.json"})
    leave_link(path, folder / text("blobs/{}", number++));
  expect_loaded();
}

TEST_F(NamedFiles, APipeIsNotWaitedFor) {
  fs::remove(weights);
  ASSERT_EQ(mkfifo(weights.c_str(), 0600), 0);
  expect_refused("not a regular file");
}

TEST_F(NamedFiles, AnIndexMayBeUtf16) {
  std::string wide = "\xFF\xFE";
  for (const char each : ir::read_file(model / "index.json")) wide += {each, '\0'};
  ir::write_file(model / "index.json", wide);
  expect_loaded();
}

}  // namespace
}  // namespace sinter::tests
