#include "schedulers/rules/schedule.h"

#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <set>

#include "tests/support/planned.h"

namespace sinter::tests {
namespace {

using schedulers::HasFields;
using schedulers::Schedule;

struct AnyMember {
  template <class T>
  explicit(false) operator T() const;
};

template <class T, class... Members>
constexpr int count_members() {
  if constexpr (requires { T{Members()..., AnyMember()}; }) {
    return count_members<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// Changes each number in `value` in turn, and calls `look` after each change.
template <class T>
void change_each_field(T& value, const std::function<void()>& look) {
  if constexpr (HasFields<T>) {
    std::set<const void*> listed;
    T::fields(value, [&](const char*, auto& member) {
      listed.insert(&member);
      change_each_field(member, look);
    });
    EXPECT_EQ(std::ssize(listed), count_members<T>()) << testing::internal::GetTypeName<T>();
  } else if constexpr (std::ranges::range<T>) {
    value.emplace_back();
    look();
    change_each_field(value.back(), look);
  } else if constexpr (std::is_same_v<T, schedulers::Argument>) {
    change_each_field(value.number, look);
  } else {
    value = static_cast<T>(static_cast<std::int64_t>(value) ^ 1);
    look();
  }
}

// A member that the hash missed would make the cache hand out another kernel's code.
TEST(Schedules, EveryMemberOfEveryTemplateChangesTheHash) {
  std::set<Hash> seen;
  const auto check = [&](Schedule schedule) {
    const auto look = [&] {
      EXPECT_TRUE(seen.insert(hash_of(schedule)).second) << name_of(schedule);
    };
    look();
    std::visit([&](auto& chosen) { change_each_field(chosen, look); }, schedule);
  };
  [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    (check(Schedule(std::in_place_index<Index>)), ...);
  }(std::make_index_sequence<std::variant_size_v<Schedule>>());
}

TEST(Schedules, AReportShowsTheFieldsWithTheValuesOfArguments) {
  using testing::Pair;
  const Graph graph = trace([](const Tensor& x) { return exp(x); }, {{"x", f32, {10000}}});
  const targets::BuiltPlan built = targets::build_plan(frontend::GraphAccess::get(graph), {});
  EXPECT_THAT(built.report.groups.at(0).parameters,
              testing::ElementsAre(Pair("outer_loops", "[10000]"), Pair("inner_loops", "[]"),
                                   Pair("tasks", "3"), Pair("vector_axis", "0"), Pair("lanes", "8"),
                                   Pair("strip_length", "4096")));
  EXPECT_THAT(plan_for_gpu(graph).report.groups.at(0).parameters,
              testing::Contains(Pair("vectors", "{axis 0, lanes 4, is_packed true}")));
}

}  // namespace
}  // namespace sinter::tests
