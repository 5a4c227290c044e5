#include <gmock/gmock.h>

#include "graph/memory_account.h"
#include "targets/cache/compiling_target.h"
#include "targets/profile/step_timer.h"
#include "tests/targets/target_helpers.h"

/// The plans here are written by hand, and only copy, so every device runs the same ones.
namespace sinter::targets {
namespace {

using Words = std::vector<std::int64_t>;
using testing::HasSubstr;

Buffer block_buffer(int index, const Dim& offset = 0) {
  return {Buffer::Allocation::block, index, offset};
}

class FoundSizesPlan : public testing::TestWithParam<Device> {
 protected:
  static constexpr int table_words = 4096;

  FoundSizesPlan() { graph.nodes[0].origin.function = "count"; }
  void SetUp() override {
    if (!targets::is_available(GetParam())) GTEST_SKIP() << "the device is not available";
  }

  static Target& target() { return target_for(GetParam()); }
  static Buffer given(const Dim& word) { return input_buffer(0, 8 * word); }
  /// Input 1 counts from 0, so a copy from it writes a size down.
  static Copy note(const Dim& size, const Buffer& place) {
    return {input_buffer(1, 8 * size), place, 8};
  }

  std::shared_ptr<const Executable> prepare(const Plan& plan) const {
    return dynamic_cast<CompilingTarget&>(target()).make_executable(graph, plan, {});
  }
  Words run(const Executable& executable, const Words& words) const {
    Words table(table_words);
    std::iota(table.begin(), table.end(), 0);
    const std::vector<Argument> arguments{{upload(target(), words)}, {upload(target(), table)}};
    return download<std::int64_t>(
        target(), executable.run(graph, arguments, binding(n, std::ssize(words))).at(0));
  }

  const Dim n{"n"};
  const Dim a{"a", 0, 1000};
  const Dim b{"b", 1, Dim::unbounded};
  const Dim turn{"turn"};
  ir::Graph graph = graph_of_inputs(
      {{ir::InputKind::argument, {i64, {n}}}, {ir::InputKind::argument, {i64, {table_words}}}});
};

INSTANTIATE_TEST_SUITE_P(Devices, FoundSizesPlan,
                         testing::Values(Device::cpu(), Device::cuda(), Device::vulkan()),
                         [](const auto& test) {
                           const std::string name = to_string(test.param);
                           return name.substr(0, name.find(':'));
                         });

TEST_P(FoundSizesPlan, AValueSizesABlockAndAResult) {
  const auto executable =
      prepare({.steps = {ReadSize{a, given(0), 0}, Allocate{block_buffer(1), 8 * a},
                         Copy{input_buffer(1, 8 * n), block_buffer(1), 8 * a},
                         Allocate{result_buffer(0), 8 * a},
                         Copy{block_buffer(1), result_buffer(0), 8 * a}, Release{1}},
               .results = {8 * a},
               .outputs = {result_buffer(0), result_buffer(0)}});
  EXPECT_EQ(run(*executable, {3}), (Words{1, 2, 3}));
  EXPECT_EQ(run(*executable, {0}), Words{});
  EXPECT_EQ(run(*executable, {1, 9}), Words{2});
}

TEST_P(FoundSizesPlan, ARowOfReadsMayLieAnywhereAndDependOnItself) {
  constexpr int reads = 300;
  Plan plan{.results = {16}, .outputs = {result_buffer(0)}};
  Words words(reads);
  std::iota(words.begin(), words.end(), 0);
  Dim total;
  for (int i = 0; i < reads; ++i) {
    const Dim size("size" + std::to_string(i));
    plan.steps.emplace_back(ReadSize{size, given(i < 10 ? i : reads + 9 - i), 0});
    if (i % 100 == 7) total = total + size;
  }
  plan.steps.insert(plan.steps.end(),
                    {ReadSize{a, given(5), 0}, ReadSize{b, given(a * 3), 0},
                     note(total, result_buffer(0)), note(b, result_buffer(0, 8))});
  EXPECT_EQ(run(*prepare(plan), words), (Words{7 + 202 + 102, 15}));
}

TEST_P(FoundSizesPlan, ExpressionsFollowEachDefinition) {
  // a, b = b, a + b for as many turns as `a` starts with. The first note must not serve the others.
  const Dim mixed = a * b / 2 + turn;
  const auto executable = prepare(
      {.steps = {ReadSize{a, given(0), 0}, SetSizes{{b}, {n}, 0}, note(a * b / 2, result_buffer(0)),
                 Repeat{turn, a, 3}, note(mixed, result_buffer(0, 16 * turn + 8)),
                 SetSizes{{a, b}, {b, a + b}, 0}, note(mixed, result_buffer(0, 16 * turn + 16)),
                 note(a * b / 2, result_buffer(0, 56))},
       .results = {64},
       .outputs = {result_buffer(0)}});
  EXPECT_EQ(run(*executable, {3}), (Words{1, 1, 2, 3, 11, 12, 24, 22}));
}

TEST_P(FoundSizesPlan, EitherArmOfABranchDefinesTheSize) {
  const auto executable =
      prepare({.steps = {Branch{given(0), 2, 2}, ReadSize{a, given(1), 0},
                         note(a * a, result_buffer(0)), SetSizes{{a}, {n + 3}, 0},
                         note(a * a, result_buffer(0)), note(a * a + 1, result_buffer(0, 8))},
               .results = {16},
               .outputs = {result_buffer(0)}});
  EXPECT_EQ(run(*executable, {1, 7}), (Words{49, 50}));
  EXPECT_EQ(run(*executable, {0, 7}), (Words{25, 26}));
}

TEST_P(FoundSizesPlan, LoopsWithOneCounterNest) {
  const auto executable = prepare(
      {.steps = {Repeat{turn, 2, 3}, Repeat{turn, 3, 1}, note(turn * 2, result_buffer(0, 16)),
                 note(turn * 2, result_buffer(0, 8 * turn))},
       .results = {24},
       .outputs = {result_buffer(0)}});
  for (int call = 0; call < 3; ++call) EXPECT_EQ(run(*executable, {0}), (Words{0, 2, 4}));
}

TEST_P(FoundSizesPlan, AWhileLoopGrowsWhatItCarriesAndGivesItsMemoryBack) {
  const Buffer carried = block_buffer(0);
  const Buffer next = block_buffer(1);
  const auto executable =
      prepare({.steps = {SetSizes{{a}, {0}, 0}, Allocate{carried, 0}, While{given(a), 8},
                         Allocate{next, 8 * a + 8}, Copy{carried, next, 8 * a},
                         Copy{given(a), block_buffer(1, 8 * a), 8}, SetSizes{{a}, {a + 1}, 0},
                         Allocate{carried, 8 * a}, Copy{next, carried, 8 * a}, Release{1},
                         Allocate{result_buffer(0), 8}, Allocate{result_buffer(0), 8 * a},
                         Copy{carried, result_buffer(0), 8 * a}},
               .results = {8 * a},
               .outputs = {result_buffer(0)}});
  Words words(200);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = std::int64_t{256} * i + 1;
  const Words expected = words;
  words.push_back(0);
  const std::size_t before = ir::memory_account(GetParam()).active_bytes();
  EXPECT_EQ(run(*executable, words), expected);
  EXPECT_EQ(ir::memory_account(GetParam()).active_bytes(), before);
  EXPECT_EQ(run(*executable, {0}), Words{});
}

TEST_P(FoundSizesPlan, AnErrorNamesTheNodeTheSizeAndWhatWasExpected) {
  const auto executable =
      prepare({.steps = {ReadSize{a, given(0), 0}, SetSizes{{b}, {a - 2}, 0},
                         Require{{20 - a * n, 0, "expected at most 20 elements"}},
                         ReadSize{b, given(1), 0}, note(b * b * b, result_buffer(0))},
               .results = {8},
               .outputs = {result_buffer(0)}});
  const auto error_for = [&](const Words& words) {
    return error_from([&] { run(*executable, words); });
  };
  EXPECT_EQ(error_for({1001, 1}), "count: the size a is 1001, outside its bounds 0..1000");
  EXPECT_EQ(error_for({-1, 1}), "count: the size a is -1, outside its bounds 0..1000");
  EXPECT_EQ(error_for({2, 1}), "count: the size b is 0, outside its bounds 1..");
  EXPECT_EQ(error_for({11, 1}), "count: expected at most 20 elements, where n = 2, a = 11");
  EXPECT_THAT(error_for({3, std::int64_t{1} << 40}), HasSubstr("does not fit in 64 bits"));
  EXPECT_EQ(run(*executable, {10, 3}), Words{27});
}

TEST_P(FoundSizesPlan, StateIsLostOnlyIfItWasWrittenBeforeTheFailure) {
  const ir::Graph stateful = graph_of_inputs({{ir::InputKind::state, {i64, {2}}}});
  const Plan plan{
      .steps = {ReadSize{a, given(0), 0}, Copy{given(1), given(0), 8}, ReadSize{a, given(0), 0}},
      .outputs = {input_buffer(0)}};
  const auto executable =
      dynamic_cast<CompilingTarget&>(target()).make_executable(stateful, plan, {});
  const auto is_lost_with = [&](const Words& words) {
    const std::vector<Argument> arguments{{upload(target(), words)}};
    EXPECT_THROW(executable->run(stateful, arguments, {}), Error);
    return arguments[0].is_overwritten;
  };
  EXPECT_FALSE(is_lost_with({-1, 0}));
  EXPECT_TRUE(is_lost_with({0, -1}));
}

TEST_P(FoundSizesPlan, AProfileCountsEachStep) {
  const auto executable =
      prepare({.steps = {ReadSize{a, given(1), 0}, ReadSize{b, given(0), 0}, Repeat{turn, a, 2},
                         SetSizes{{b}, {b + 1}, 0}, note(b, result_buffer(0))},
               .results = {8},
               .outputs = {result_buffer(0)}});
  const std::vector<const char*> names(5, "step");
  RunTimes times{names, {}};
  wanted_times = &times;
  EXPECT_NO_THROW(EXPECT_EQ(run(*executable, {4, 3}), Words{7}));
  wanted_times = nullptr;
  EXPECT_THAT(times.visits, testing::ElementsAre(1, 1, 1, 3, 3));
  EXPECT_EQ(times.steps.size(), 3);
}

TEST_P(FoundSizesPlan, ASizeIsNotUsedBeforeItIsFound) {
  const Plan plan{.steps = {note(a, result_buffer(0)), ReadSize{a, given(0), 0}},
                  .results = {8},
                  .outputs = {result_buffer(0)}};
  EXPECT_THAT(error_from([&] { prepare(plan); }), HasSubstr("before any step has found it"));
}

}  // namespace
}  // namespace sinter::targets
