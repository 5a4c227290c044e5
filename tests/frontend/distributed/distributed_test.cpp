#include <dlfcn.h>
#include <sinter/distributed.h>
#include <sinter/sinter.h>

#include <csignal>

#include "frontend/core/graph_access.h"
#include "frontend/distributed/collectives.h"
#include "targets/host/host_cpu.h"
#include "targets/plan/build_plan.h"
#include "tests/support/compare.h"
#include "tests/support/ranks.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

namespace dist = distributed;
using dist::Reduction;
using frontend::Collectives;

/// These hold for any number of ranks. They run alone, and the `Job` tests run them under mpirun.
class Ranks : public DeviceTest {
 protected:
  /// What `value(rank)` gives for each rank, stacked.
  Tensor of_all(const std::function<Tensor(int)>& value) const {
    Tensors all(size);
    for (int each = 0; each < size; ++each) all[each] = value(each);
    return stack(all);
  }

  const int rank = dist::rank();
  const int size = dist::world_size();
  /// Unlike the public functions, these reach the device also when alone. On CUDA that is NCCL.
  const Collectives job{size};
};
INSTANTIATE_TEST_SUITE_P(Devices, Ranks,
                         ::testing::Values(Device::reference(), Device::cpu(), Device::cuda()),
                         [](const auto& test) { return device_name(test.param); });

TEST(RanksOnVulkan, AreRefused) {
  if (!is_available(Device::vulkan())) GTEST_SKIP() << "vulkan is not available";
  EXPECT_TRUE(
      fails_with([] { eval({Collectives{1}.broadcast(ones({2}).to(Device::vulkan()), 0)}); },
                 {"broadcast", "only the cpu, cuda"}));
}

TEST_P(Ranks, EachCollectiveGivesWhatItsDefinitionDoes) {
  std::vector<DType> dtypes{f32};
  if (device() != Device::cpu()) dtypes = {i8, u16, i32, u64, bf16, f32, f64};
  for (const DType dtype : dtypes) {
    const auto value = [&](int each) { return small_integers({3, 2 * size}, dtype, each + 1); };
    const Tensor x = value(rank);
    const Tensor all = of_all(value);
    const Tensor total = astype(sum(all, 0), dtype);
    EXPECT_TRUE(is_equal(dist::all_reduce(x), total));
    EXPECT_TRUE(is_equal(job.all_reduce(x, Reduction::sum), total));
    EXPECT_TRUE(is_equal(job.all_reduce(x, Reduction::min), min(all, 0)));
    EXPECT_TRUE(is_equal(dist::all_gather(x), flatten(all, 0, 1)));
    EXPECT_TRUE(is_equal(job.all_gather(x, -1), flatten(swapaxes(all, 0, 1), 1)));
    EXPECT_TRUE(is_equal(job.reduce_scatter(x, 1, Reduction::sum), narrow(total, 1, 2 * rank, 2)));
    EXPECT_TRUE(
        is_equal(dist::reduce_scatter(x, 1, Reduction::max), narrow(max(all, 0), 1, 2 * rank, 2)));
    EXPECT_TRUE(is_equal(job.broadcast(x, size - 1), value(size - 1)));
  }
  if (device().kind() == Device::Kind::cuda) {
    EXPECT_NE(dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD), nullptr);
  }
  EXPECT_TRUE(is_equal(dist::all_gather(rank), arange(size)));
  EXPECT_TRUE(holds(dist::all_reduce(1.0 * rank, Reduction::mean), {}, {(size - 1) / 2.0}));
  EXPECT_TRUE(holds(job.all_reduce(tensor(rank == 0 ? NAN : 1), Reduction::max), {}, {NAN}));
  EXPECT_TRUE(holds(job.all_gather(zeros({0, 2}), 0), {0, 2}, {}));
  EXPECT_TRUE(fails_with([&] { dist::broadcast(1, size); }, {"broadcast", "root from 0"}));
  EXPECT_TRUE(fails_with([&] { dist::all_reduce(1, Reduction::mean); }, {"floating", "i64"}));

  std::array state{full({2}, rank), Tensor(), Tensor()};
  state[2] = state[0];
  dist::broadcast_state(state, size - 1);
  EXPECT_TRUE(is_equal(state[2], full({2}, size - 1)));
}

TEST_P(Ranks, DerivativesAndLanesAreThoseOfAllRanksTogether) {
  if (device() == Device::cpu() && !is_full_run()) GTEST_SKIP() << "it compiles many kernels";
  const auto value = [&](int each) { return small_integers({2, size}, f64, each + 1) / 4; };
  // Each collective, and the same of all ranks' values for one rank.
  const std::vector<std::pair<std::function<Tensor(Tensor)>, std::function<Tensor(Tensor, int)>>>
      cases{{[&](const Tensor& x) { return job.all_reduce(x, Reduction::sum); },
             [](const Tensor& all, int) { return sum(all, 0); }},
            {[&](const Tensor& x) { return job.all_reduce(x, Reduction::max); },
             [](const Tensor& all, int) { return max(all, 0); }},
            {[&](const Tensor& x) { return job.all_gather(x, 0); },
             [](const Tensor& all, int) { return flatten(all, 0, 1); }},
            {[&](const Tensor& x) { return job.reduce_scatter(x, 1, Reduction::mean); },
             [](const Tensor& all, int each) { return narrow(mean(all, 0), 1, each, 1); }},
            {[&](const Tensor& x) { return job.broadcast(x, size - 1); },
             [](const Tensor& all, int) { return all[-1]; }}};
  for (const auto& each_case : cases) {
    const auto& collective = each_case.first;
    const auto own = [&](const Tensor& x) { return sum(sin(collective(x) * (rank + 1))); };
    const auto joint = [&](const Tensor& all) {
      return sum(of_all([&](int each) { return sin(each_case.second(all, each) * (each + 1)); }));
    };
    const auto second = [](const auto& f) {
      return grad([=](const Tensor& x) { return sum(square(grad(f)(x))); });
    };
    const Tensor x = value(rank);
    const Tensor all = of_all(value);
    const Tolerance tolerance{1e-12, 1e-12};
    EXPECT_TRUE(is_close(grad(own)(x), grad(joint)(all)[rank], tolerance));
    EXPECT_TRUE(is_close(compile(second(own))(x), second(joint)(all)[rank], tolerance));
    EXPECT_TRUE(is_close(
        vmap([&](const Tensor& lane) { return collective(lane); })(stack({x, x * 2, x * 3})),
        stack({collective(x), collective(x * 2), collective(x * 3)}), tolerance));
  }
}

Tensor loss_of(const Tensors& weights, const Tensor& x) {
  Tensor y = x;
  for (std::size_t i = 0; i < weights.size(); i += 2)
    y = tanh(matmul(y, weights[i]) + weights[i + 1]);
  return mean(square(y));
}

Tensors three_layers() {
  Tensors weights;
  for (int i = 0; i < 6; ++i)
    weights.push_back(small_integers(i % 2 == 0 ? Shape{8, 8} : Shape{8}, f32, i) / 8);
  return weights;
}

constexpr std::int64_t layer_bytes = (8 * 8 + 8) * sizeof(float);

TEST_P(Ranks, TrainingInBucketsGivesTheResultOfTheJoinedBatch) {
  const auto batch = [](int each) { return small_integers({each + 2, 8}, f32, each + 9); };
  Tensors batches(size);
  for (int each = 0; each < size; ++each) batches[each] = batch(each);
  Tensors weights = three_layers();
  Tensors expected = weights;
  const auto descend = [](Tensors& all, const Tensors& slopes) {
    for (std::size_t i = 0; i < all.size(); ++i) all[i] -= 0.5 * slopes[i];
  };
  const auto step = compile(
      [&](const Tensor& x) {
        descend(weights,
                job.average(grad(loss_of)(weights, x), {Operand(x.shape(0)), layer_bytes}));
      },
      State{weights});
  const auto joined_step = compile(
      [&](const Tensor& x) { descend(expected, grad(loss_of)(expected, x)); }, State{expected});
  for (int i = 0; i < 5; ++i) {
    step(batch(rank));
    joined_step(concatenate(batches));
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    EXPECT_TRUE(is_close(weights[i], expected[i], {1e-5, 1e-6}));
    EXPECT_TRUE(is_equal(weights[i], dist::broadcast(weights[i])));
  }

  const auto [half, none, wide] =
      dist::average_gradients(std::tuple(full({2}, rank, bf16), Tensor(), full({}, 2 * rank, f64)));
  EXPECT_TRUE(is_equal(half, full({2}, (size - 1) / 2.0, bf16)));
  EXPECT_FALSE(none.is_defined());
  EXPECT_TRUE(is_equal(wide, full({}, size - 1, f64)));
}

TEST_P(Ranks, TheyStayInStepThoughTheirGraphsSimplifyDifferently) {
  const auto total = [&](const Tensor& x) { return job.all_reduce(x, Reduction::sum); };
  const auto f = [&](const Tensor& x) {
    // On rank 0 the first two are equal, nothing needs the third, and the last is reached first.
    const Tensor a = total(x);
    const Tensor b = total(x * (rank + 1));
    const Tensor c = where(tensor(rank == 0), 0, total(x * 10));
    const Tensor d = total(x * 100);
    const auto step = [&](const Tensor& y, const Tensor&) {
      return std::pair(total(y), std::tuple());
    };
    const Tensor e = where(tensor(rank == 0), 0, scan(step, x, zeros({2})).first);
    return rank == 0 ? d + c + e + b - a : b - a + d + (c - 10 * size) + (e - size * size);
  };
  const Tensor expected = full({2}, size * (size + 1) / 2 + 99 * size);
  EXPECT_TRUE(is_equal(compile(f)(ones({2}, i64)), expected));

  const TemporaryFolder folder;
  save_graph(trace(f, {{"x", i64, {Dim("n", 1, 8)}}}), folder / "graph.json");
  EXPECT_TRUE(is_equal(load_graph(folder / "graph.json")({ones({2}, i64)})[0], expected));

  // Outside a trace they have run already, so one rank alone may read them, and again and again.
  const Tensor lazy = f(ones({2}, i64));
  const Tensor slope = grad([&](const Tensor& x) { return sum(total(x)); })(ones({1}));
  for (int i = 0; i < 2 && rank == 0; ++i) {
    EXPECT_TRUE(is_equal(lazy + i, expected + i));
    EXPECT_TRUE(holds(slope * i, {1}, {1.0 * size * i}));
  }
  dist::barrier();
}

TEST_P(Ranks, DisagreementIsAnErrorOnEachAndTheJobGoesOn) {
  if (size == 1) GTEST_SKIP() << "one rank agrees with itself";
  EXPECT_TRUE(fails_with([&] { dist::all_reduce(ones({rank == 0 ? 3 : 4})); },
                         {"ranks disagree", "all_reduce with 3 elements of f32", "4 elements"}));
  EXPECT_TRUE(holds(dist::all_reduce(1), {}, {1.0 * size}));
}

TEST(Collectives, ABucketIsSentWhileTheBackwardPassGoesOn) {
  const Tensors weights = three_layers();
  const Graph graph = trace(
      [&](const Tensor& x) {
        return Collectives{2}.average(grad(loss_of)(weights, x), {.bucket_bytes = layer_bytes});
      },
      {{"x", f32, {4, 8}}});
  std::string order;
  for (const targets::Step& step :
       targets::build_plan(frontend::GraphAccess::get(graph), targets::describe_host())
           .plan.steps) {
    const char kind = std::holds_alternative<targets::Collective>(step) ? 'S'
                      : std::holds_alternative<targets::Await>(step)    ? 'W'
                                                                        : 'k';
    if (kind != 'k' || !order.ends_with('k')) order += kind;
  }
  // Kernels, starts and waits.
  EXPECT_EQ(order, "kSkSkSWkWkWk");

  EXPECT_TRUE(fails_with([&] { graph({ones({4, 8})}); }, {"traced for 2 ranks", "has 1"}));
  const TemporaryFolder folder;
  EXPECT_TRUE(fails_with([&] { write_library(graph, folder.path(), "model"); },
                         {"all_reduce", "ahead of time"}));
}

/// Run only by the `Job` tests.
TEST(DISABLED_Failure, OfRankOne) {
  if (dist::rank() == 1) {
    const std::string_view how = std::getenv("FAILURE");
    if (how == "killed") std::raise(SIGKILL);
    std::exit(how == "error" ? 3 : 0);
  }
  dist::barrier();
}

class Job : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_mpirun(folder.path())) GTEST_SKIP() << "no mpirun";
  }

  /// Runs some of this program's tests as two ranks, which talk only within this machine.
  Outcome run(const std::string& environment, const std::string& tests) const {
    return run_in(folder.path(), own_tests(environment + " " + two_ranks, tests));
  }

  TemporaryFolder folder;
};

TEST_F(Job, TwoRanksPass) {
  const Outcome outcome = run("", "*/Ranks.*-*/cuda");
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  // It is skipped by a rank that is alone.
  EXPECT_NE(outcome.output.find("OK ] Devices/Ranks.Disagreement"), std::string::npos);
}

TEST_F(Job, ARankThatEndsEarlyEndsTheJobWithAnError) {
  EXPECT_EQ(run("FAILURE=killed", "DISABLED_Failure.*").status, 128 + SIGKILL);
  EXPECT_EQ(run("FAILURE=error", "DISABLED_Failure.*").status, 3);
  const Outcome outcome = run("FAILURE=success", "DISABLED_Failure.*");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_NE(outcome.output.find("rank 1 has exited"), std::string::npos) << outcome.output;
}

}  // namespace
}  // namespace sinter::tests
