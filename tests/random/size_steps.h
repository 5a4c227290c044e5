#pragma once

#include "tests/random/recorder.h"

namespace sinter::tests {

/// A step whose result has a size that values decide. Those values are integer inputs of its own,
/// so that no rounding can change a shape.
Value selecting(Recorder& r, const Value& given, const Value& other);

}  // namespace sinter::tests
