#include <gmock/gmock.h>

#include "graph/support/fail.h"
#include "tests/support/found_size_cases.h"
#include "tests/targets/aot/c_program.h"

namespace sinter::tests {
namespace {

using ::testing::HasSubstr;

class FoundSizesAheadOfTime : public PlatformTest {
 protected:
  /// With `most` as the bound of each found size that has none.
  static Graph bounded(const std::function<Tensors(const Tensor&)>& f, const Dim& length,
                       int most) {
    const Graph graph = trace([&](const Tensors& in) { return f(in[0]); }, {{"x", f32, {length}}});
    std::map<std::string, Dim> bounds;
    for (const Dim& size : graph.found_sizes()) {
      if (size.upper_bound() > most)
        bounds[to_string(size)] = Dim(to_string(size), size.lower_bound(), most);
    }
    return graph.with_dims(bounds);
  }
};
SINTER_ON_EVERY_PLATFORM(FoundSizesAheadOfTime);

TEST_P(FoundSizesAheadOfTime, OutputsHaveTheirTrueExtents) {
  const DefaultDevice reference(Device::reference());
  std::vector<FoundSizeCase> cases = found_size_cases();
  // The runtime is the same everywhere, so other processors compile only a few.
  if (GetParam().name != "native" && !GetParam().is_gpu()) {
    std::erase_if(cases, [](const FoundSizeCase& each) {
      return each.name != "nonzero_of_matrix" && each.name != "loop_that_grows";
    });
  }
  std::vector<EntryPoint> entry_points;
  entry_points.reserve(cases.size());
  for (const FoundSizeCase& each : cases)
    entry_points.push_back({each.name, bounded(each.f, Dim("n", 0, 12), 200)});
  Platform platform = GetParam();
  if (platform.name == "native") platform.options.cpu = Cpu::baseline;
  CProgram program(platform, entry_points);

  std::vector<std::pair<std::string, Tensors>> expected;
  for (const FoundSizeCase& each : cases) {
    for (const int length : {0, 7, 12}) {
      for (const Tensor& x : found_size_inputs(length)) {
        program.call(each.name, {{"n", length}}, {x});
        expected.emplace_back(each.name, each.f(x));
      }
    }
  }
  const std::vector<Tensors> results = program.run();
  ASSERT_EQ(results.size(), expected.size());
  for (std::size_t call = 0; call < results.size(); ++call) {
    const auto& [name, outputs] = expected[call];
    for (std::size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(is_close(results[call][i], outputs[i], {1e-5, 1e-5})) << name << ", result " << i;
  }
}

TEST_P(FoundSizesAheadOfTime, ASizePastItsBoundIsAStatusAndOverrunsNothing) {
  const DefaultDevice reference(Device::reference());
  const auto doubling = [](const Tensor& x) {
    const auto is_small = [](const Tensor& now) { return sum(now) < 100; };
    return Tensors{
        while_loop(is_small, [](const Tensor& now) { return concatenate({now, now}, 0); }, x)};
  };
  const auto counting = [](const Tensor& x) {
    return Tensors{arange(to_dim(astype(x[0], i64), {.most = 3}))};
  };
  const auto selecting = [](const Tensor& x) { return Tensors{positives(x)}; };
  CProgram program(GetParam(), {{"few", bounded(selecting, 4, 2)},
                                {"doubling", bounded(doubling, 1, 16)},
                                {"counting", bounded(counting, 1, 100)}});
  program.call_in_vain("few", {ones({4})});
  program.call_in_vain("doubling", {tensor({6.0F})});
  program.call_in_vain("counting", {tensor({4.0F})});
  program.call("few", {}, {tensor({0.0F, 5.0F, 0.0F, 6.0F})});
  program.call("doubling", {}, {tensor({7.0F})});

  const std::vector<Tensors> results = program.run();
  EXPECT_TRUE(holds(results[0][0], {2}, {5, 6}));
  EXPECT_TRUE(is_equal(results[1][0], full({16}, 7.0F)));
  EXPECT_THAT(program.failures(),
              ::testing::MatchesRegex(".* at found_size_cases.h.*is not from 0 to 2\n"
                                      "while_loop at .*is not from [01] to 16\n"
                                      "to_dim at .*3\n"));
}

TEST(FoundSizesInALibrary, TheHeaderSaysHowMuchRoomAnOutputNeeds) {
  const DefaultDevice cpu(Device::cpu());
  const TemporaryFolder folder;
  const Graph graph = trace([](const Tensor& x) { return argwhere(x); },
                            {{"x", f32, {Dim("n", 1, 50), 3}}}, {.output_names = {"where"}});
  const LibraryFiles files = write_library(graph, folder.path(), "model", {.cpu = Cpu::baseline});
  EXPECT_THAT(ir::read_file(files.header), HasSubstr("with room for 6*n elements"));
  const Outcome outcome = build_and_run(Platform::native(), folder, R"(
    #include <stdalign.h>
    #include "model.h"
    alignas(64) char arena[model_ARENA_BYTES];
    int main(void) {
      const model_context context = {.arena = arena};
      const float x[] = {0, 1, 0, 0, 0, 1};
      int64_t where[model_run_ELEMENTS_out_where], extents[2];
      if (model_run(&context, 2, x, where, extents)) return 1;
      printf("%d: %d by %d, last %d\n", model_run_ELEMENTS_out_where, (int)extents[0],
             (int)extents[1], (int)where[3]);
      puts(model_message(model_run(&context, 2, x, where, NULL)));
      printf("%d", model_KIND(model_run(&context, 2, x, where, where + 11)) == model_OVERLAP);
    })");
  EXPECT_EQ(outcome.output,
            "300: 2 by 2, last 2\nthe place for the extents of where is a null pointer\n1");
}

TEST(FoundSizesInALibrary, OneWithoutABoundIsRefusedByName) {
  const DefaultDevice cpu(Device::cpu());
  const Graph graph =
      trace([](const Tensor& x) { return arange(to_dim(x, {.name = "steps"})); }, {{"x", i64, {}}});
  EXPECT_TRUE(fails_with([&] { write_library(graph, TemporaryFolder().path(), "model"); },
                         {"steps", "no upper bound", "--dim"}));
}

}  // namespace
}  // namespace sinter::tests
