#include <sinter/compile.h>
#include <sinter/derivatives.h>
#include <sinter/memory.h>
#include <sinter/profile.h>
#include <sinter/trace.h>

#include <atomic>
#include <latch>
#include <set>
#include <thread>

#include "tests/support/changed_settings.h"
#include "tests/support/devices.h"

namespace sinter::tests {
namespace {

constexpr int threads = 6;
constexpr int rounds = 12;

/// Starts `work(thread)` on all threads at once, and waits for them.
void on_threads(const std::function<void(int)>& work) {
  std::latch start(threads);
  std::vector<std::jthread> running(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running[thread] = std::jthread([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

Tensor filled(int count, int value) {
  return tensor(std::vector<float>(count, static_cast<float>(value)));
}

class Threads : public DeviceTest {};
SINTER_ON_EVERY_DEVICE(Threads);

TEST_P(Threads, CallOneFunctionThatIsTracedOnceForEachShape) {
  int traces = 0;
  const Tensor scale = tensor(1.0F) + 1;
  const auto total = compile([&](const Tensor& x) {
    ++traces;
    return sum(x * scale);
  });
  on_threads([&](int thread) {
    for (int round = 0; round < rounds; ++round) {
      const int count = 2 + (thread + round) % 3;
      EXPECT_EQ(total(filled(count, thread)).item<int>(), 2 * count * thread);
    }
  });
  EXPECT_EQ(traces, 3);
}

TEST_P(Threads, CallOneGraphAtSizesThatNeedHelpers) {
  const Graph graph = trace([](const Tensor& x) { return x + x; }, {{"x", f32, {Dim("n")}}});
  const int size = device() == Device::reference() ? 100 : 1 << 19;
  on_threads([&](int thread) {
    const Tensor x = filled(size + thread, thread);
    const std::vector<float> expected(size + thread, 2.0F * thread);
    for (int round = 0; round < 3; ++round)
      EXPECT_TRUE(graph({x})[0].to_vector<float>() == expected);
  });
}

TEST_P(Threads, UpdateTheirOwnHandlesToOneTensor) {
  for (int round = 0; round < rounds; ++round) {
    // Whichever thread has the last handle may write in place, after the others have read.
    std::vector<Tensor> handles(threads, filled(4, 1) + round);
    on_threads([&](int thread) {
      Tensor x = std::move(handles[thread]);
      eval({x});
      x = scatter_add(x, tensor({0}), thread, 0);
      EXPECT_TRUE(holds(x, {4}, {1.0 + round + thread, 1.0 + round, 1.0 + round, 1.0 + round}));
    });
  }
}

TEST_P(Threads, AdvanceTheirOwnCopiesOfOneState) {
  for (int round = 0; round < 4; ++round) {
    std::vector<Tensor> states(threads, filled(2, 10));
    on_threads([&](int thread) {
      Tensor& state = states[thread];
      compile([&] { state = state + 1; }, {.state = State(state)})();
      EXPECT_TRUE(holds(state, {2}, {11, 11}));
    });
  }
}

TEST_P(Threads, CallsThatShareStateEitherCountOrThrow) {
  Tensor count = tensor({0});
  const auto step = compile([&] { count = count + 1; }, {.state = State(count)});
  std::atomic<int> counted = 0;
  on_threads([&](int /*thread*/) {
    for (int round = 0; round < rounds; ++round) {
      try {
        step();
        ++counted;
      } catch (const Error& error) {
        EXPECT_TRUE(std::string(error.what()).starts_with("the state is in use")) << error.what();
      }
    }
  });
  EXPECT_GT(counted, 0);
  EXPECT_EQ(count.item<int>(), counted);
}

TEST_P(Threads, DifferentiateThroughSharedPendingWeights) {
  const Tensor weights = filled(3, 2) * 2;
  const auto slope = grad([&](const Tensor& x) { return sum(weights * x * x); });
  on_threads([&](int thread) {
    const double expected = 8 * thread;
    for (int round = 0; round < 3; ++round)
      EXPECT_TRUE(holds(slope(filled(3, thread)), {3}, {expected, expected, expected}));
  });
}

TEST_P(Threads, OnesBadIndexIsNotAnothersError) {
  const Tensor table = tensor({10, 20, 30});
  const auto pick = compile([&](const Tensor& index) { return take(table, index, 0); });
  on_threads([&](int thread) {
    for (int round = 0; round < rounds; ++round) {
      if (thread < 3) {
        EXPECT_EQ(pick(tensor({thread})).item<int>(), 10 * (thread + 1));
      } else {
        EXPECT_TRUE(fails_with([&] { pick(tensor({thread})).item<int>(); }, {"take", "range"}));
      }
    }
  });
}

TEST_P(Threads, DrawDifferentNumbers) {
  const auto draw = compile([] { return random::bits({2}); });
  std::vector<std::vector<std::uint32_t>> drawn(std::size_t{threads} * 2);
  on_threads([&](int thread) {
    for (const int turn : {0, threads}) drawn[turn + thread] = draw().to_vector<std::uint32_t>();
  });
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), drawn.size());
}

TEST_P(Threads, RunWhileAnotherProfilesConfiguresAndReleasesMemory) {
  const auto twice = compile([](const Tensor& x) { return x + x; });
  const int size = device() == Device::reference() ? 100 : 8192;
  on_threads([&](int thread) {
    for (int round = 0; round < rounds; ++round) {
      std::optional<ChangedSettings> limited;
      std::optional<Profiler> profiler;
      if (thread == 0) limited.emplace([](Settings& wanted) { wanted.memory_limit = 1LL << 40; });
      if (thread == 1 && round % 4 == 0) profiler.emplace();
      if (thread == 2) release_memory();
      EXPECT_EQ(twice(filled(size, round)).to_vector<float>().back(), 2 * round);
    }
  });
}

}  // namespace
}  // namespace sinter::tests
