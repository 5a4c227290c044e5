#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "targets/cache/modules.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Json = nlohmann::json;

class Cli : public ReferenceTest {
 protected:
  Cli() {
    const Dim batch("batch", 1);
    save_graph(trace([&](const Tensor& x, const Tensor& rows) { return model(x, rows); },
                     {{"x", f32, {batch, 4}}, {"rows", i64, {batch}}},
                     {.output_names = {"scores", "halves"}}),
               folder / "my model.json");
    save_npy(folder / "x.npy", x);
    save_npy(folder / "rows.npy", rows);
  }

  Tensors model(const Tensor& values, const Tensor& chosen) const {
    return {values + take(table, chosen, 0), astype(values, bf16)};
  }

  static std::string program() { return "'" + targets::own_folder() + "/../bin/sinter'"; }
  Outcome sinter(const std::string& arguments, const std::string& variables = "") const {
    return run_in(folder.path(), "SINTER_DEVICE= " + variables + " " + program() + " " + arguments);
  }
  std::string succeeds(const std::string& arguments, const std::string& variables = "") const {
    const Outcome outcome = sinter(arguments, variables);
    EXPECT_EQ(outcome.status, 0) << arguments;
    EXPECT_EQ(outcome.errors, "");
    return outcome.output;
  }
  /// Gives the message.
  std::string fails(int status, const std::string& arguments,
                    const std::string& variables = "") const {
    const std::string before = run_in(folder.path(), "ls -AR").output;
    const Outcome outcome = sinter(arguments, variables);
    EXPECT_EQ(outcome.status, status) << arguments;
    EXPECT_EQ(outcome.output, "");
    EXPECT_EQ(run_in(folder.path(), "ls -AR").output, before);
    return outcome.errors;
  }
  Json json_in(const std::string& name) const { return Json::parse(ir::read_file(folder / name)); }
  void expect_right_outputs() const {
    const std::map<std::string, Tensor> outputs = load_npz(folder / "out.npz");
    EXPECT_TRUE(is_equal(outputs.at("scores"), model(x, rows)[0]));
    EXPECT_TRUE(is_equal(outputs.at("halves"), x));
    std::filesystem::remove(folder / "out.npz");
  }
  void expect_run_on(Device device) const {
    succeeds(run + "-o out.npz --stats stats.json --threads 2 --device " + to_string(device));
    expect_right_outputs();
    EXPECT_EQ(json_in("stats.json")["device"], to_string(device));
    EXPECT_EQ(json_in("stats.json")["kernels_launched"] > 0, device != Device::reference());
  }

  TemporaryFolder folder;
  const Tensor table = small_integers({5, 4});
  const Tensor x = small_integers({3, 4}, f32, 2);
  const Tensor rows = tensor(std::vector<std::int64_t>{4, 0, 2});
  const std::string inputs = " --input x=x.npy --input rows=rows.npy ";
  const std::string run = "run 'my model.json'" + inputs;
};

TEST_F(Cli, RunsAModelOnCuda) {
  if (!is_available(Device::cuda())) GTEST_SKIP() << "needs an NVIDIA GPU";
  expect_run_on(Device::cuda());
}

TEST_F(Cli, RunsAModelAndCountsItsKernels) {
  expect_run_on(Device::reference());
  expect_run_on(Device::cpu());
  EXPECT_TRUE(json_in("stats.json").contains("arena_bytes"));
  EXPECT_THAT(succeeds(run), AllOf(HasSubstr("scores =\n"), HasSubstr("halves =\n")));

  save_npz(folder / "all.npz", {{"x", x}, {"rows", rows}, {"other", x}});
  for (const char* given : {"--input all.npz", "-i x=all.npz -i rows=rows.npy --dim batch=3"}) {
    succeeds(std::string("run ") + given + " 'my model.json' -o out.npz");
    expect_right_outputs();
  }
}

TEST_F(Cli, AnswersABadInputWithAllThatTheModelTakes) {
  save_npy(folder / "wide.npy", zeros({3, 5}));
  save_npy(folder / "short.npy", zeros({2, 4}));
  save_npy(folder / "double.npy", zeros({3, 4}, f64));
  for (const auto& [given, cause] : std::map<std::string, std::string>{
           {"", "the input x is missing"},
           {"-i y=x.npy", "no input named y"},
           {"-i x=wide.npy", "x is f32[3, 5], not f32[3, 4]"},
           {"-i x=double.npy", "x is f64[3, 4], not f32[batch, 4]"},
           {"-i x=short.npy", "rows is i64[3], but batch is 2 elsewhere"},
           {"-i x=x.npy --dim batch=1..2", "batch cannot be 3"}}) {
    EXPECT_THAT(
        fails(1, "run 'my model.json' -o out.npz -i rows=rows.npy " + given),
        AllOf(HasSubstr(cause), HasSubstr("x: f32[batch, 4]"), HasSubstr("rows: i64[batch]")));
  }
}

TEST_F(Cli, AFailedCommandNamesTheCauseAndWritesNothing) {
  save_npy(folder / "far.npy", rows + 1);
  ir::write_file(folder / "out.npz", "earlier");
  EXPECT_THAT(fails(1, "run 'my model.json' -i x=x.npy -i rows=far.npy -o out.npz --stats s.json"),
              HasSubstr("index 5 is out of range"));
  EXPECT_THAT(fails(1, run + "-o out.npz --stats absent/s.json"), HasSubstr("absent/s.json"));
  EXPECT_THAT(fails(1, run + "-o absent/out.npz --stats s.json"), HasSubstr("absent/out.npz"));
  EXPECT_THAT(fails(1, run + "-o out.npy"), HasSubstr("2 outputs"));
  EXPECT_THAT(fails(1, run + "-o out.npz --device cuda:99"), HasSubstr("cuda:99"));
  EXPECT_THAT(fails(1, run + "--dim length=3"), HasSubstr("no such dimension; it has batch"));
  EXPECT_THAT(fails(1, run + "--dim batch=0..9"), HasSubstr("batch from 1 up"));
  EXPECT_THAT(fails(1, "run absent.json"), HasSubstr("absent.json"));
  EXPECT_THAT(fails(1, "compile 'my model.json' -o library"), HasSubstr("--dim batch=LOW..HIGH"));
  EXPECT_EQ(ir::read_file(folder / "out.npz"), "earlier");
}

TEST_F(Cli, TakesNoOrdersFromTheNamesInAModel) {
  Json graph = json_in("my model.json");
  for (Json& output : graph["outputs"]) output["name"] = "a\x1b[2J";
  ir::write_file(folder / "my model.json", graph.dump());
  EXPECT_THAT(succeeds(run), HasSubstr("a [2J =\n"));
  EXPECT_THAT(fails(1, run + "-o out.npz"), HasSubstr("two outputs are named \"a [2J\""));
}

TEST_F(Cli, TakesNoCacheFromTheWorkingFolder) {
  ir::write_file(folder / "sinter.toml", "cache_dir = 'planted'");
  EXPECT_THAT(fails(1, run), AllOf(HasSubstr("sinter.toml:1: cache_dir"), HasSubstr("holds code")));
  EXPECT_THAT(succeeds("cache info", "SINTER_CACHE_DIR= SINTER_CONFIG=sinter.toml"),
              HasSubstr("planted"));
}

TEST_F(Cli, TellsWrongUsageApartAndHasHelp) {
  for (const auto& [arguments, cause] :
       std::map<std::string, std::string>{{"", "compile"},
                                          {"frobnicate", "no command or option frobnicate"},
                                          {"run", "MODEL is required"},
                                          {"run m --bogus", "--bogus"},
                                          {"run m --dim batch", "NAME=LOW..HIGH"},
                                          {"run m --dim batch=3..x", "NAME=LOW..HIGH"},
                                          {"run m --threads 0", "--threads"},
                                          {"run m --device tpu", "tpu"},
                                          {"export m -o o --stage cooked", "cooked"},
                                          {"compile m -o o --cpu z80", "aarch64"},
                                          {"compile m -o o --os dos", "windows or macos"},
                                          {"compile -o o", "MODEL or --entry"},
                                          {"cache", "sinter cache --help"}}) {
    EXPECT_THAT(fails(2, arguments), HasSubstr(cause));
  }
  EXPECT_EQ(succeeds("--version"), "sinter " SINTER_VERSION "\n");
  EXPECT_THAT(succeeds("compile --help"), AllOf(HasSubstr("wasm32"), HasSubstr("Example")));
  EXPECT_THAT(succeeds("devices --help"), HasSubstr("sinter devices"));
  EXPECT_THAT(succeeds("devices", "SINTER_THREADS=3"),
              AllOf(HasSubstr("3 threads"), HasSubstr("cuda"), HasSubstr("reference")));
}

TEST_F(Cli, BenchMakesUpWhatIsNotGiven) {
  const Json report = Json::parse(succeeds("bench 'my model.json' -i x=x.npy --json --seconds 0"));
  EXPECT_GT(report["median_us"], 0);
  EXPECT_GT(report["first_result_s"], 0);
  EXPECT_EQ(report["dims"]["batch"], 3);
  EXPECT_THAT(succeeds("bench 'my model.json' --seconds 0"), HasSubstr("batch = 1"));
}

TEST_F(Cli, BuildsAValueIntoAGraphFile) {
  succeeds("run 'my model.json' -i x.npy --value rows=rows.npy -o out.npz");
  expect_right_outputs();
  succeeds("export 'my model.json' --value rows=rows.npy -o again.json");
  EXPECT_EQ(succeeds("info again.json"),
            "inputs\n  x: f32[3, 4]\noutputs\n  scores: f32[3, 4]\n  halves: bf16[3, 4]\n");
  EXPECT_THAT(fails(1, "info 'my model.json' --value rows=x.npy"),
              HasSubstr("rows to be i64[3], got f32[3, 4]"));
  EXPECT_THAT(fails(2, "info 'my model.json' --value rows"), HasSubstr("NAME=FILE"));
}

TEST_F(Cli, ExportsEachStageSoThatItRunsAgain) {
  for (const std::string stage : {"traced", "optimized", "fused"}) {
    succeeds("export 'my model.json' -o again.json --dim batch=3 --stage " + stage);
    EXPECT_EQ(json_in("again.json")["stage"], stage);
    EXPECT_EQ(load_graph(folder / "again.json").inputs()[0].shape, Shape({3, 4}));
    succeeds("run again.json -o out.npz" + inputs);
    expect_right_outputs();
  }
}

TEST_F(Cli, CompilesALibraryWithNoCompilerOnThePath) {
  succeeds(
      "compile 'my model.json' --entry 'again=my model.json' -o . --name net --dim batch=1..8 "
      "--cpu baseline --threads 5",
      "PATH=");
  const Outcome outcome = build_and_run(Platform::native(), folder, R"(
    #include <stdio.h>
    #include "net.h"
    int main(void) {
      _Alignas(64) static char arena[net_ARENA_BYTES];
      net_context context = {0};
      context.arena = arena;
      float x[4] = {10}, y[4];
      const int64_t row = 4;
      uint16_t halves[4];
      if (net_run(&context, 1, x, &row, y, halves) || net_again(&context, 1, y, &row, x, halves)) return 1;
      printf("%g %d %d", x[0], net_THREADS, net_run_MAX_batch);
    })");
  EXPECT_EQ(outcome.output, std::to_string(10 + 2 * table[{4, 0}].item<int>()) + " 5 8");
}

TEST_F(Cli, APackedCacheSparesAnotherMachineFromCompiling) {
  const std::string own = "SINTER_CACHE_DIR=cache";
  EXPECT_THAT(fails(1, "cache pack -o model.pack", own), HasSubstr("nothing to pack"));
  succeeds(run + "--stats stats.json --threads 2", own);
  const int compiled = json_in("stats.json")["kernels_compiled"];
  ASSERT_GT(compiled, 0);
  EXPECT_THAT(succeeds("cache info", own), HasSubstr("entries  " + std::to_string(compiled + 1)));
  succeeds("cache pack -o model.pack", own);
  ir::write_file(folder / "cache/notes.txt", "not ours");
  succeeds("cache clear", own);
  EXPECT_THAT(succeeds("cache info", own), HasSubstr("entries  0"));
  EXPECT_TRUE(std::filesystem::exists(folder / "cache/notes.txt"));

  succeeds(run + "-o out.npz --stats stats.json --threads 5",
           own + " SINTER_CACHE_PACK=model.pack");
  expect_right_outputs();
  EXPECT_EQ(json_in("stats.json")["kernels_compiled"], 0);

  run_in(folder.path(), "head -c -1 model.pack >short.pack");
  EXPECT_THAT(fails(1, run, own + " SINTER_CACHE_PACK=short.pack"),
              AllOf(HasSubstr("SINTER_CACHE_PACK"), HasSubstr("cut off")));
  EXPECT_TRUE(fails_with([&] { use_cache_pack(folder / "x.npy"); }, {"x.npy", "not a cache pack"}));
}

TEST_F(Cli, TunesAModelAndRefusesANewerTuningFile) {
  const std::string file = "SINTER_TUNING_FILE=winners.json";
  EXPECT_THAT(succeeds("tune 'my model.json' --seconds 0.5 --threads 2" + inputs, file),
              AllOf(HasSubstr("times as fast"), HasSubstr("winners.json")));
  EXPECT_EQ(json_in("winners.json")["version"], 1);
  succeeds(run + "-o out.npz --threads 2", file);
  expect_right_outputs();

  EXPECT_THAT(fails(2, "tune 'my model.json' --seconds -1", file), HasSubstr("--seconds"));
  EXPECT_THAT(fails(1, "tune 'my model.json' --device reference", file), HasSubstr("reference"));
  ir::write_file(folder / "winners.json", R"({"format": "sinter-tuning", "version": 7})");
  EXPECT_THAT(fails(1, run, file), AllOf(HasSubstr("winners.json"), HasSubstr("version 7")));
}

}  // namespace
}  // namespace sinter::tests
