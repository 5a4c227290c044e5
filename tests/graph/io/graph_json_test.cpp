#include "graph/io/graph_json.h"

#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "graph/io/file.h"
#include "graph/io/graph_json/literal_text.h"
#include "graph/io/safetensors.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "passes/inline_composites.h"
#include "tests/support/devices.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/test_graph.h"

namespace sinter::ir {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using tests::error_of;
using tests::Numbers;

const fs::path source_folder = SINTER_SOURCE_DIR;
const fs::path version_1 = source_folder / "tests/graph/io/graph_version_1.json";
const fs::path version_2 = source_folder / "tests/graph/io/graph_version_2.json";

std::string replaced(std::string contents, std::string_view from, std::string_view to) {
  EXPECT_THAT(contents, HasSubstr(std::string(from)));
  for (std::size_t at = 0; (at = contents.find(from, at)) != std::string::npos; at += to.size()) {
    contents.replace(at, from.size(), to);
  }
  return contents;
}

/// Has each kind of input, with `weight` tied to a second name, and two inputs without a name.
Graph with_weights(const Numbers& weight) {
  Graph graph;
  const TensorType type{f32, {weight.size()}};
  const StoragePtr stored = tests::store(f32, weight);
  const NodeId w = graph.add_input("layer.weight", InputKind::parameter, type, stored);
  graph.add_input("head.weight", InputKind::parameter, type, stored);
  const NodeId total = graph.add_input("total", InputKind::state, type, tests::store(f32, weight));
  graph.add_input("", InputKind::constant, {bf16, {}}, tests::store(bf16, {3}));
  graph.add_input("", InputKind::constant, {boolean, {0}}, tests::store(boolean, {}));
  graph.add_input("rate", InputKind::scalar, {f64, {}});
  graph.add_input("x", InputKind::argument, {u8, {Dim("n")}});
  graph.add_output("total", graph.add(Op::add, {total, w}), 2);
  return graph;
}

class GraphJson : public testing::Test {
 protected:
  Graph round_trip(const Graph& graph) {
    write_graph_json(path_, graph);
    return read_graph_json(path_).graph;
  }
  Graph load(std::string_view contents) {
    write_file(path_, contents, Durability::unflushed);
    return read_graph_json(path_).graph;
  }
  std::string error_for(std::string_view contents) {
    return error_of([&] { load(contents); });
  }
  std::string load_error() {
    return error_of([&] { read_graph_json(path_); });
  }
  Numbers saved_weight() {
    return tests::numbers_of(*read_graph_json(path_).graph.inputs[0].value, f32);
  }
  std::ptrdiff_t files() { return std::distance(fs::directory_iterator(folder_.path()), {}); }

  tests::TemporaryFolder folder_;
  fs::path path_ = folder_ / "mön modèle.json";
  fs::path weights_ = folder_ / "mön modèle.json.safetensors";
  std::string sample_ = read_file(version_1);
};

TEST_F(GraphJson, RoundTripsEveryOp) {
  for (const tests::GraphCase& each : tests::graph_cases(f32)) {
    const Graph loaded = round_trip(each.test.graph);
    EXPECT_EQ(hash_of(loaded), hash_of(each.test.graph)) << each.name;
    EXPECT_EQ(each.test.output_bytes(loaded), each.test.output_bytes(each.test.graph)) << each.name;
  }
  EXPECT_EQ(files(), 1);
}

TEST_F(GraphJson, KeepsEveryBitOfALiteral) {
  Graph graph;
  std::mt19937_64 generator(1);  // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (const DType dtype : all_dtypes) {
    if (is_complex(dtype)) continue;  // No literal is.
    std::vector values{Scalar::lowest(dtype), Scalar::highest(dtype), Scalar{dtype, 1},
                       Scalar::of(-0.0, dtype), Scalar::of(NAN, dtype)};
    if (is_floating(dtype)) {
      values.push_back({dtype, Scalar::highest(dtype).bits - 1});  // The largest finite value.
      values.push_back({dtype, Scalar::lowest(dtype).bits + 1});   // A signalling NaN.
    }
    for (int i = 0; i < 300 && dtype != boolean; ++i) {
      const std::uint64_t bits = generator();
      values.push_back(Scalar::load(dtype, &bits));
    }
    for (const Scalar value : values) graph.add(Op::literal, {}, LiteralAttributes{value});
  }
  const Graph loaded = round_trip(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    EXPECT_EQ(loaded[id].get<LiteralAttributes>().value, graph[id].get<LiteralAttributes>().value);
  }
  EXPECT_EQ(graph_json::literal_json(Scalar::of(0.1F)), "0.1");
  EXPECT_EQ(graph_json::literal_json(Scalar::of(1e-5, bf16)), "1e-05");
  EXPECT_EQ(graph_json::literal_json(Scalar::of(-0.0)), "\"-0\"");
  EXPECT_EQ(graph_json::literal_json(Scalar::highest(u64)), "\"18446744073709551615\"");
}

TEST_F(GraphJson, StillReadsVersion1) {
  tests::TestGraph g;
  g.graph = read_graph_json(version_1).graph;
  g.values = {tests::store(f32, {1, 2, 3})};
  g.bindings.bind(Dim("n", 1, 8), 3);
  EXPECT_EQ(g.evaluate(g.graph.outputs[0].node), Numbers{5.25});
  EXPECT_EQ(describe(passes::inline_composites(g.graph)[3]), "square in tête at model.cpp:12");
}

TEST_F(GraphJson, ReadsAndWritesVersion2) {
  tests::TestGraph g;
  g.graph = read_graph_json(version_2).graph;
  g.values = {tests::store(f32, {1, 2, 3, 4}), tests::store(f32, {0.25, 0, 0, 0.5})};
  // The convolution gives the rows (0, 0.5, 1) and (0.5, 1.5, 0), and the second sees both.
  const double share = 1 / (1 + std::exp((2.5 - 0.75) / std::sqrt(3.0)));
  EXPECT_THAT(g.evaluate(g.graph.outputs[0].node),
              testing::Pointwise(testing::DoubleNear(1e-6),
                                 Numbers{0, 0.5, 1, 0.5 - 0.5 * share, 1.5 - share, share}));
  write_graph_json(path_, g.graph);
  EXPECT_EQ(read_file(path_), read_file(version_2));
}

TEST_F(GraphJson, RefusesParametersThatDoNotFitTheOperands) {
  const auto expect = [&](const char* from, const char* to, const char* message) {
    EXPECT_THAT(error_for(replaced(read_file(version_2), from, to)), HasSubstr(message));
  };
  expect("\"strides\": [2]", "\"strides\": [1]", "which its attributes do not");
  expect("\"strides\": [2]", "\"strides\": [0]", "from 1 to 2^31, got 0");
  expect("\"strides\": [2]", "\"strides\": []", "each list to have an entry");
  expect("\"sizes\": [2]", "\"sizes\": [3]", "do not fit its attributes");
  expect("\"groups\": 1", "\"groups\": 0", "1 or more groups");
  expect("\"groups\": 1", "\"groups\": 2", "do not fit its attributes");
  expect("\"forward\"", "\"weight_gradient\"", "do not fit its attributes");
  expect("\"forward\"", "\"sideways\"", "one of forward, transposed");
  expect("\"convolution\"", "\"knitting\"", "\"knitting\" is unknown");
  expect(R"("kind": "convolution")", R"("kind": "gelu", "form": "erf")", "one floating operand");
}

TEST_F(GraphJson, ReadsAFileHoweverItWasSaved) {
  const Hash expected = hash_of(load(sample_));
  EXPECT_EQ(hash_of(load("\xEF\xBB\xBF" + replaced(sample_, "\n", "\r\n"))), expected);
  EXPECT_EQ(hash_of(load(replaced(sample_, "\"op\"", R"("nodes": [{"nodes": [1]}], "op")"))),
            expected);
  EXPECT_EQ(hash_of(load(replaced(sample_, "[0, 1]", "[0.0, 1e0]"))), expected);
  const std::size_t inputs = sample_.find("\n  \"inputs\"");
  const std::size_t end = sample_.rfind('}');
  EXPECT_EQ(hash_of(load("{" + sample_.substr(inputs, end - inputs) + "," +
                         sample_.substr(1, inputs - 1) + "\"weights\": null}")),
            expected);
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char latin : replaced(sample_, "ê", "\xEA")) {
    little += {latin, '\0'};
    big += {'\0', latin};
  }
  EXPECT_STREQ(load(little)[3].origin.scope, "tête");
  EXPECT_STREQ(load(big)[3].origin.scope, "tête");
}

TEST_F(GraphJson, NamesWhatCameInPlaceOfAGraph) {
  EXPECT_THAT(load_error(), HasSubstr("No such file"));
  EXPECT_THAT(error_for(""), HasSubstr("empty"));
  EXPECT_THAT(error_for("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS"));
  EXPECT_THAT(error_for("<!DOCTYPE html><html>"), HasSubstr("HTML page"));
  EXPECT_THAT(error_for("\x08\x07onnx"), HasSubstr("not JSON"));
  EXPECT_THAT(error_for(R"({"n_layer": 12})"), HasSubstr("not a graph file"));
  EXPECT_THAT(error_for(R"([{"nodes": 1}, [2]])"), HasSubstr("not a graph file"));
  EXPECT_THAT(error_for(std::string(100'000, '[')), HasSubstr("levels deep"));
  for (std::size_t length = 1; length <= sample_.rfind('}'); length += 7) {
    ASSERT_THAT(error_for(sample_.substr(0, length)), HasSubstr("cut off")) << length;
  }
}

TEST_F(GraphJson, NamesEachFault) {
  const auto expect = [&](const char* from, const char* to, const char* message) {
    EXPECT_THAT(error_for(replaced(sample_, from, to)), HasSubstr(message));
  };
  expect("\"version\": 1", "\"version\": 3", "format version 3");
  expect("\"version\": 1", R"("version": 1, "version": 1)", "\"version\" is repeated");
  expect("\"version\": 1,", "\"version\": 1", "not valid JSON: parse error at line 4");
  expect("ê", "\xEA", "not valid UTF-8");
  expect("\"pad\"", "\"knit\"", "node 2: the op \"knit\" is unknown");
  expect("\"id\": 4", "\"id\": 7", "node 4: expected its position");
  expect("[0, 1]", "[0, 2]", "operand 2 is not an earlier node");
  expect("[0, 1]", "[0, -1]", "in range for \"operands\", got -1");
  expect("\"before\"", "\"front\"", "node 2: \"before\" is missing");
  expect("\"after\": [0]", "\"after\": [1]", "gives f32[n + 2], but the file says f32[n + 1]");
  expect("\"n - 1\"", "\"m - 1\"", "m is not a declared symbol");
  expect("\"sum\"", "\"mean\"", "expected one of sum, product");
  expect("0.5", "\"half\"", "expected a value of f32");
  expect("\"body\": 0", "\"body\": 1", "an earlier body");
  expect("\"node\": 1", "\"node\": 9", "body 0: output 0: there is no node 9");
  expect("\"index\": 0", "\"index\": 1", "input");
  expect("\"low\": 1", "\"low\": 9", "symbol 0");
  EXPECT_THAT(error_for(replaced(replaced(sample_, "f32", "i8"), "0.5", "128")),
              HasSubstr("value of i8"));
}

TEST_F(GraphJson, KeepsStoredValuesBesideIt) {
  const Graph graph = with_weights({1, 2});
  const Graph loaded = round_trip(graph);
  EXPECT_EQ(hash_of(loaded), hash_of(graph));
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    EXPECT_EQ(loaded.inputs[i].name, graph.inputs[i].name);
  }
  EXPECT_EQ(loaded.inputs[0].value, loaded.inputs[1].value);
  EXPECT_EQ(tests::numbers_of(*loaded.inputs[3].value, bf16), Numbers{3});
  EXPECT_TRUE(read_safetensors(weights_).tensors.contains("layer.weight"));
  round_trip(loaded);  // Over the very file that it is mapped from.
  EXPECT_EQ(saved_weight(), (Numbers{1, 2}));
  EXPECT_EQ(files(), 2);
}

TEST_F(GraphJson, FollowsALinkToItsWeights) {
  round_trip(with_weights({1, 2}));
  const tests::TemporaryFolder elsewhere;
  fs::create_symlink(path_, elsewhere / "latest.json");
  write_graph_json(elsewhere / "latest.json", with_weights({3, 4}));
  EXPECT_EQ(saved_weight(), (Numbers{3, 4}));
  EXPECT_NO_THROW(read_graph_json(elsewhere / "latest.json"));
}

TEST_F(GraphJson, NamesMissingOrMismatchedWeights) {
  round_trip(with_weights({1, 2}));
  const std::string old = read_file(path_);
  round_trip(with_weights({3, 4}));
  EXPECT_THAT(error_for(old), HasSubstr(weights_.string() + "', was not saved with it"));
  const std::string unchecked = replaced(old, "\"id\": \"", "\"old id\": \"");
  load(unchecked);
  EXPECT_EQ(saved_weight(), (Numbers{3, 4}));
  EXPECT_THAT(error_for(replaced(unchecked, "layer.", "other.")),
              HasSubstr("no tensor 'other.weight'"));
  EXPECT_THAT(error_for(replaced(unchecked, "bf16", "f16")), HasSubstr("expected f16[]"));
  for (const char* outside : {"\"../mön", "\"/mön", "\"sub/mön"}) {
    EXPECT_THAT(error_for(replaced(old, "\"mön", outside)), HasSubstr("in the same folder"));
  }
  fs::remove(weights_);
  EXPECT_THAT(error_for(old), HasSubstr(weights_.string() + "', is missing"));
}

TEST_F(GraphJson, AFailedSaveLeavesTheOldPair) {
  round_trip(with_weights({1, 2}));
  Graph misnamed = with_weights({3, 4});
  misnamed.outputs[0].name = "caf\xE9";
  EXPECT_THAT(error_of([&] { write_graph_json(path_, misnamed); }), HasSubstr("not valid UTF-8"));

  // A limit on the size of files stands in for a full disk: first for the JSON, then the weights.
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  for (const rlim_t bytes : {100, 10'000}) {
    const rlimit tight{bytes, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    const std::string message =
        error_of([&] { write_graph_json(path_, with_weights(Numbers(10'000, 5))); });
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_THAT(message, HasSubstr("too large"));
  }
  EXPECT_EQ(saved_weight(), (Numbers{1, 2}));
  EXPECT_EQ(files(), 2);
}

TEST_F(GraphJson, KeepsToItsSchema) {
  std::vector<std::string> command{"jsonschema", source_folder / "docs/graph.schema.json"};
  const auto add = [&](const Graph& graph, const GraphNotes& notes) {
    const fs::path path = folder_ / text("{}.json", command.size());
    write_graph_json(path, graph, notes);
    command.insert(command.end(), {"--instance", path});
  };
  for (const tests::GraphCase& each : tests::graph_cases(f32)) add(each.test.graph, {});
  add(load(sample_), {});
  add(read_graph_json(version_2).graph, {});
  command.insert(command.end(), {"--instance", version_1});
  const FusedGroup group{{7}, {0, 2}, {7}, "pointwise", {{"lanes", "8"}}};
  add(with_weights({1}), {Stage::fused, "cpu", {group, group}, {{0, 1, "a cycle"}}});

  std::vector<char*> arguments(command.size() + 1, nullptr);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  pid_t child = 0;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0) {
    GTEST_SKIP() << "the jsonschema program is not installed";
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(GraphJson, RoundTripsADeepGraph) {
  Graph graph;
  const NodeId x = graph.add_input("x", InputKind::argument, {f32, {2}});
  NodeId total = x;
  for (int i = tests::is_full_run() ? 1'000'000 : 20'000; i > 0; --i) {
    total = graph.add(Op::add, {total, x}, {}, {{"deep.cpp", 7}, "add"});
  }
  graph.add_output("total", total);
  EXPECT_EQ(hash_of(round_trip(graph)), hash_of(graph));
}

}  // namespace
}  // namespace sinter::ir
