#pragma once

#include "tests/random/recipe.h"

namespace sinter::tests {

class Recorder;
struct Value;

int random_step_kind(Dice& dice);

/// Records some operations on `x`, and perhaps on `other`. Gives `x` if none of that kind applies.
Value record_step(int kind, Recorder& recorder, const Value& x, const Value& other);

}  // namespace sinter::tests
