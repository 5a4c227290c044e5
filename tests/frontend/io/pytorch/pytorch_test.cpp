#include <sinter/safetensors.h>

#include "frontend/core/record.h"
#include "graph/io/file.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

class Weights : public ReferenceTest {
 protected:
  const std::filesystem::path files = SINTER_PYTORCH_FILES;
  TemporaryFolder folder;
};

TEST_F(Weights, PyTorchFilesOfEachFormatGiveViewsTiesAndNestedNames) {
  for (const char* name : {"checkpoint.pt", "protocol5.pt", "stream.pt"}) {
    SCOPED_TRACE(name);
    const Safetensors file = load_pytorch(files / name);
    EXPECT_TRUE(is_equal(file.at("grid"), reshape(arange(12, f32), {3, 4})));
    EXPECT_EQ(frontend::storage_of(file.at("tied")), frontend::storage_of(file.at("grid")));
    EXPECT_TRUE(holds(file.at("row"), {4}, {4, 5, 6, 7}));
    EXPECT_TRUE(holds(file.at("strided"), {2, 2}, {5, 9, 7, 11}));
    EXPECT_TRUE(holds(file.at("expanded"), {2, 2}, {8, 9, 8, 9}));
    EXPECT_TRUE(holds(file.at("scalar"), {}, {11}));
    EXPECT_TRUE(holds(file.at("empty"), {0, 4}, {}));
    EXPECT_TRUE(holds(file.at("model.weight"), {1, 2}, {2, 2}));
    EXPECT_TRUE(holds(file.at("state.7.0"), {1}, {3}));
    const std::map<std::string, std::string> notes{
        {"state.7.1.1", "0.5"},       {"epoch", "-70000"}, {"seed", "9223372036854775808"},
        {"note", "résumé"},           {"is_done", "True"}, {"arguments", "<argparse.Namespace>"},
        {"command", "<posix.system>"}};
    EXPECT_EQ(file.metadata, notes);
  }
  const Safetensors file = load_pytorch(files / "checkpoint.pt");
  const std::map<std::string, DType> dtypes{
      {"bool", boolean},  {"int8", i8},     {"int16", i16},  {"int32", i32},  {"int64", i64},
      {"uint8", u8},      {"uint16", u16},  {"uint32", u32}, {"uint64", u64}, {"float16", f16},
      {"bfloat16", bf16}, {"float32", f32}, {"float64", f64}};
  for (const auto& [name, dtype] : dtypes)
    EXPECT_TRUE(is_equal(file.at("dtypes." + name), astype(tensor({0, 1, 100}, {3}), dtype)));
}

TEST_F(Weights, ComplexNumbersLoadAndKeepTheirConjugation) {
  const auto file = load_pytorch(files / "complex.pt");
  const Tensor z = view_as_complex(tensor({{1, 2}, {3, -4}}, f32));
  EXPECT_TRUE(is_equal(file.at("z"), z));
  EXPECT_TRUE(is_equal(file.at("conjugate"), conj(z)));
  EXPECT_TRUE(is_equal(file.at("wide"), astype(z, c128)));
}

TEST_F(Weights, WhatIsNotAStateDictIsNamed) {
  EXPECT_TRUE(fails_with([&] { load_pytorch(files / "module.pt"); }, {"ReLU", "state_dict()"}));
  EXPECT_TRUE(fails_with([&] { load_pytorch(files / "sparse.pt"); }, {"'s'", "sparse"}));
  EXPECT_TRUE(fails_with([&] { load_safetensors(files / "checkpoint.pt"); }, {"load_pytorch"}));
  save_safetensors(folder / "a.bin", {{"a", ones({1})}});
  EXPECT_TRUE(fails_with([&] { load_pytorch(folder / "a.bin"); }, {"a.bin", "load_safetensors"}));
}

TEST_F(Weights, ADamagedPyTorchFileLoadsOrThrows) {
  const auto load = [&](const std::string& contents) {
    ir::write_file(folder / "damaged.pt", contents, ir::Durability::unflushed);
    load_pytorch(folder / "damaged.pt");
  };
  std::string archive = ir::read_file(files / "checkpoint.pt");
  EXPECT_TRUE(fails_with([&] { load(archive.substr(0, archive.size() / 2)); }, {"cut off"}));
  archive[archive.find("epoch")] = 'E';
  EXPECT_TRUE(fails_with([&] { load(archive); }, {"damaged"}));

  // This format has no checksums, so every byte reaches the parser.
  const std::string stream = ir::read_file(files / "stream.pt");
  int refused = 0;
  for (std::size_t at = 40; at < stream.size(); at += is_full_run() ? 1 : 7) {
    EXPECT_TRUE(fails_with([&] { load(stream.substr(0, at)); }, {"cut off"})) << at;
    std::string changed = stream;
    changed[at] = static_cast<char>(changed[at] + at % 255 + 1);
    refused += fails_with([&] { load(changed); }, {"damaged.pt"}) ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
}

TEST_F(Weights, AnIndexJoinsItsShards) {
  const Tensor shared = arange(3);
  save_safetensors(folder / "1.safetensors", {{"a.weight", shared}, {"tied.weight", shared}});
  save_safetensors(folder / "2.safetensors", {{"b", ones({2})}}, {{"format", "pt"}});
  const auto index = [&](const std::string& map) {
    ir::write_file(folder / "index.json",
                   R"({"metadata": {"total_size": 32}, "weight_map": {)" + map + "}}");
    return folder / "index.json";
  };
  const Safetensors joined =
      load_safetensors(index(R"("a.weight": "1.safetensors", "b": "2.safetensors")"));
  EXPECT_TRUE(holds(joined.at("tied.weight"), {3}, {0, 1, 2}));
  EXPECT_TRUE(holds(joined.at("b"), {2}, {1, 1}));
  EXPECT_EQ(joined.metadata, (decltype(joined.metadata){{"format", "pt"}, {"total_size", "32"}}));

  std::filesystem::copy(files / "stream.pt", folder / "1.bin");
  EXPECT_TRUE(holds(load_pytorch(index(R"("scalar": "1.bin")")).at("scalar"), {}, {11}));

  const auto refuses = [&](const std::string& map, const std::string& cause) {
    return fails_with([&] { load_safetensors(index(map)); }, {"index.json", cause});
  };
  EXPECT_TRUE(refuses(R"("b": "1.safetensors")", "tensor 'b' in '1.safetensors'"));
  EXPECT_TRUE(refuses(R"("b": "3.safetensors")", "3.safetensors"));
  EXPECT_TRUE(refuses(R"("b": "../2.safetensors")", "outside"));
  EXPECT_TRUE(refuses(R"("b": )", "not valid JSON"));
}

}  // namespace
}  // namespace sinter::tests
