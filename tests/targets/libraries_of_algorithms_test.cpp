#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include "frontend/core/lazy_node.h"
#include "frontend/ops/support/algorithm.h"
#include "frontend/viewer/explain.h"
#include "graph/support/fail.h"
#include "targets/cpu/cpu_target.h"
#include "targets/cpu/libraries/host_library.h"
#include "targets/host/host_cpu.h"
#include "tests/support/planned.h"
#include "tests/support/temporary_folder.h"
#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

/// Fills each element of a result with 100 times its number, plus the size of the matrices.
struct MarkingLibrary final : HostLibrary {
  const char* name() const override { return "Marker"; }
  bool knows(const ir::Parameters& parameters) const override {
    return std::holds_alternative<ir::MatrixParameters>(parameters);
  }
  Objection objection_to(const ir::Parameters& /*parameters*/,
                         std::span<const ir::TensorType> operands) const override {
    return operands[0].shape.elements() == 1 ? "is slower for one number" : Objection();
  }
  std::string open() const override {
    ++times_opened;
    if (!is_installed) fail("it is not installed");
    return "1.0";
  }
  void run(const SizedAlgorithm& algorithm, const AlgorithmAddresses& addresses,
           Team& team) const override {
    ++runs;
    for (const auto& [number, result] : algorithm.results) {
      auto* values = addresses.result<float>(number);
      const auto mark = static_cast<float>(100 * number + algorithm.operands[0].extent(-1));
      team.for_each(result.elements(), 1, 0, [&](std::int64_t begin, std::int64_t end, std::byte*) {
        if (fails) fail("it has failed");
        std::fill(values + begin, values + end, mark);
      });
    }
  }

  bool is_installed = true;
  bool fails = false;
  mutable int times_opened = 0;
  mutable int runs = 0;
};

/// Its body gives the sums of the rows, and twice the matrix.
tests::Tensors marked(const Tensor& x) {
  return frontend::record_algorithm(
      "marked", {x}, ir::MatrixParameters{ir::MatrixParameters::Routine::eigh}, 2,
      [](const tests::Tensors& in) { return tests::Tensors{sum(in[0], -1), 2 * in[0]}; });
}

class AlgorithmLibraries : public testing::Test {
 protected:
  struct Host {
    Host() { description.algorithm_libraries = all; }
    MarkingLibrary library;
    std::array<const schedulers::AlgorithmLibrary*, 1> all{&library};
    schedulers::DeviceDescription description = describe_host();
  };

  /// The first element of each output, for `elements` ones, on a new target with the one cache.
  std::vector<float> run(const Host& on, const sinter::Graph& graph, int elements,
                         const ir::Bindings& bindings = {}) const {
    const std::unique_ptr<Target> target = make_cpu_target(on.description, folder / "cache");
    const ir::Graph& nodes = frontend::GraphAccess::get(graph);
    const std::vector<Argument> arguments{{upload(*target, std::vector<float>(elements, 1))}};
    std::vector<float> firsts;
    for (const auto& result : target->executable_for(nodes)->run(nodes, arguments, bindings)) {
      if (result->bytes() > 0) firsts.push_back(download<float>(*target, result)[0]);
    }
    return firsts;
  }
  static sinter::Graph traced(const Shape& shape, tests::Tensors (*f)(const Tensor&) = marked) {
    return trace([&](const tests::Tensors& in) { return f(in[0]); }, {{"x", f32, shape}});
  }
  std::string said_of(const sinter::Graph& graph) const {
    const BuiltPlan built = build_plan(frontend::GraphAccess::get(graph), host.description);
    return viewer::library_text(built.report, host.description);
  }

  Host host;
  tests::TemporaryFolder folder;
  tests::DefaultDevice cpu{Device::cpu()};
};

using testing::ElementsAre;

TEST_F(AlgorithmLibraries, OneCallGivesAllResultsAtAnySize) {
  const Dim n("n", 0, 100);
  const sinter::Graph graph = traced({n, n});
  EXPECT_THAT(run(host, graph, 9, binding(n, 3)), ElementsAre(3, 103));
  const std::int64_t loaded = stats().plans_loaded;
  EXPECT_THAT(run(host, graph, 25, binding(n, 5)), ElementsAre(5, 105));
  EXPECT_EQ(stats().plans_loaded, loaded + 1);
  EXPECT_THAT(run(host, graph, 0, binding(n, 0)), ElementsAre());
  EXPECT_EQ(host.library.runs, 2);
  EXPECT_EQ(host.library.times_opened, 1);
  EXPECT_EQ(schedulers::summary_of(host.all), ", with Marker 1.0");
}

TEST_F(AlgorithmLibraries, TheyAreAskedWithinLoopsAndUnderVmap) {
  const auto mapped = [](const Tensor& x) { return vmap(marked)(x); };
  EXPECT_THAT(run(host, traced({5, 2, 2}, mapped), 20), ElementsAre(2, 102));
  EXPECT_EQ(host.library.runs, 1);
  const auto looped = [](const Tensor& x) {
    const auto step = [](const Tensor& a) { return std::pair(marked(a)[1], std::tuple()); };
    return tests::Tensors{scan(step, x, 3).first};
  };
  EXPECT_THAT(run(host, traced({2, 2}, looped), 4), ElementsAre(102));
  EXPECT_EQ(host.library.runs, 4);
}

TEST_F(AlgorithmLibraries, WhatOneObjectsToDoesNotOpenIt) {
  EXPECT_THAT(run(host, traced({1, 1}), 1), ElementsAre(1, 2));
  EXPECT_THAT(said_of(traced({1, 1})),
              testing::MatchesRegex("[^\n]* runs in Sinter's kernels, because Marker is slower for "
                                    "one number\n"));
  EXPECT_EQ(host.library.times_opened, 0);
}

TEST_F(AlgorithmLibraries, StoredPlansFollowWhatIsInstalled) {
  const sinter::Graph graph = traced({3, 3});
  host.library.is_installed = false;
  EXPECT_THAT(run(host, graph, 9), ElementsAre(3, 2));
  EXPECT_THAT(said_of(graph), testing::HasSubstr("Marker is not used: it is not installed"));
  EXPECT_EQ(schedulers::summary_of(host.all), ", without Marker");
  EXPECT_THAT(run(Host(), graph, 9), ElementsAre(3, 103));
  const std::int64_t built = stats().plans_built;
  EXPECT_THAT(run(host, graph, 9), ElementsAre(3, 2));
  EXPECT_EQ(stats().plans_built, built);
}

TEST_F(AlgorithmLibraries, AFailureOnAnyThreadIsThrown) {
  host.library.fails = true;
  EXPECT_EQ(error_from([&] { run(host, traced({64, 64}), 64 * 64); }), "it has failed");
}

TEST_F(AlgorithmLibraries, ReadingOneResultKeepsTheOthers) {
  const tests::DefaultDevice reference(Device::reference());
  const tests::Tensors results = marked(tensor({{1.0F, 2.0F}, {3.0F, 4.0F}}));
  EXPECT_THAT(results[0].to_vector<float>(), ElementsAre(3, 7));
  EXPECT_TRUE(frontend::node_of(results[1]).is_evaluated());
}

}  // namespace
}  // namespace sinter::targets
