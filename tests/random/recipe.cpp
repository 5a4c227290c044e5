#include "tests/random/recipe.h"

#include <algorithm>
#include <istream>
#include <ostream>

#include "tests/random/steps.h"

namespace sinter::tests {
namespace {

std::vector<Recipe::Axis> random_axes(Dice& dice, int limit) {
  std::vector<Recipe::Axis> axes(
      dice.among({0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4}));
  // The first to be drawn has the most room, and is mostly the last axis.
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->extent = dice.extent(axes.size() > 2 && !dice.one_in(3) ? std::min(limit, 40) : limit);
    limit /= axis->extent;
  }
  if (axes.empty()) return axes;
  const auto any_axis = [&]() -> Recipe::Axis& { return axes[dice.below(std::ssize(axes))]; };
  if (dice.one_in(3)) std::swap(axes.back(), any_axis());
  if (dice.one_in(25)) any_axis().extent = 0;
  for (int count = dice.among({0, 0, 0, 0, 0, 0, 1, 1, 2}); count > 0; --count) {
    Recipe::Axis& axis = any_axis();
    axis.is_symbolic = axis.extent > 1;
  }
  return axes;
}

Recipe without_step(Recipe recipe, int index) {
  const Recipe::Step removed = recipe.steps[index];
  recipe.steps.erase(recipe.steps.begin() + index);
  for (Recipe::Step& step : recipe.steps) {
    for (int* operand : {&step.first, &step.second})
      *operand = *operand == index + 1 ? removed.first : *operand - (*operand > index ? 1 : 0);
  }
  return recipe;
}

/// Each differs from `recipe` in one way. Those that gain most come first.
std::vector<Recipe> simpler_than(const Recipe& recipe) {
  std::vector<Recipe> options;
  const auto copy = [&]() -> Recipe& { return options.emplace_back(recipe); };
  if (recipe.derivative != Derivative::none) copy().derivative = Derivative::none;
  if (recipe.has_state) copy().has_state = false;
  if (recipe.calls > 1) copy().calls = 1;
  for (auto index = static_cast<int>(recipe.steps.size()); index-- > 0;) {
    options.push_back(without_step(recipe, index));
    if (recipe.steps[index].is_output) copy().steps[index].is_output = false;
  }
  if (recipe.fill != Fill::whole) copy().fill = Fill::whole;
  if (recipe.dtype != f32) copy().dtype = f32;
  if (recipe.symbols_are_unbounded) copy().symbols_are_unbounded = false;
  for (std::size_t axis = 0; axis < recipe.axes.size(); ++axis) {
    std::vector<Recipe::Axis>& fewer = copy().axes;
    fewer.erase(fewer.begin() + static_cast<int>(axis));
    const auto [extent, is_symbolic] = recipe.axes[axis];
    if (is_symbolic) copy().axes[axis].is_symbolic = false;
    for (const int less : {extent / 8, extent / 2, extent - extent / 8 - 1}) {
      if (less > (is_symbolic ? 1 : 0)) copy().axes[axis].extent = less;
    }
  }
  if (recipe.limit > 16) copy().limit /= 2;
  return options;
}

/// Calls `transfer` on each number, and lets it change them.
void for_each_number(Recipe& recipe, auto&& transfer) {
  const auto field = [&]<class T>(T& value) {
    auto number = static_cast<std::uint64_t>(value);
    transfer(number);
    value = static_cast<T>(number);
  };
  const auto fields = [&](auto&... values) { (field(values), ...); };
  std::size_t axes = recipe.axes.size();
  std::size_t steps = recipe.steps.size();
  fields(axes, steps, recipe.dtype, recipe.limit, recipe.fill, recipe.derivative, recipe.has_state,
         recipe.symbols_may_be_zero, recipe.symbols_are_unbounded, recipe.calls, recipe.data_seed);
  recipe.axes.resize(axes);
  recipe.steps.resize(steps);
  for (Recipe::Axis& axis : recipe.axes) fields(axis.extent, axis.is_symbolic);
  for (Recipe::Step& step : recipe.steps)
    fields(step.kind, step.first, step.second, step.is_output, step.seed);
}

}  // namespace

DType Dice::dtype() {
  if (one_in(2)) return f32;
  return among({f16, f16, f16, bf16, bf16, bf16, f64, f64, i32, i32, i64, boolean, i8, u8, i16, u16,
                u32, u64});
}

int Dice::extent(std::int64_t limit) {
  for (int tries = 0; tries < 6; ++tries) {
    const int drawn =
        tries == 0 && limit > 8000 && one_in(4)
            ? among({8192, 10'000, 32'768, 33'333, 70'000, 131'072})
        : one_in(3) ? among({128, 200, 256, 320, 512, 520, 768, 1000, 1024, 2048, 4096, 4097, 5000})
        : one_in(2) ? among({8, 12, 15, 16, 17, 24, 31, 32, 33, 40, 48, 64, 65, 72, 96, 100})
                    : between(1, 9);
    if (drawn <= limit) return drawn;
  }
  return between(1, std::clamp<std::int64_t>(limit, 1, 9));
}

Recipe random_recipe(std::uint64_t seed) {
  Dice dice(Dice(seed).bits());
  Recipe recipe;
  const int size = dice.below(100);
  const int elements = size < 45 ? 300 : size < 90 ? 4000 : size < 99 ? 25'000 : 200'000;
  recipe.axes = random_axes(dice, elements);
  recipe.limit = 2 * elements;
  recipe.dtype = dice.dtype();
  recipe.fill = dice.among({Fill::whole, Fill::any, Fill::special});
  if (dice.one_in(6))
    recipe.derivative = dice.one_in(4) ? Derivative::forward : Derivative::reverse;
  recipe.has_state = dice.one_in(8);
  recipe.symbols_may_be_zero = dice.one_in(2);
  recipe.symbols_are_unbounded = dice.one_in(3);
  const bool has_symbols = std::ranges::any_of(recipe.axes, &Recipe::Axis::is_symbolic);
  recipe.calls = recipe.has_state || has_symbols ? 2 : 1;
  recipe.data_seed = dice.bits();

  const int steps = dice.one_in(10) ? dice.between(6, 12) : dice.between(2, 5);
  for (int index = 0; index < steps; ++index) {
    const int first = dice.one_in(6) ? dice.below(index + 1) : index;
    if (index > 0) recipe.steps.back().is_output = first != index || dice.one_in(8);
    recipe.steps.push_back(
        {random_step_kind(dice), first, dice.below(index + 1), false, dice.bits()});
  }
  return recipe;
}

Recipe shrink(Recipe recipe, const std::function<bool(const Recipe&)>& fails) {
  while (true) {
    const std::vector<Recipe> options = simpler_than(recipe);
    const auto simpler = std::ranges::find_if(options, fails);
    if (simpler == options.end()) return recipe;
    recipe = *simpler;
  }
}

std::ostream& operator<<(std::ostream& stream, Recipe recipe) {
  for_each_number(recipe, [&](std::uint64_t number) { stream << number << ' '; });
  return stream;
}

std::istream& operator>>(std::istream& stream, Recipe& recipe) {
  for_each_number(recipe, [&](std::uint64_t& number) { stream >> number; });
  return stream;
}

}  // namespace sinter::tests
